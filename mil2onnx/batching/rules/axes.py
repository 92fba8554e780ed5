"""Ops that work along the axes that a setting names. Those are renumbered."""

from ...mil.ir import Op
from ...mil.traits import Trait
from ...passes.core.axes import axes_of, axes_setting, perm_of
from ..builder import BatchBuilder, Examples, place
from ..registry import batches


@batches(Trait.ALONG_AXIS, "topk", "split", "reverse", "layer_norm", "rms_norm", varying="x")
def along_axes(b: BatchBuilder, op: Op) -> list[Examples] | None:
    if not op["x"].rank:
        return None
    named = axes_of(op)
    axes = b.axes(op["x"], *op.outputs, also=named)
    return b.again(op, axes, x=b.held(op["x"], axes), **axes_setting(op, tuple(place(axis, axes) for axis in named)))


@batches(Trait.REDUCES, varying="x")
def reduction(b: BatchBuilder, op: Op) -> list[Examples] | None:
    x, reduced = op["x"], axes_of(op)
    if not x.rank:
        return None
    axes = b.axes(x)
    if set(axes).isdisjoint(reduced):
        axes = b.axes(x, also=reduced)
    setting = axes_setting(op, tuple(place(axis, axes) for axis in reduced if axis in axes))
    remaining = [axis for axis in range(x.rank) if op.settings["keep_dims"] or axis not in reduced]
    result_axes = tuple(remaining.index(axis) for axis in axes if axis in remaining)
    return b.again(op, result_axes, x=b.held(x, axes), **setting)


@batches("quantize", "dequantize", varying="input")
def quantization(b: BatchBuilder, op: Op) -> list[Examples]:
    x = op["input"]
    if not x.rank or not any(op[name].rank for name in op.inputs if name != "input"):
        axes = b.axes(x)
        return b.again(op, axes, input=b.held(x, axes), axis=None)
    axis = (op.settings["axis"] or 0) % x.rank
    axes = b.axes(x, also=[axis])
    return b.again(op, axes, input=b.held(x, axes), axis=place(axis, axes))


@batches("transpose")
def transpose(b: BatchBuilder, op: Op) -> Examples | list[Examples]:
    x, perm = op["x"], perm_of(op)
    axes = b.axes(x)
    order = [axis for axis in perm if axis in axes]
    for unmoved in (axes, tuple(axis for axis in axes if x.shape[axis] != 1)):
        if tuple(axis for axis in perm if axis in unmoved) == unmoved:
            return b.examples[x].renumbered({axis: perm.index(axis) for axis in unmoved})
    moves = [0, *(place(axis, axes) for axis in order)]
    return b.again(op, tuple(map(perm.index, order)), x=b.held(x, axes), perm=moves)


@batches("concat")
def concat(b: BatchBuilder, op: Op) -> list[Examples]:
    axis = op.settings["axis"] % op.output.rank
    axes = b.axes(op.output, *op.many("values"), also=[axis])
    return b.again(op, axes, values=[b.held(value, axes) for value in op.many("values")], axis=place(axis, axes))


@batches("stack")
def stack(b: BatchBuilder, op: Op) -> list[Examples]:
    new = op.settings["axis"] % op.output.rank
    axes = b.axes(*op.many("values"))
    result_axes = with_new_axis(axes, new)
    values = [b.held(value, axes) for value in op.many("values")]
    return b.again(op, result_axes, values=values, axis=place(new, result_axes))


@batches("sliding_windows")
def sliding_windows(b: BatchBuilder, op: Op) -> list[Examples]:
    (axis,) = axes_of(op)
    axes = b.axes(op["x"], also=[axis])
    return b.again(op, with_new_axis(axes, axis + 1), x=b.held(op["x"], axes), axis=place(axis, axes))


@batches("one_hot", varying="indices")
def one_hot(b: BatchBuilder, op: Op) -> list[Examples]:
    new = op.settings["axis"] % op.output.rank
    axes = b.axes(op["indices"])
    result_axes = with_new_axis(axes, new)
    return b.again(op, result_axes, indices=b.held(op["indices"], axes), axis=place(new, result_axes))


def with_new_axis(axes: tuple[int, ...], new: int) -> tuple[int, ...]:
    return (*(axis for axis in axes if axis < new), new, *(axis + 1 for axis in axes if axis >= new))
