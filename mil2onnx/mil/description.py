"""What a model says about itself beyond its arithmetic: flexible sizes, images, labels, authorship."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

RepairKind: TypeAlias = Literal["infinite_mask", "expanded_axis", "select_shape", "narrow_integers"]


@dataclass(frozen=True)
class Image:
    """The tensor is [batch, channels, height, width], with pixels from 0 to 255. Scale and bias are in the graph."""

    colorspace: str  # RGB, BGR, Grayscale or Grayscale16Half
    channels_last: bool = False  # the tensor is [batch, height, width, channels] instead
    reordered: bool = False  # it is RGB here, and BGR in the source
    fit: str = ""  # how the model itself fits a picture of any size: stretch, crop or pad
    fitted_shape: tuple[int, ...] = ()  # the source's shape that it is fitted to, where that is fixed

    @property
    def channels(self) -> int:
        return 1 if self.colorspace.startswith("Gray") else 3

    @property
    def has_bytes(self) -> bool:
        """Whether Core ML holds its pixels in 8 bits. Otherwise they are any fp16 numbers."""
        return self.colorspace != "Grayscale16Half"

    @property
    def spatial_axes(self) -> tuple[int, int]:
        """Of the height and the width."""
        return (-3, -2) if self.channels_last else (-2, -1)


@dataclass(frozen=True)
class Column:
    """An input or an output of a classical model. Its first axis is for rows, and callers may leave that out."""

    categories: tuple[str, ...] | tuple[int, ...] = ()
    refuses_others: bool = False
    # The dictionary whose keys or values it holds. Those are two tensors of [rows, entries].
    dictionary: str = ""


def dictionary_parts(name: str) -> tuple[str, str]:
    return f"{name}.keys", f"{name}.values"


@dataclass(frozen=True)
class Feature:
    """An input, a state or an output."""

    description: str = ""
    default_shape: tuple[int, ...] | None = None
    # Inclusive bounds for every axis, fixed ones too. None is no upper bound.
    ranges: tuple[tuple[int, int | None], ...] | None = None
    # Entry i of every enumerated input goes together: the lists are not a cross product.
    enumerated: tuple[tuple[int, ...], ...] | None = None
    # Set for an optional input, which is filled with this number when left out.
    default_value: float | None = None
    image: Image | None = None
    # Set where a NeuralNetwork declares only the last axes of [sequence, batch, ...], and takes the others or not.
    declared_rank: int | None = None
    # 0 where the option `batch` has put examples on the first axis. If it takes any number, the shapes above have one.
    batch_axis: int | None = None
    column: Column | None = None


@dataclass(frozen=True)
class Classifier:
    """The function's `classify` op gives a label for each example and passes the probabilities on as a tensor."""

    labels: tuple[str, ...] | tuple[int, ...]
    label_output: str | None  # None if `--keep` left it out
    # The output that the source declares as a dictionary from label to probability.
    probabilities_output: str | None


@dataclass(frozen=True)
class Detector:
    """Two outputs with a row for each box: its score for each class, and its centre and size as fractions."""

    labels: tuple[str | int, ...]
    confidence_output: str
    coordinates_output: str


@dataclass(frozen=True)
class Repair:
    """An exporter's mistake that reading has put right."""

    kind: RepairKind
    name: str  # of the op's result
    where: str


@dataclass
class Metadata:
    author: str = ""
    license: str = ""
    description: str = ""
    version: str = ""
    user: dict[str, str] = field(default_factory=dict)
