"""`--fit`: the model takes a picture of any size, and fits it as `runtime/images/fitting.py` would.

It is written in plain ops. ONNX's Resize smooths a reduction only from opset 18, and not on every provider. Positions
are whole numbers, so that every platform takes the same pixels. Sizes are vectors of a height and a width.
"""

import functools
import warnings
from dataclasses import dataclass, replace

import numpy as np

from ..mil.build import Builder
from ..mil.description import Feature, Image
from ..mil.ir import Function, Value
from ..mil.signature import Port, Signature
from ..mil.types import TensorType, is_float
from ..options.types import Fit
from ..runtime.images.fitting import PROPORTIONS_WEIGHT
from .images import byte_feature, byte_images, in_own_order
from .ports import editable, wrap_input, wrap_output
from .terms import Term

_SWAPPED = [1, 0]
_ON_ITS_SIDE = 1000.0  # more than any other misfit of a listed size


@dataclass(frozen=True)
class _Box:
    start: Term
    size: Term


@dataclass(frozen=True)
class _Frame:
    picture: Term
    size: Term  # of the source's input
    used: _Box  # of the picture
    placed: _Box  # where that lies in the input


def fitting(function: Function, fit: Fit) -> Function:
    """Each 8-bit image input becomes bytes of any height and width. A detector's boxes become fractions of those."""
    images = byte_images(Signature.of(function).inputs)
    if not images:
        warnings.warn(f"'{function.name}' takes no 8-bit image, so `fit` changes nothing", stacklevel=2)
        return function
    function = editable(function)
    for port, image in images:
        batch, _, height, width = port.default_shape
        feature = byte_feature(port, image)
        assert feature.image is not None
        examples = port.feature.ranges[0] if port.feature.ranges else (batch, batch)
        feature = replace(
            feature,
            default_shape=(batch, height, width, image.channels),
            ranges=(examples, (1, None), (1, None), (image.channels, image.channels)),
            enumerated=None,
            image=replace(feature.image, fit=fit, fitted_shape=port.type.dims if port.type.is_static else ()),
        )
        type = TensorType.of("uint8", (port.type.shape[0], None, None, image.channels))
        wrap_input(function, port.name, type, feature, "fitted", functools.partial(_fitted, port, image, fit))
    if function.detector is not None and fit != "stretch":
        _move_boxes(function, images[0][0], fit)
    return function


def _frame(b: Builder, pixels: Value, port: Port, fit: Fit) -> _Frame:
    picture = Term(b, b.op("shape", x=pixels)).picked([1, 2])
    size, zero = _input_size(picture, port), Term(b, b.const([0, 0]))
    used = _centred(size, picture) if fit == "crop" else _Box(zero, picture)
    placed = _centred(picture, size) if fit == "pad" else _Box(zero, size)
    return _Frame(picture, size, used, placed)


