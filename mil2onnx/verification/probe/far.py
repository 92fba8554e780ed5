"""The far end of what a source takes: its largest sizes, and its largest integers."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...analysis.slices import Flow
from ...analysis.uses import Purpose
from ...inputs import bounds
from ...inputs.maker import InputMaker
from ...inputs.sizes import Shapes, elements, largest_shape, longest_flexible, stretched
from ...mil.ir import Op, Value
from ...mil.signature import Port
from ...mil.traits import Role
from ...mil.types import NUMPY, Array, is_float, is_integer
from .. import budgets


def far_shapes(ports: Sequence[Port], tried: Sequence[Shapes], fixed: Shapes) -> list[Shapes]:
    """With every flexible axis but the batch long, the longest first. Each goes well beyond what was tried."""
    ports = [port for port in ports if not port.type.is_static and port.name not in fixed]
    if not ports:
        return []
    if any(port.feature.enumerated for port in ports):
        largest = {port.name: max(port.feature.enumerated or [port.default_shape], key=math.prod) for port in ports}
        return [] if {**tried[0], **largest} in tried else [{**tried[0], **largest}]
    tops = [
        top for port in ports for top, size in zip(largest_shape(port), port.type.shape, strict=True) if size is None
    ]
    length = max(budgets.FAR_SIZE if top is None else top for top in tops)
    longest = max(longest_flexible(ports, shapes) for shapes in tried)
    choices: list[Shapes] = []
    while length > longest and (not choices or length >= 2 * longest):
        choices.append({**tried[0], **stretched(ports, length)})
        length //= 2
    return [shapes for shapes in choices if shapes not in tried and _fits_memory(shapes, tried[0])]


def thin_shapes(ports: Sequence[Port], tried: Sequence[Shapes], fixed: Shapes) -> Shapes | None:
    """Where an input has several flexible axes, as a mask has: the last at its limit, and the others as by default."""
    shapes = {port.name: fixed.get(port.name, port.default_shape) for port in ports}
    is_new = False
    for port in ports:
        axes = [axis for axis, size in enumerate(port.type.shape) if size is None and axis > 0]
        if len(axes) > 1 and port.name not in fixed and not port.feature.enumerated:
            shape, last = list(port.default_shape), axes[-1]
            shape[last] = largest_shape(port)[last] or budgets.FAR_SIZE
            shapes[port.name] = tuple(shape)
            is_new |= all(earlier[port.name][last] < shape[last] for earlier in tried)
    return shapes if is_new and _fits_memory(shapes, tried[0]) else None


def _fits_memory(shapes: Shapes, first: Shapes) -> bool:
    return elements(shapes) - elements(first) <= bounds.MOST_INPUT_ELEMENTS


def far_integers(flow: Flow, maker: InputMaker, names: Sequence[str]) -> Iterator[dict[str, int]]:
    """The largest value to give each of these inputs that holds counts. Then lower ones, for a source that refuses."""
    values = {value.name: value for value in flow.function.body.inputs}
    bounded, unbounded = {}, {}
    for name in names:
        use, dtype = maker.uses[name], maker.ports[name].type.dtype
        if math.isfinite(use.bound):
            bounded[name] = use.bound
        elif is_integer(dtype) and use.purposes.isdisjoint({Purpose.MASK, Purpose.LENGTH}):
            unbounded[name] = _ceiling(flow, values[name])
    for share, level in budgets.FAR_INTEGERS:
        tops = {name: max(bound * share, maker.uses[name].low) for name, bound in bounded.items()}
        tops |= {name: min(ceiling, level) for name, ceiling in unbounded.items()}
        yield {name: int(min(top, _largest_exact(maker.ports[name]))) for name, top in tops.items()}


def _largest_exact(port: Port) -> int:
    dtype = NUMPY[port.type.dtype]
    return 2 ** (np.finfo(dtype).nmant + 1) if is_float(port.type.dtype) else int(np.iinfo(dtype).max)


def _ceiling(flow: Flow, value: Value) -> float:
    """A size or a count of trips costs time and memory. Floats cannot hold the largest integers."""
    reached = flow.descendants([value])
    readers = [op for op in flow.function.body.ops if not reached.isdisjoint(op.reads())]
    if any(op.blocks or _takes_a_size(op, reached) for op in readers):
        return bounds.LARGEST_INTEGER
    becomes_float = any(is_float(later.dtype) for later in reached)
    return budgets.FAR_POSITION if becomes_float else math.inf


def _takes_a_size(op: Op, reached: set[Value]) -> bool:
    if op.kind == "range_1d" and op["start"] in reached and op["end"] in reached:
        return False  # only its place moves
    return not reached.isdisjoint(op.operands(Role.SIZE))


def values_up_to(tops: Mapping[str, int], maker: InputMaker, shapes: Shapes) -> dict[str, Array]:
    """From the upper half of each range. The last element is the top itself."""
    arrays = {}
    for name, top in tops.items():
        low = min(max(top // 2, math.ceil(maker.uses[name].low)), top)
        values = np.array(maker.random.integers(low, top + 1, shapes[name]))
        values.reshape(-1)[-1:] = top
        arrays[name] = values.astype(NUMPY[maker.ports[name].type.dtype])
    return arrays
