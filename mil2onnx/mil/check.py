"""What a program may not say."""

from collections.abc import Sequence

from ..errors import InvalidModelError
from .extensions import EXTENSIONS
from .infer import infer
from .infer.rules import product, show
from .program import Function, Op, Value
from .schemas import SCHEMAS
from .settings import conform
from .types import IOS15, NUMPY, ListType, Shape, StateType, TensorType, is_float, is_integer

_HINT = "the program is damaged or was edited; correct the types, or export it again"
_BOOLEAN = frozenset(
    "equal greater greater_equal less less_equal not_equal logical_and logical_not logical_or logical_xor".split()
)
_INTEGER = frozenset("argsort list_length non_zero reduce_argmax reduce_argmin shape".split())
# The result has the element type of one of the data operands.
_KEEPING = frozenset(
    {"activation", "conv", "elementwise", "gather", "image", "linear", "normalization", "pool", "reduction", "shape"}
)
_DATA = ("x", "y", "a", "b", "values", "data", "query")
_HOLDERS = {"ls": ListType, ("read_state", "input"): StateType, ("write_state", "input"): StateType}
_MAKING_LISTS = ("make_list", "list_scatter", "list_write")
_ANY_TYPE = ("cond", "while_loop", "identity")


def unsupported(function: Function) -> list[Op]:
    """Every op that cannot be converted, nested ones included."""
    return [op for op in function.body.walk() if op.kind not in SCHEMAS and op.kind not in EXTENSIONS]


def check_op(op: Op) -> None:
    """Refuse an op whose declared types contradict it."""
    conform(op)
    _check_blocks(op)
    if op.kind not in _ANY_TYPE:
        _check_holders(op)
    shapes = infer(op)
    count = len(shapes) if shapes != [None] * len(op.outputs) or op.blocks or op.kind == "write_state" else 1
    if len(op.outputs) != count:
        raise _refusal(op, f"has {count} result{'s' * (count != 1)}, but declares {len(op.outputs)}")
    for value, shape in zip(op.outputs, shapes, strict=True):
        if shape is not None and shape != value.shape and not _compatible(shape, value.shape):
            raise _refusal(op, f"gives the shape {show(shape)}, but '{value.name}' is declared {value.type}")
    if op.kind == "reshape" and len({product(op["x"].shape), product(op.output.shape)} - {None}) > 1:
        raise _refusal(op, f"cannot turn {op['x'].type} into {op.output.type}")
    if op.outputs and (wanted := _element_type(op)):
        raise _refusal(op, f"gives {wanted}, but '{op.name}' is declared {op.output.type}")


def _refusal(op: Op, problem: str) -> InvalidModelError:
    return InvalidModelError(f"{op!r} {problem}", where=op.where or None, hint=_HINT)


def _compatible(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(m == n or m is None or n is None for m, n in zip(a, b, strict=True))


def _check_holders(op: Op) -> None:
    for parameter in op.inputs:
        wanted = _HOLDERS.get(parameter) or _HOLDERS.get((op.kind, parameter), TensorType)
        for value in op.many(parameter):
            if not isinstance(value.type, wanted) or (value.dtype == "string" and op.kind != "make_list"):
                raise _refusal(op, f"cannot take {value!r} as '{parameter}'")
    for value in op.outputs:
        if not isinstance(value.type, ListType if op.kind in _MAKING_LISTS else TensorType):
            raise _refusal(op, f"cannot give {value!r}")


def _element_type(op: Op) -> str | None:
    """What the first result should be, if it is declared otherwise."""
    declared = op.output.dtype
    if op.kind in _BOOLEAN:
        return None if declared == "bool" else "bool"
    if op.kind in _INTEGER:
        return None if is_integer(declared) else "integers"
    if named := op.settings.get("dtype" if op.kind == "cast" else "output_dtype"):
        # Exporters that had no 64-bit types named them all the same.
        narrowed = {"fp64": "fp32", "int64": "int32"}.get(named)
        return None if declared in (named, narrowed) and named in NUMPY else str(named)
    if op.kind in SCHEMAS and SCHEMAS[op.kind].family in _KEEPING:
        given = {value.dtype for parameter in op.inputs if parameter in _DATA for value in op.many(parameter)}
        if declared not in given and not (is_float(declared) and _has_loose_floats(op)):
            return " or ".join(sorted(given))
    return None


def _has_loose_floats(op: Op) -> bool:
    """Older exporters declare a division of integers as fp32. For ios15, coremltools widens an fp16 input to fp32
    and leaves the ops that read it as they were."""
    reads_input = any(not value.op and not value.constant and value.dtype == "fp32" for value in op.operands())
    return op.kind == "real_div" or (op.opset == IOS15 and reads_input)


def _check_blocks(op: Op) -> None:
    count = 2 if op.kind in ("cond", "while_loop") else 0
    if len(op.blocks) != count:
        raise _refusal(op, f"needs {count or 'no'} blocks, but has {len(op.blocks)}")
    if op.kind == "cond":
        _check_test(op, [op["pred"]])
        for block in op.blocks:
            _check_passed(op, (), block.inputs, "a branch takes")
            _check_passed(op, block.outputs, op.outputs, "it declares")
    elif op.kind == "while_loop":
        test, body = op.blocks
        _check_test(op, test.outputs)
        _check_passed(op, op.many("loop_vars"), test.inputs, "its test takes")
        _check_passed(op, op.many("loop_vars"), body.inputs, "its body takes")
        _check_passed(op, body.outputs, body.inputs, "its body takes")
        _check_passed(op, body.outputs, op.outputs, "it declares")


def _check_test(op: Op, values: Sequence[Value]) -> None:
    if len(values) != 1 or not isinstance(values[0].type, TensorType) or product(values[0].shape) not in (1, None):
        raise _refusal(op, f"needs one boolean to decide on, not {', '.join(map(repr, values)) or 'nothing'}")


def _check_passed(op: Op, given: Sequence[Value], wanted: Sequence[Value], taker: str) -> None:
    """Sizes are not compared: a branch that is never taken, or a loop that never runs, may differ in them."""
    if len(given) != len(wanted):
        raise _refusal(op, f"passes {len(given)} values where {taker} {len(wanted)}")
    for have, want in zip(given, wanted, strict=True):
        is_tensor = isinstance(want.type, TensorType)
        if type(have.type) is not type(want.type) or (is_tensor and is_float(have.dtype) != is_float(want.dtype)):
            raise _refusal(op, f"passes {have!r} where {taker} {want!r}")