def _centred(proportions: Term, within: Term) -> _Box:
    """The largest box of those proportions."""
    others = proportions.picked(_SWAPPED)
    nearest = (proportions * within.picked(_SWAPPED) * 2 + others) // (others * 2)
    size = nearest.at_least(1).at_most(within)
    return _Box((within - size) // 2, size)


def _input_size(picture: Term, port: Port) -> Term:
    """Of the sizes that the source allows, the one that suits the picture."""
    if None not in port.type.shape[2:]:
        return Term(picture.b, picture.b.const(port.type.shape[2:]))
    sides = picture.cast("fp32")
    if port.feature.enumerated:
        listed = np.array([shape[2:] for shape in port.feature.enumerated], np.int32)
        return Term(picture.b, picture.b.const(listed)).picked(_least_misfit(sides, listed))
    ranges = (port.feature.ranges or [(size or 1, size) for size in port.type.shape])[2:]
    lows = Term(picture.b, picture.b.const([float(max(low, 1)) for low, _ in ranges]))
    highs = Term(picture.b, picture.b.const([float(high or 2**24) for _, high in ranges]))
    scale = (lows / sides).apply("reduce_max").at_least(1.0).at_most((highs / sides).apply("reduce_min"))
    return (sides * scale).at_least(lows).at_most(highs).apply("round").cast("int32")


def _least_misfit(sides: Term, listed: np.ndarray) -> Term:
    logarithms, own = np.log(np.maximum(listed, 1)), sides.apply("log")
    proportions = logarithms[:, 1] - logarithms[:, 0]
    wanted = own.picked(1) - own.picked(0)
    scaling: Term = abs(own.apply("reduce_sum") - logarithms.sum(1)) / 2.0
    is_turned = (wanted * proportions).apply("less", y=0.0).cast("fp32")
    misfits: Term = is_turned * _ON_ITS_SIDE + abs(wanted - proportions) * float(PROPORTIONS_WEIGHT) + scaling
    return misfits.apply("reduce_argmin", axis=0)


def _fitted(port: Port, image: Image, fit: Fit, b: Builder, pixels: Value) -> Value:
    frame = _frame(b, pixels, port, fit)
    x = Term(b, pixels).cast("fp32")
    # Each step resamples the second axis, where a Gather copies whole lines.
    for axis, perm in enumerate([(0, 2, 1, 3), (0, 3, 2, 1)]):
        x = _resampled(x, frame, axis, port.type.shape[2 + axis]).apply("transpose", perm=perm)
    planes = Term(b, in_own_order(image, b, x.value))
    return (planes if is_float(port.type.dtype) else planes.apply("round")).cast(port.type.dtype).value


def _resampled(x: Term, frame: _Frame, axis: int, known_size: int | None) -> Term:
    """As Pillow's bilinear filter, with a triangle over two pixels of the coarser picture. The rest is black."""
    b = x.b
    old, new = frame.used.size.picked(axis), frame.placed.size.picked(axis)
    reach = old.at_least(new) * 2
    # Distances are in units of 1 / (2 new) old pixels. Rows are new pixels, and columns the old ones near each.
    places = _counting(frame.size.picked(axis), known_size).apply("expand_dims", axes=[1])
    places -= frame.placed.start.picked(axis)
    centres = (places * 2 + 1) * old
    sources = (centres - reach - new) // (new * 2) + 1 + _counting(reach // new + 1, None)
    nearness = (reach - abs((sources * 2 + 1) * new - centres)).at_least(0)
    weights = (nearness * _is_within(sources, old) * _is_within(places, new)).cast("fp32")
    weights /= weights.apply("reduce_sum", axes=[1], keep_dims=True).at_least(1.0)

    batch, _, across, channels = x.value.shape
    lines = x.apply("reshape", shape=[0, 0, 1, -1], result_shape=(batch, x.value.shape[1], 1, None))
    lines = lines.apply("squeeze", axes=[2])
    near = lines.picked(sources.at_least(0).at_most(old - 1) + frame.used.start.picked(axis), axis=1)
    mixed = weights.apply("expand_dims", axes=[1]).apply("matmul", y=near)
    shape = (batch, mixed.value.shape[1], across, channels)
    return Term(b, b.op("reshape", x=mixed.value, shape=[0, 0, -1, channels], result_shape=shape))


def _counting(count: Term, known: int | None) -> Term:
    b = count.b
    return Term(b, b.op("range_1d", start=0, end=count.value, step=1) if known is None else b.const(np.arange(known)))


def _is_within(places: Term, count: Term) -> Term:
    """1 from 0 to below `count`, and otherwise 0."""
    return (places + 1).at_most(count - places).at_least(0).at_most(1)


def _move_boxes(function: Function, port: Port, fit: Fit) -> None:
    assert function.detector is not None
    name = function.detector.coordinates_output
    (pixels,) = (value for value in function.body.inputs if value.name == port.name)
    confidence = function.body.outputs[function.output_names.index(function.detector.confidence_output)]

    def move(b: Builder, boxes: Value) -> Value:
        """A box is a centre and a size, each with its x first."""
        frame = _frame(b, pixels, port, fit)
        picture, used, placed = (size.cast("fp32") for size in (frame.picture, frame.used.size, frame.placed.size))
        zoom = used / placed / picture
        scale = frame.size.cast("fp32") * zoom
        shift = frame.used.start.cast("fp32") / picture - frame.placed.start.cast("fp32") * zoom
        # Rows of zeros, which only fill the output to its declared size, stay zeros.
        is_found = abs(Term(b, confidence)).apply("reduce_sum", axes=[-1], keep_dims=True).apply("greater", y=0.0)
        shifts = shift.picked(2 * _SWAPPED) * [1.0, 1.0, 0.0, 0.0] * is_found.cast("fp32")
        return (Term(b, boxes).cast("fp32") * scale.picked(2 * _SWAPPED) + shifts).cast(boxes.dtype).value

    wrap_output(function, name, function.output_features.get(name, Feature()), "in_input", move)
