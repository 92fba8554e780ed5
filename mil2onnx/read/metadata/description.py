"""A model's description, whichever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...mil.description import Feature, Image, Metadata

COLORSPACES = {10: "Grayscale", 20: "RGB", 30: "BGR", 40: "Grayscale16Half"}  # by their number in a protobuf
SizeRange = tuple[int, int | None]


@dataclass(frozen=True)
class ColumnType:
    dtype: str  # of a dictionary, its keys'
    shape: tuple[int, ...] | None = ()  # None is an array that does not say
    is_dictionary: bool = False


@dataclass
class FunctionDescription:
    """Features by name, in the author's order."""

    inputs: dict[str, Feature] = field(default_factory=dict)  # states too
    outputs: dict[str, Feature] = field(default_factory=dict)
    # The names of a classifier's outputs.
    label_output: str = ""
    probabilities_output: str = ""
    # The element types of the features that are numbers. An ML Program declares its own.
    dtypes: dict[str, str] = field(default_factory=dict)
    # For a classical model, in which an output may have an input's name and another type.
    input_types: dict[str, ColumnType] = field(default_factory=dict)
    output_types: dict[str, ColumnType] = field(default_factory=dict)


@dataclass
class ModelDescription:
    main: FunctionDescription = field(default_factory=FunctionDescription)
    functions: dict[str, FunctionDescription] = field(default_factory=dict)  # only in a multifunction model
    default_function: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    # For a classifier whose program has no `classify`: the labels, and the value that holds their probabilities.
    labels: list[Any] = field(default_factory=list)
    probabilities_value: str = ""


def size_range(low: int, high: int) -> SizeRange:
    """Core ML writes a negative number for no upper bound."""
    return low, None if high < 0 else high


def image_feature(
    description: str,
    colorspace: str,
    default_size: tuple[int, int],
    enumerated_sizes: Sequence[tuple[int, int]],
    size_ranges: Sequence[SizeRange],
) -> Feature:
    """Sizes and ranges are (height, width)."""
    channels = 1 if colorspace.startswith("Gray") else 3
    return Feature(
        description,
        default_shape=(1, channels, *default_size),
        ranges=((1, 1), (channels, channels), *size_ranges) if size_ranges else None,
        enumerated=tuple((1, channels, *size) for size in enumerated_sizes) or None,
        image=Image(colorspace),
    )
