"""Runs some of the source's ops for one example at a time, and stacks their results. It serves for any op."""

from collections.abc import Sequence

from ..errors import UnsupportedError
from ..mil.ir import Block, Op, Origin, Value
from ..mil.trace import producer, source_of
from ..mil.traits import Trait
from ..mil.types import ListType, StateType, TensorType
from .builder import BatchBuilder, Examples, every_axis
from .lists import is_list


def loop_over_examples(b: BatchBuilder, ops: Sequence[Op], results: list[Value], ragged: set[Value]) -> list[Examples]:
    """Only a suppression's results may be ragged. They are padded with zeros, to the most boxes of any example."""
    for value in ragged.intersection(results):
        _refuse_unless_boxes(value)
    reads = dict.fromkeys(value for op in ops for value in op.reads())
    for value in filter(is_list, [*results, *(value for value in reads if value in b.examples)]):
        problem = f"the list '{value.name}' would have to pass into or out of a loop over the examples"
        raise UnsupportedError(problem, where=b.where, hint="leave out `batch`")
    operands = {value: b.whole(value) for value in reads if value in b.examples and isinstance(value.type, TensorType)}
    count = b.scalar(b.count)
    outer, b.ops = b.ops, []

    example = b.value(TensorType("int32", ()), "example")
    returned = _one_example(b, Block([], list(ops), results), operands, example)
    box_counts: list[Value] = []
    for position, value in enumerate(results):
        if value in ragged:
            box_counts.append(b.scalar(b.size_of(returned[position], 0)))
            returned[position] = _padded_boxes(b, returned[position])
    returned += box_counts
    lists = [b.value(ListType(value.tensor, None), "examples") for value in returned]
    written = [_written(b, ls, example, value) for ls, value in zip(lists, returned, strict=True)]
    body = Block([example, *lists], b.ops, [b.op("add", x=example, y=1), *written])

    b.ops = []
    tested = [b.value(value.type, "tested") for value in body.inputs]
    test = Block(tested, b.ops, [b.op("less", x=tested[0], y=count)])

    b.ops = outer
    empty = [_empty_list(b, ls, count) for ls in lists]
    after = [b.value(value.type, "loop") for value in body.inputs]
    b.define("while_loop", after, [test, body], loop_vars=[0, *empty])
    numbers = b.op("range_1d", start=0, end=count, step=1)
    stacked = [b.op("list_gather", ls=ls, indices=numbers, result_shape=(b.size, *ls.shape)) for ls in after[1:]]
    counts = iter(stacked[len(results) :])
    return [
        Examples(_trimmed_boxes(b, tensor, next(counts)) if value in ragged else tensor, every_axis(value))
        for value, tensor in zip(results, stacked, strict=False)
    ]


def _one_example(b: BatchBuilder, source: Block, operands: dict[Value, Value], example: Value) -> list[Value]:
    """Appends the source's ops, on that example of each operand, and gives their results."""
    copies = {value: b.op("gather", x=tensor, indices=example) for value, tensor in operands.items()}
    copy = source.copy(copies)
    for op in copy.walk():
        for value in op.outputs:  # the source's names go to the stacked examples
            value.name, value.origin = f"{value.name}/row", Origin(value.source_name)
    outer = b.ops
    for block in copy.blocks():
        ops, b.ops = block.ops, []
        for op in ops:
            if op.has(Trait.STATEFUL):
                _access_state(b, op, example)
            else:
                b.ops.append(op)
        block.ops = b.ops
    b.ops = outer
    b.ops += copy.ops
    return copy.outputs


def _access_state(b: BatchBuilder, op: Op, example: Value) -> None:
    """Reads or writes one example of a state."""
    state = b.examples[op["input"]]
    assert isinstance(state.tensor.type, StateType)
    contents, place = b.op("read_state", input=state.tensor), b.op("expand_dims", x=example, axes=[0])
    if op.outputs:
        one_example = Examples(b.op("gather", x=contents, indices=place), state.axes)
        b.define("squeeze", op.outputs, x=b.view(one_example, every_axis(op.output)), axes=[0])
    else:
        one_example = Examples(b.op("expand_dims", x=op["data"], axes=[0]), every_axis(op["data"]))
        updated = b.op("scatter", data=contents, indices=place, updates=b.view(one_example, state.axes), mode="update")
        b.define("write_state", [], input=state.tensor, data=updated)


def _empty_list(b: BatchBuilder, like: Value, length: Value) -> Value:
    return b.define("make_list", [b.value(like.type, "list")], init_length=length, dtype=like.dtype).output


def _written(b: BatchBuilder, ls: Value, example: Value, value: Value) -> Value:
    return b.define("list_write", [b.value(ls.type, "written")], ls=ls, index=example, value=value).output


# A detector's boxes


def _suppression(value: Value) -> Op | None:
    """The op whose boxes these are, but for their type."""
    return producer(source_of(value, "cast", "identity"), "suppress_detections")


def _refuse_unless_boxes(value: Value) -> None:
    if _suppression(value) is None:
        raise UnsupportedError(
            f"the examples of '{value.name}' cannot be stacked, since its shape depends on the values of the inputs",
            where=value.op.where if value.op else None,
            hint="leave out `batch`, or fix any flexible input with `shape`",
        )


def _padded_boxes(b: BatchBuilder, boxes: Value) -> Value:
    """With as many examples as there can be, which all examples of the batch agree on."""
    op = _suppression(boxes)
    assert op is not None
    candidates = b.product(b.sizes_of(op["confidence"])[:-1])
    most = b.op("maximum", x=b.vector([candidates]), y=op.settings["min_boxes"])
    missing = b.op("sub", x=most, y=b.size_of(boxes, 0))
    return b.op("pad", x=boxes, pad=b.vector([0, missing, 0, 0]), result_shape=boxes.outline)


def _trimmed_boxes(b: BatchBuilder, boxes: Value, counts: Value) -> Value:
    most = b.op("reduce_max", x=counts, keep_dims=True)
    shape = (b.size, None, boxes.shape[2])
    return b.op("slice_by_size", x=boxes, begin=[0, 0, 0], size=b.vector([-1, most, -1]), result_shape=shape)
