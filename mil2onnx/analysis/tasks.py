"""What an output is for, as far as the ops that lead to it show. Names say nothing here."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from ..mil.cost import elements
from ..mil.ir import Function, Op, Value
from ..mil.trace import producer, source_of
from ..mil.traits import Role, Trait
from ..mil.types import TensorType, is_float

# A layer with this many outputs, and more than twice its inputs, scores a vocabulary or a part of one.
_LEAST_VOCABULARY = 1000
# A shorter normalised vector is more likely a direction or a rotation than an embedding.
_LEAST_EMBEDDING = 8

_ADJUSTMENTS = ("cast", "round_to", "quantize", "dequantize", "tanh", "batch_norm")


class Task(enum.Enum):
    LOGITS = enum.auto()
    PROBABILITIES = enum.auto()
    EMBEDDING = enum.auto()
    # One vector for each example, from a last linear layer: a classifier's logits and a projected embedding look alike.
    HEAD = enum.auto()


@dataclass(frozen=True)
class Vectors:
    """An output that holds vectors along an axis."""

    task: Task
    axis: int


def find_tasks(function: Function) -> dict[str, Vectors]:
    """For the outputs that have one."""
    table_sizes = {table.outline[0] for op in function.body.ops if (table := looked_up_table(op))}
    tasks = {}
    for name, value in zip(function.output_names, function.body.outputs, strict=True):
        if isinstance(value.type, TensorType) and is_float(value.dtype) and (vectors := _vectors(value, table_sizes)):
            tasks[name] = vectors
    return tasks


def looked_up_table(op: Op) -> Value | None:
    """The stored matrix whose rows an op picks."""
    if op.kind != "gather" or op["x"].rank != 2 or op.settings["axis"] not in (0, -2):
        return None
    return op["x"] if _is_stored(op["x"]) else None


def _is_stored(value: Value) -> bool:
    source = source_of(value, "cast")
    return source.constant is not None or producer(source, Trait.DECOMPRESSES) is not None


def _vectors(output: Value, table_sizes: set[int | None]) -> Vectors | None:
    last = _last_real_op(output)
    if last is None:
        return None
    if last.kind == "softmax":
        return _along(output, last.output.outline[last.settings["axis"]], Task.PROBABILITIES)
    if last.kind == "log" and (before := _last_real_op(last["x"])) and before.kind == "softmax":
        return _along(output, before.output.outline[before.settings["axis"]], Task.LOGITS)
    if last.has(Trait.NORMALIZES) or _scales_by_own_size(last) or _pools(last):
        return _embedding(output)
    layers = [_last_real_op(part) for part in last.many("values")] if last.has(Trait.JOINS) else [last]
    sizes = [_layer_size(layer) if layer else None for layer in layers]
    # The parts of a split output layer all read the same vector.
    if None in sizes or len({source_of(layer["x"], Trait.RESHAPES) for layer in layers if layer}) > 1:
        return None
    width, depth = sum(size[0] for size in sizes if size), max(size[1] for size in sizes if size)
    if width in table_sizes or (width >= _LEAST_VOCABULARY and width > 2 * depth):
        return _along(output, width, Task.LOGITS)
    is_one_vector = width == elements(output.shape[1:] or output.shape, unknown=2)
    return _along(output, width, Task.HEAD) if is_one_vector else None


def _embedding(output: Value) -> Vectors | None:
    """Along the last axis, or along the channels in the layout of pictures and of the Neural Engine."""
    axis = 1 if output.rank == 4 and output.shape[2] == 1 else output.rank - 1
    is_long = output.rank > 0 and (output.shape[axis] or 0) >= _LEAST_EMBEDDING
    return Vectors(Task.EMBEDDING, axis) if is_long else None


def _along(output: Value, width: int | None, task: Task) -> Vectors | None:
    axes = [axis for axis, size in enumerate(output.shape) if size == width]
    return Vectors(task, axes[-1]) if axes and width != 1 else None


def _computed_operands(op: Op) -> list[Value]:
    return [value for value in op.operands(Role.DATA) if not _is_stored(value)]


def _last_real_op(value: Value) -> Op | None:
    """Looks back through the ops that move, rescale, cap or mask a vector."""
    while (op := value.op) is not None:
        operands = _computed_operands(op)
        adjusts = op.has(Trait.MOVES | Trait.ARITHMETIC) or op.kind in _ADJUSTMENTS
        if op.kind == "classify":
            value = op["probabilities"]
        elif adjusts and len(operands) == 1:
            value = operands[0]
        else:
            return op
    return None


def _layer_size(op: Op) -> tuple[int, int] | None:
    """The outputs and the inputs of a linear layer."""
    weight = op.get("y" if op.kind == "matmul" else "weight")
    if not op.has(Trait.MULTIPLIES) or weight is None or weight.rank < 2 or not _is_stored(weight):
        return None
    rows, columns = weight.tensor.dims[:2]
    if elements(weight.shape[2:]) != 1:
        return None
    return (columns, rows) if op.kind == "matmul" and not op.settings["transpose_y"] else (rows, columns)


def _recent_ops(value: Value, depth: int) -> Iterator[Op]:
    if value.op is not None and depth and not value.op.has(Trait.MULTIPLIES):
        yield value.op
        for operand in _computed_operands(value.op):
            yield from _recent_ops(operand, depth - 1)


def _scales_by_own_size(op: Op) -> bool:
    """The end of a spelled-out norm or masked mean: a product or a quotient with something just reduced."""
    if op.kind not in ("mul", "real_div"):
        return False
    return any(earlier.has(Trait.REDUCES) for operand in op.operands() for earlier in _recent_ops(operand, 5))


def _pools(op: Op) -> bool:
    """A mean that leaves one vector for each example."""
    return op.kind == "reduce_mean" and sum(size != 1 for size in op.output.shape[1:]) == 1
