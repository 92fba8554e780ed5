"""A function's inputs, outputs and states as callers see them. A converted model carries its own as JSON."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .description import Classifier, Column, Detector, Feature, Image
from .ir import Function, Value
from .types import DOUBLE, PortType, StateType, is_float

_PARTS = {"image": Image, "column": Column}  # the fields of a feature that are objects


@dataclass(frozen=True)
class Port:
    name: str
    type: PortType
    feature: Feature = field(default_factory=Feature)
    result: str = ""  # for a state: the output that carries its next value

    @property
    def default_shape(self) -> tuple[int, ...]:
        """The shape of an input that is left out, and of a new state."""
        if self.feature.default_shape and self.type.admits(self.feature.default_shape):
            return self.feature.default_shape
        return tuple(1 if size is None else size for size in self.type.shape)

    @property
    def takes_any_examples(self) -> bool:
        return self.feature.batch_axis is not None and self.type.shape[0] is None

    def with_examples(self, count: int) -> "Port":
        """One that takes any number of examples, for that many."""
        if not self.takes_any_examples:
            return self
        feature = replace(
            self.feature,
            default_shape=(count, *self.default_shape[1:]),
            ranges=self.feature.ranges and ((count, count), *self.feature.ranges[1:]),
            enumerated=self.feature.enumerated and tuple((count, *shape[1:]) for shape in self.feature.enumerated),
        )
        return replace(self, type=PortType(self.type.dtype, (count, *self.type.shape[1:])), feature=feature)

    def widened(self) -> "Port":
        """The same, with fp32 in place of any other float type. A classical model needs its doubles."""
        is_widened = is_float(self.type.dtype) and self.feature.column is None
        return replace(self, type=PortType("fp32", self.type.shape)) if is_widened else self


def _port(name: str, value: Value, features: dict[str, Feature]) -> Port:
    type = PortType("fp64" if value.dtype == DOUBLE else value.dtype, value.outline)
    return Port(name, type, features.get(name, Feature()))


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    states: tuple[Port, ...] = ()
    classifier: Classifier | None = None
    detector: Detector | None = None

    @staticmethod
    def of(function: Function) -> "Signature":
        taken = {value.name for value in function.body.inputs} | set(function.output_names)
        inputs, states = [], []
        for value in function.body.inputs:
            port = _port(value.name, value, function.input_features)
            if isinstance(value.type, StateType):
                result, number = f"{value.name}_out", 0
                while result in taken:
                    number += 1
                    result = f"{value.name}_out{number}"
                taken.add(result)
                states.append(replace(port, result=result))
            else:
                inputs.append(port)
        outputs = [
            _port(name, value, function.output_features)
            for name, value in dict(zip(function.output_names, function.body.outputs, strict=True)).items()
        ]
        return Signature(tuple(inputs), tuple(outputs), tuple(states), function.classifier, function.detector)

    @property
    def is_batched(self) -> bool:
        return any(port.feature.batch_axis is not None for port in self.inputs)

    @property
    def has_columns(self) -> bool:
        """Whether it is of a classical model, or of a pipeline that starts or ends as one."""
        return any(port.feature.column for port in self.inputs + self.outputs)

    def with_examples(self, count: int) -> "Signature":
        """One that takes any number of examples, for that many."""
        inputs, states = (tuple(port.with_examples(count) for port in ports) for ports in (self.inputs, self.states))
        return replace(self, inputs=inputs, states=states)

    def widened(self) -> "Signature":
        """The same, with fp32 in place of any other float type."""

        def widen(ports: tuple[Port, ...]) -> tuple[Port, ...]:
            return tuple(port.widened() for port in ports)

        return replace(self, inputs=widen(self.inputs), outputs=widen(self.outputs), states=widen(self.states))

    def to_json(self) -> dict[str, Any]:
        def described(port: Port) -> dict[str, Any]:
            said = {key: value for key, value in asdict(port.feature).items() if value not in (None, "")}
            for part in said.keys() & _PARTS:
                said[part] = {key: value for key, value in said[part].items() if value}
            paired = {"output": port.result} if port.result else {}
            return {"name": port.name, "dtype": port.type.dtype, "shape": list(port.type.shape), **paired, **said}

        return {
            "inputs": [described(port) for port in self.inputs],
            "outputs": [described(port) for port in self.outputs],
            "states": [described(port) for port in self.states],
            "classifier": self.classifier and asdict(self.classifier),
            **({"detector": asdict(self.detector)} if self.detector else {}),
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Signature":
        def frozen(value: Any) -> Any:
            return tuple(map(frozen, value)) if isinstance(value, list) else value

        def port(entry: dict[str, Any]) -> Port:
            said = {key: frozen(entry[key]) for key in Feature.__dataclass_fields__ if key in entry}
            for part in said.keys() & _PARTS:
                said[part] = _PARTS[part](**{key: frozen(value) for key, value in said[part].items()})
            type = PortType(entry["dtype"], tuple(entry["shape"]))
            return Port(entry["name"], type, Feature(**said), entry.get("output", ""))

        inputs, outputs, states = (tuple(map(port, data[key])) for key in ("inputs", "outputs", "states"))

        def part(key: str, kind: type) -> Any:
            return kind(**{name: frozen(value) for name, value in data[key].items()}) if data.get(key) else None

        return Signature(inputs, outputs, states, part("classifier", Classifier), part("detector", Detector))
