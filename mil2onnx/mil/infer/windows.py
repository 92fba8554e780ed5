"""Shapes of convolutions, pools and the ops that resample images."""

from collections.abc import Sequence

from ..ir import Op
from ..ops import kinds_with
from ..sizes import Dim, Shape, Symbol, low, product, total, unknown, with_symbols
from ..traits import Trait
from .rules import divided, infers, listed, need, per_channel, ranked, same


def _steps(op: Op, setting: str, count: int) -> Sequence[int]:
    given: Sequence[int] = op.settings.get(setting) or (1,) * count
    need(len(given) == count and min(given) > 0, f"needs {count} positive {setting}, not {list(given)}")
    return given


def _geometry(op: Op, kernel: Sequence[Dim]) -> list[tuple[Dim, Dim, int, int, int]]:
    """For each spatial axis: its size, the window's span, the stride, and the padding before and after."""
    count, pad_type = len(kernel), op.settings["pad_type"]
    pad = (op.settings["pad"] if pad_type == "custom" else None) or (0, 0) * count
    need(len(pad) == 2 * count, f"needs {2 * count} values for 'pad', not {len(pad)}")
    dilations = _steps(op, "dilations", count)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    return list(zip(op["x"].shape[2:], spans, _steps(op, "strides", count), pad[::2], pad[1::2], strict=True))


def _positions(op: Op, kernel: Sequence[Dim]) -> Shape:
    return tuple(_window_count(op, index, *axis) for index, axis in enumerate(_geometry(op, kernel), 2))


def _window_count(op: Op, axis: int, size: Dim, span: Dim, stride: int, before: int, after: int) -> Dim:
    if op.settings["pad_type"].startswith("same"):
        return -(-size // stride)
    slack = size + before + after - span
    if isinstance(slack, Symbol):
        return unknown() if op.settings.get("ceil_mode") else slack // stride + 1
    count = slack // stride + 1
    if op.settings.get("ceil_mode"):
        count = -(-slack // stride) + 1
        # Without padding, coremltools declares room for a window that PyTorch drops. A flexible size has none.
        has_room = before + after == 0 and (not op.outputs or op.output.outline[axis : axis + 1] == (count,))
        if not has_room and (count - 1) * stride >= low(size) + before:
            count -= 1  # the last window would start beyond the input
    need(count > 0, f"has a window of {span}, larger than its padded input of {size + before + after}")
    return count


@infers("conv", "conv_quantized")
def conv(op: Op) -> Shape:
    x = ranked(op, "x", 3, 5)
    channels, inputs, *kernel = ranked(op, "weight", len(x), len(x))
    same(divided(x[1], op.settings["groups"]), inputs, "the channels of a group in 'x' and in 'weight'")
    divided(channels, op.settings["groups"])
    per_channel(op, channels, "bias")
    return (x[0], channels, *_positions(op, kernel))


@infers("conv_transpose")
def conv_transpose(op: Op) -> Shape:
    x = ranked(op, "x", 3, 5)
    inputs, per_group, *kernel = ranked(op, "weight", len(x), len(x))
    divided(same(x[1], inputs, "the channels of 'x' and of 'weight'"), op.settings["groups"])
    channels, axes = product((per_group, op.settings["groups"])), _geometry(op, kernel)
    per_channel(op, channels, "bias")
    if wanted := op.settings["output_shape"]:
        need(len(wanted) == len(x), f"needs {len(x)} values for 'output_shape', not {len(wanted)}")
        return (x[0], channels, *wanted[2:])
    if op.settings["pad_type"].startswith("same"):
        return (x[0], channels, *(product((size, stride)) for size, _, stride, _, _ in axes))
    sizes = (total((product((size, step)), span, -step - before - after)) for size, span, step, before, after in axes)
    return (x[0], channels, *sizes)


@infers(*kinds_with(Trait.POOLS))
def pool(op: Op) -> Shape:
    x = ranked(op, "x", 3, 5)
    return (*x[:2], *_positions(op, _steps(op, "kernel_sizes", len(x) - 2)))


def _sizes(op: Op, prefix: str) -> Shape:
    """A height and a width that are settings. As operands they are unknown."""
    return with_symbols([op.settings.get(f"{prefix}_height"), op.settings.get(f"{prefix}_width")])


@infers("resize_bilinear", "resize_nearest_neighbor")
def resize_to(op: Op) -> Shape:
    return (*ranked(op, "x", 2)[:-2], *_sizes(op, "target_size"))


@infers("upsample_bilinear", "upsample_nearest_neighbor")
def upsample(op: Op) -> Shape:
    x = ranked(op, "x", 2)
    # A fraction was rounded when it was stored, so only the declared type knows the size that was meant.
    factors = [int(factor) if factor and factor % 1 == 0 else unknown() for factor in _sizes(op, "scale_factor")]
    return (*x[:-2], *map(product, zip(x[-2:], factors, strict=True)))


@infers("resize")
def resize(op: Op) -> Shape | None:
    x, sizes, count = op["x"].shape, listed(op["shape"]), op.settings["resized_dims"]
    if sizes is None:
        return None
    need(0 <= count <= min(len(x), len(sizes)), f"cannot resize {count} axes")
    return (*x[: len(x) - count], *(_resized(x[axis], sizes[axis]) for axis in range(-count, 0)))


def _resized(size: Dim, wanted: Dim) -> Dim:
    """A 0 keeps the size."""
    if wanted == 0:
        return size
    return unknown() if isinstance(wanted, Symbol) and low(wanted) <= 0 else wanted


@infers("crop")
def crop(op: Op) -> Shape:
    x = ranked(op, "x", 2)
    amounts = (-sum(op.settings["crop_height"]), -sum(op.settings["crop_width"]))
    return (*x[:-2], *map(total, zip(x[-2:], amounts, strict=True)))


@infers("crop_resize")
def crop_resize(op: Op) -> Shape:
    x = ranked(op, "x", 4, 4)
    if "roi" in op.inputs:
        return (ranked(op, "roi", 5, 5)[0], unknown(), x[1], *_sizes(op, "target"))
    return (ranked(op, "boxes", 2, 2)[0], x[1], *_sizes(op, "target"))


@infers("resample")
def resample(op: Op) -> Shape:
    return (*ranked(op, "x", 4, 4)[:2], *ranked(op, "coordinates", 4, 4)[1:3])


@infers("affine")
def affine(op: Op) -> Shape:
    return (*ranked(op, "x", 4, 4)[:2], *_sizes(op, "output"))
