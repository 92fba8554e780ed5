"""Works out sizes that the `shapes` pass leaves open: those of loop variables, of branches and of a list's elements."""

from collections.abc import Sequence

from ..mil.infer import infer
from ..mil.ir import Block, Function, Op, Value
from ..mil.sizes import Outline, merged, outline_of
from ..mil.types import ListType, with_shape
from ..passes.canonical.shapes import propagated
from .lists import is_list, list_versions


def settled(function: Function) -> Function:
    """A copy, which declares every size that is sure."""
    function = propagated(function)
    while any(op.blocks or any(map(is_list, op.outputs)) for op in function.body.ops):
        open_before = _open_sizes(function.body)
        _settle_lists(function.body)
        _settle_block(function.body)
        if _open_sizes(function.body) == open_before:
            break
        function = propagated(function)
    return function


def _values(body: Block) -> list[Value]:
    inputs = [value for block in body.blocks() for value in block.inputs]
    return inputs + [value for op in body.walk() for value in op.outputs]


def _open_sizes(body: Block) -> int:
    return sum(value.outline.count(None) for value in _values(body))


def _declare(value: Value, shape: Outline | None) -> None:
    """Fills in the known sizes that a value lacks."""
    if shape is not None and len(shape) == value.rank:
        value.type = with_shape(value.type, merged(value.outline, merged(shape, value.shape)))


def _common(shapes: Sequence[Outline]) -> Outline | None:
    """The sizes on which they all agree."""
    if len(set(map(len, shapes))) != 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))


def _settle_lists(body: Block) -> None:
    versions = list_versions(body)
    writes = [op for op in body.walk() if op.schema.family == "control" and "value" in op.inputs]
    for value, same_list in versions.items():
        written = [op["value"].outline["indices" in op.inputs :] for op in writes if op.output in same_list]
        _declare(value, _common(written))


def _settle_block(block: Block) -> None:
    for op in block.ops:
        if op.kind == "while_loop":
            _settle_loop(op)
        elif op.kind == "cond":
            for branch in op.blocks:
                _settle_block(branch)
            for result, *returned in zip(op.outputs, *(branch.outputs for branch in op.blocks), strict=True):
                _declare(result, _common([value.outline for value in returned]))
        elif op.kind in ("list_read", "list_gather"):
            count: Outline = op["indices"].outline if "indices" in op.inputs else ()
            _declare(op.output, (*count, *op["ls"].outline))
        elif not all(value.tensor.is_static for value in op.outputs):
            for value, shape in zip(op.outputs, infer(op), strict=True):
                _declare(value, None if shape is None else outline_of(shape))


def _settle_loop(op: Op) -> None:
    """Supposes that each variable keeps its first shape, and gives up the sizes that a trip does not keep."""
    test, body = op.blocks
    declared = {value: value.type for block in op.blocks for value in _values(block)}
    supposed = [None if isinstance(value.type, ListType) else value.outline for value in op.many("loop_vars")]
    while True:
        for variable, shape in zip(body.inputs, supposed, strict=True):
            _declare(variable, shape)
        _settle_block(body)
        kept = [shape and _common([shape, value.outline]) for shape, value in zip(supposed, body.outputs, strict=True)]
        if kept == supposed:
            break
        supposed = kept
        for value, type in declared.items():
            value.type = type
    for tested, result, shape in zip(test.inputs, op.outputs, supposed, strict=True):
        _declare(tested, shape)
        _declare(result, shape)
    _settle_block(test)
