"""A converted model as a class presents it, in any language."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..mil.signature import Port, Signature
from ..runtime.columns import categories_text
from ..runtime.shapes import ranges_text, shape_text

Kind: TypeAlias = Literal["tensor", "number", "picture", "label", "probabilities"]

_PIXEL_TYPES = ("uint8", "fp16", "fp32")
_CHANNELS = {"RGB": (0, 1, 2), "BGR": (2, 1, 0), "Grayscale": (0,)}


@dataclass(frozen=True)
class Field:
    """An input, an output or a state."""

    port: Port
    kind: Kind

    @property
    def name(self) -> str:
        return self.port.name

    @property
    def dtype(self) -> str:
        return self.port.type.dtype

    @property
    def dims(self) -> list[int]:
        """-1 is any size."""
        return [-1 if size is None else size for size in self.port.type.shape]

    @property
    def is_optional(self) -> bool:
        return self.port.feature.default_value is not None

    @property
    def channels(self) -> tuple[int, ...]:
        """Of a picture: which of red, green and blue each is. Grey has one."""
        assert self.port.feature.image is not None
        return _CHANNELS[self.port.feature.image.colorspace]

    @property
    def is_planar(self) -> bool:
        return self.port.feature.image is not None and not self.port.feature.image.channels_last

    @property
    def allowed(self) -> str:
        feature = self.port.feature
        if feature.enumerated:
            return " or ".join(map(shape_text, feature.enumerated))
        return ranges_text(feature.ranges) if feature.ranges else shape_text(self.port.type.shape)

    @property
    def condition(self) -> str:
        """What its flexible sizes must meet, as an expression in `dims`. Empty if any will do."""
        feature, flexible = self.port.feature, [axis for axis, size in enumerate(self.dims) if size < 0]
        if feature.enumerated and flexible:
            choices = (
                " && ".join(f"dims[{axis}] == {shape[axis]}" for axis in flexible) for shape in feature.enumerated
            )
            return " || ".join(f"({choice})" if len(flexible) > 1 else choice for choice in choices)
        terms = []
        for axis in flexible if feature.ranges and not self.port.takes_any_examples else flexible[1:]:
            low, high = feature.ranges[axis] if feature.ranges else (0, None)
            terms += [f"dims[{axis}] >= {low}"] * (low > 1) + [f"dims[{axis}] <= {high}"] * (high is not None)
        return " && ".join(terms)

    @property
    def about(self) -> str:
        """The source's own words, and then ours."""
        feature, sentences = self.port.feature, []
        if feature.description.strip():
            sentences.append(feature.description.strip().rstrip(".") + ".")
        if self.kind == "tensor":
            sentences.append(f"Shape {self.allowed}.")
        elif feature.column and feature.column.categories:
            others = "" if feature.column.refuses_others else ", or another"
            sentences.append(f"One of {categories_text(feature.column.categories)}{others}.")
        elif self.kind == "picture" and feature.image is not None:
            sentences.append(_picture_sizes(self.port))
        if self.is_optional:
            sentences.append(
                f"{'Filled with' if self.kind == 'tensor' else 'It is'} {feature.default_value:g} by default."
            )
        return " ".join(sentences)


def _picture_sizes(port: Port) -> str:
    assert port.feature.image is not None
    if fit := port.feature.image.fit:
        return f"A picture of any size, which the model will {fit}."
    height, width = (port.type.shape[axis] for axis in port.feature.image.spatial_axes)
    return f"{width} x {height} pixels." if width and height else "A picture."


@dataclass(frozen=True)
class Boxes:
    confidence: Field
    coordinates: Field
    picture: Field | None  # in whose pixels they are given. Without one they are fractions.


@dataclass(frozen=True)
class Description:
    name: str
    about: str
    files: Sequence[str]  # the model, and then its data
    inputs: Sequence[Field]  # those that must be given come first
    outputs: Sequence[Field]
    states: Sequence[Field]
    labels: Sequence[str | int]
    boxes: Boxes | None

    @staticmethod
    def of(signature: Signature, name: str, about: str, files: Sequence[str]) -> "Description":
        inputs = [Field(port, _input_kind(port)) for port in signature.inputs]
        outputs = [Field(port, _output_kind(port, signature)) for port in signature.outputs]
        labels: Sequence[str | int] = signature.classifier.labels if signature.classifier else ()
        boxes = None
        if (detector := signature.detector) and not signature.is_batched and not signature.classifier:
            by_name = {field.name: field for field in outputs}
            picture = next((field for field in inputs if field.kind == "picture"), None)
            boxes = Boxes(by_name[detector.confidence_output], by_name[detector.coordinates_output], picture)
            labels = [str(label) for label in detector.labels]
        inputs.sort(key=lambda field: field.is_optional)
        states = [Field(port, "tensor") for port in signature.states]
        return Description(name, about, files, inputs, outputs, states, labels, boxes)

    @property
    def has_number_labels(self) -> bool:
        return any(isinstance(label, int) for label in self.labels)

    @property
    def has_label_table(self) -> bool:
        return self.boxes is not None or self.gives("probabilities")

    def takes(self, kind: Kind) -> bool:
        return any(field.kind == kind for field in self.inputs)

    def gives(self, kind: Kind) -> bool:
        return any(field.kind == kind for field in self.outputs)

    @property
    def fed_types(self) -> list[str]:
        return sorted({field.dtype for field in (*self.inputs, *self.states)})

    @property
    def read_types(self) -> list[str]:
        return sorted({field.dtype for field in self.outputs})


def _is_one_picture(port: Port) -> bool:
    image = port.feature.image
    is_single = port.type.rank == 4 and port.type.shape[0] in (1, None) and not port.takes_any_examples
    return image is not None and image.has_bytes and is_single and port.type.dtype in _PIXEL_TYPES


def _input_kind(port: Port) -> Kind:
    if _is_one_picture(port) and port.feature.default_value is None:
        return "picture"
    return "number" if port.type.is_static and port.type.size == 1 else "tensor"


def _output_kind(port: Port, signature: Signature) -> Kind:
    """A batch's labels and probabilities stay tensors."""
    classifier = signature.classifier
    if classifier and not signature.is_batched and port.type.is_static:
        if port.name == classifier.label_output and port.type.size == 1:
            return "label"
        if port.name == classifier.probabilities_output and port.type.size == len(classifier.labels):
            return "probabilities"
    return "picture" if _is_one_picture(port) else "tensor"
