"""A network's inputs: the types that callers give, and the blobs that the layers see."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...mil.description import Feature
from ...mil.ir import Value
from ...mil.sizes import Outline
from ..declared_types import checked_tensor_type
from .builder import LayerBuilder
from .problems import need
from .scope import Blob
from .weights import packed_floats

_RANK_5 = 0  # the first of either kind of mapping
_BIASES = {"RGB": ("redBias", "greenBias", "blueBias"), "BGR": ("blueBias", "greenBias", "redBias")}


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    shape: Outline
    feature: Feature


def maps_to_rank_5(network: Any, feature: Feature) -> bool:
    return bool((network.imageInputShapeMapping if feature.image else network.arrayInputShapeMapping) == _RANK_5)


def declared_input(network: Any, name: str, feature: Feature, dtype: str | None) -> Input:
    """An input with the shape that the description gives it."""
    if feature.enumerated and feature.default_shape and feature.default_shape not in feature.enumerated:
        feature = replace(feature, enumerated=(feature.default_shape, *feature.enumerated))
    shape = _flexible_shape(feature)
    if dtype is None or not shape:
        problem = f"the input '{name}' is neither an image nor an array with a shape"
        raise UnsupportedError(problem, hint="export the network again, with a shape for each input")
    need(all(size is None or size >= 0 for size in shape), f"the input '{name}' has a negative size")
    if maps_to_rank_5(network, feature) and not feature.image:
        need(len(shape) <= 5, f"the input '{name}' has rank {len(shape)}, and is mapped to rank 5")
        feature = replace(feature, declared_rank=len(shape))
    return Input(name, dtype, shape, feature)


def _flexible_shape(feature: Feature) -> Outline:
    if feature.enumerated:
        rank = len(feature.enumerated[0])
        columns = zip(*(shape for shape in feature.enumerated if len(shape) == rank), strict=True)
        return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns)
    if feature.ranges:
        return tuple(low if low == high else None for low, high in feature.ranges)
    return feature.default_shape or ()


def as_sequence(declared: Input, shortest: int, longest: int | None) -> Input:
    """An input that declares one step, as [sequence, 1, ...]."""
    feature = declared.feature
    step_ranges = feature.ranges or tuple((size or 1, size) for size in declared.shape)
    step_default = feature.default_shape or tuple(low for low, _ in step_ranges)
    ranges = ((shortest, longest), (1, 1), *step_ranges)
    feature = replace(feature, default_shape=(shortest, 1, *step_default), ranges=ranges, enumerated=None)
    return replace(declared, shape=(shortest if shortest == longest else None, 1, *declared.shape), feature=feature)


def entered(b: LayerBuilder, network: Any, port: Input) -> tuple[Value, Blob]:
    """The function's input, and the blob of the same name."""
    value = Value(port.name, checked_tensor_type(port.dtype, port.shape))
    b.origin = port.name
    x = b.cast(value, "fp32")
    if port.feature.image:
        for step in _preprocessing(network, port.name):
            x = _preprocessed(b, step, x, port.feature.image.colorspace)
    elif port.feature.declared_rank:
        # A vector runs along the channels.
        x = b.with_rank(b.expand(x, [-2, -1]) if port.feature.declared_rank <= 2 else x, 4)
    return value, Blob(b.without_sequence(x), 5) if maps_to_rank_5(network, port.feature) else Blob(x, x.rank)


def _preprocessing(network: Any, name: str) -> list[Any]:
    """Some exporters leave the name empty."""
    named = [step for step in network.preprocessing if step.featureName == name]
    return named or [step for step in network.preprocessing if not step.featureName]


def _preprocessed(b: LayerBuilder, step: Any, image: Value, colorspace: str) -> Value:
    if step.HasField("meanImage"):
        data = packed_floats(step.meanImage, step.meanImage.meanImage)
        fits = image.tensor.is_static and len(data) == 4 * image.tensor.size
        need(fits, f"the mean image has {len(data) // 4:,} elements, which do not fit {image.type}")
        return b.binary("sub", image, np.frombuffer(data, "<f4").reshape(image.tensor.dims))
    biases = [getattr(step.scaler, field) for field in _BIASES.get(colorspace, ["grayBias"])]
    if step.scaler.channelScale not in (0, 1):
        image = b.binary("mul", image, step.scaler.channelScale)
    return b.binary("add", image, np.reshape(biases, (-1, 1, 1))) if any(biases) else image
