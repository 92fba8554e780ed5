"""What a program does with each input, which says what values are valid for it."""

import enum
import math
from dataclasses import dataclass, replace

import numpy as np

from ..mil.ir import Function, Op, Value
from ..mil.traits import Domain, Role, Trait
from ..mil.types import is_float
from .paths import Path, constant_elements, find_readers, other_operand, passes_on, trace


class Purpose(enum.Enum):
    INDEX = enum.auto()  # into a table or an axis
    POSITION = enum.auto()  # where a slice begins or ends
    LENGTH = enum.auto()  # it is compared with positions
    SIZE = enum.auto()
    MASK = enum.auto()  # zeros and ones
    BIAS = enum.auto()  # it is added to attention's scores
    POSITIVE = enum.auto()
    UNIT = enum.auto()  # from -1 to 1
    OVERLAP = enum.auto()  # a detector's threshold for intersection over union
    CONFIDENCE = enum.auto()  # a detector's threshold for scores


# The source may refuse an input that has one of these.
COUNTING = frozenset({Purpose.INDEX, Purpose.POSITION, Purpose.SIZE, Purpose.LENGTH})
_BY_PARAMETER = {
    "attn_mask": Purpose.BIAS,
    "iou_threshold": Purpose.OVERLAP,
    "confidence_threshold": Purpose.CONFIDENCE,
}


@dataclass(frozen=True)
class Use:
    purposes: frozenset[Purpose] = frozenset()
    low: float = 0.0
    high: float = math.inf  # inclusive, like `low`; a valid index or position lies between them
    bound: float = math.inf  # `high`, without the room that is left for an unknown offset
    span: float = 0.0  # the largest value that a comparison with positions can tell from larger ones

    def adding(self, purpose: Purpose) -> "Use":
        return replace(self, purposes=self.purposes | {purpose})

    def below(self, size: int | None, path: Path) -> "Use":
        """Narrowed so that the value on the path is from 0 to `size` - 1."""
        if size is None or path.scale <= 0:
            return self
        high = (size - 1 - path.most) / path.scale
        if high < 0:  # this path is the one for negative indices
            return self
        bound = min(self.bound, high)
        if not path.is_certain:
            high /= 4  # room for whatever else is added
        high = min(self.high, high)
        low = max(self.low, -path.least / path.scale)
        return replace(self, low=min(low, high), high=high, bound=bound)


def find_uses(function: Function) -> dict[str, Use]:
    """For each input and state."""
    readers = find_readers(function)
    uses = {}
    for value in function.body.inputs:
        use = Use()
        for op, parameter, path in trace(value, readers):
            use = _after_reader(use, op, parameter, path, is_float(value.dtype))
        uses[value.name] = use
    return uses


def _after_reader(use: Use, op: Op, parameter: str, path: Path, is_float_input: bool) -> Use:
    """`use`, and what one more op that reads the input says about it."""
    if is_float_input and not path.is_certain:
        # A sum of two activations says nothing about either, unless it is a score.
        return use.adding(Purpose.BIAS) if _starts_softmax(op) and path.scale == 1 else use
    described = op.schema.parameters[parameter]
    if described.role is Role.INDEX:
        return use.adding(Purpose.INDEX).below(_index_bound(op, parameter), path)
    if described.role is Role.BOUND:
        size = _sliced_size(op, path)
        if parameter == "end":
            path = path.plus(-1, -1)  # an end of 0 selects nothing
        return use.adding(Purpose.POSITION).below(size, path)
    if described.role is Role.SIZE or (op.kind == "while_loop" and not is_float_input):
        return use.adding(Purpose.SIZE)
    if op.has(Trait.COMPARES):
        return _after_comparison(use, op, parameter, path)
    if _reads_a_mask(op, parameter, path):
        return use.adding(Purpose.MASK)
    if parameter in _BY_PARAMETER:
        return use.adding(_BY_PARAMETER[parameter])
    if described.domain is Domain.UNIT:
        return use.adding(Purpose.UNIT)
    if path.scale > 0 and _needs_positive(op, parameter):
        return use.adding(Purpose.POSITIVE)
    return use


def _starts_softmax(op: Op) -> bool:
    """It may be spelled out, from exp(x - max(x)) on."""
    if op.kind != "exp":
        return op.kind == "softmax"
    shift = op["x"].op
    return (
        shift is not None and shift.kind == "sub" and shift["y"].op is not None and shift["y"].op.kind == "reduce_max"
    )


def _index_bound(op: Op, parameter: str) -> int | None:
    """The number that an index must be below, if it is known."""
    if op.has(Trait.GATHERS | Trait.SCATTERS):
        shape = op["x" if op.has(Trait.GATHERS) else "data"].outline
        if "axis" in op.settings:
            return shape[op.settings["axis"]] or None
        # Each index is a vector, with an entry for each of several axes.
        first = op.settings.get("batch_dims") or 0
        count = op[parameter].shape[-1] or 1
        return min(filter(None, shape[first : first + count]), default=None)
    match op.kind:
        case "one_hot":
            depth = constant_elements(op["one_hot_vector_size"])
            return None if depth is None else int(depth.max())
        case "crop_resize":
            return op["x"].outline[0]
        case "reverse_sequence":
            steps = op["x"].outline[op.settings["seq_axis"]]
            return steps + 1 if steps else None
    return None


def _sliced_size(op: Op, path: Path) -> int | None:
    """The size of the axis that a bound applies to. The smallest, if the path does not say which axis that is."""
    shape = op["x"].outline
    if path.element is None:
        return min(filter(None, shape), default=None)
    return shape[path.element] if path.element < len(shape) else None


def _after_comparison(use: Use, op: Op, parameter: str, path: Path) -> Use:
    other = other_operand(op, parameter)
    constant = constant_elements(other)
    if constant is None:
        return use.adding(Purpose.LENGTH) if _comes_from_range(other) else use
    are_positions = constant.size > 2 and np.ptp(constant) > 1 and (constant == np.round(constant)).all()
    if are_positions:
        span = (float(constant.max()) - path.least) / path.scale
        return replace(use.adding(Purpose.LENGTH), span=max(use.span, span))
    tests_equality = op.has(Trait.COMMUTES)
    if tests_equality and path == Path() and np.isin(constant, (0, 1)).all():
        return use.adding(Purpose.MASK)
    return use


def _comes_from_range(value: Value) -> bool:
    while value.op is not None and "x" in value.op.inputs and passes_on(value.op, "x"):
        value = value.op["x"]
    return value.op is not None and value.op.kind == "range_1d"


def _reads_a_mask(op: Op, parameter: str, path: Path) -> bool:
    """A cast to booleans, or `1 - input`."""
    if op.kind == "cast":
        return op.output.dtype == "bool"
    if op.kind == "sub" and parameter == "y" and path == Path():
        minuend = constant_elements(op["x"])
        return minuend is not None and bool((minuend == 1).all())
    return False


def _needs_positive(op: Op, parameter: str) -> bool:
    if op.kind == "pow" and parameter == "x":
        power = constant_elements(op["y"])
        return power is None or bool((power != np.round(power)).any() or (power < 0).any())
    if op.kind == "random_categorical":
        return bool(op.settings["mode"] == "probs")
    return op.schema.parameters[parameter].domain in (Domain.POSITIVE, Domain.NONZERO)
