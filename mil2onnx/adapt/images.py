"""Image inputs and outputs: their range, and their form as bytes."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from ..mil.build import Builder
from ..mil.description import Feature, Image
from ..mil.ir import Function, Value
from ..mil.signature import Port, Signature
from ..mil.types import TensorType, is_float
from ..options import Options
from .ports import editable, wrap_input, wrap_output

T = TypeVar("T")

_CHANNELS_LAST, _CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_SWAP_RED_AND_BLUE = (2, 1, 0)


def clipped(function: Function) -> Function:
    """Holds each 8-bit image output to 0..255, as the pixel buffer does that Core ML returns."""
    ports = [port for port, _ in _computed_images(function) if is_float(port.type.dtype)]
    if not ports:
        return function
    function = editable(function)
    for port in ports:
        wrap_output(function, port.name, port.feature, "unclipped", _clip)
    return function


def as_bytes(function: Function, options: Options) -> Function:
    """Makes each 8-bit image [batch, height, width, channels] bytes, in RGB order. Its outputs must be clipped."""
    signature = Signature.of(function)
    inputs, outputs = byte_images(signature.inputs), _computed_images(function)
    for port in signature.inputs + signature.outputs:
        if port.feature.image and not port.feature.image.has_bytes:
            warnings.warn(f"the image '{port.name}' stays as it is, since bytes cannot hold its floats", stacklevel=2)
    if not inputs and not outputs:
        if options.fit is None and "image_io" not in options.place.defaults:
            warnings.warn(f"'{function.name}' declares no 8-bit image, so `image_io` changes nothing", stacklevel=2)
        return function
    function = editable(function)
    for port, image in outputs:
        wrap_output(function, port.name, byte_feature(port, image), "planes", functools.partial(_to_bytes, image))
    for port, image in () if options.fit else inputs:  # `fitting` takes them as bytes
        type = TensorType.of("uint8", _channels_last(port.type.shape))
        steps = functools.partial(_from_bytes, image, port.type.dtype)
        wrap_input(function, port.name, type, byte_feature(port, image), "planes", steps)
    return function


def shape_for(port: Port, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A caller may give the shape of an image of bytes as the source has it."""
    image = port.feature.image
    if image and image.channels_last and len(shape) == 4 and shape[1] == image.channels != shape[3]:
        return _channels_last(shape)
    return shape


def byte_images(ports: Sequence[Port]) -> list[tuple[Port, Image]]:
    return [(port, port.feature.image) for port in ports if port.feature.image and port.feature.image.has_bytes]


def _computed_images(function: Function) -> list[tuple[Port, Image]]:
    """An output with the name of an input is that input."""
    input_names = {value.name for value in function.body.inputs}
    return byte_images([port for port in Signature.of(function).outputs if port.name not in input_names])


def _clip(b: Builder, x: Value) -> Value:
    return b.op("clip", x=x, alpha=0.0, beta=255.0)


def _to_bytes(image: Image, b: Builder, x: Value) -> Value:
    x = b.op("transpose", x=in_own_order(image, b, x), perm=_CHANNELS_LAST)
    if is_float(x.dtype):
        x = b.op("round", x=x)
    return b.op("cast", x=x, dtype="uint8")


def _from_bytes(image: Image, dtype: str, b: Builder, x: Value) -> Value:
    # The cast comes first, as some providers take bytes in no other op.
    return in_own_order(image, b, b.op("transpose", x=b.op("cast", x=x, dtype=dtype), perm=_CHANNELS_FIRST))


def in_own_order(image: Image, b: Builder, planes: Value) -> Value:
    """From RGB, or back."""
    return b.op("gather", x=planes, indices=_SWAP_RED_AND_BLUE, axis=1) if image.colorspace == "BGR" else planes


def byte_feature(port: Port, image: Image) -> Feature:
    feature, is_bgr = port.feature, image.colorspace == "BGR"
    return replace(
        feature,
        default_shape=feature.default_shape and _channels_last(feature.default_shape),
        ranges=feature.ranges and _channels_last(feature.ranges),
        enumerated=feature.enumerated and tuple(map(_channels_last, feature.enumerated)),
        image=Image("RGB" if is_bgr else image.colorspace, channels_last=True, reordered=is_bgr),
    )


def _channels_last(by_axis: Sequence[T]) -> tuple[T, ...]:
    return tuple(by_axis[axis] for axis in _CHANNELS_LAST)
