"""One layer of Espresso's, and the table from each type to the layers that it was compiled from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from .blobs import Blob, Blobs
from .fields import Fields
from .graph import AXES, Graph

# The kind of a NeuralNetwork layer, and its parameters.
Step: TypeAlias = tuple[str, dict[str, Any]]
# The first step takes the layer's inputs, and each of the others the result of the one before.
Rule: TypeAlias = Callable[["Layer"], list[Step]]

RULES: dict[str, Rule] = {}


def decompiles(*types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(types, rule))
        return rule

    return register


@dataclass
class Decompiler:
    graph: Graph
    blobs: Blobs
    network: Any  # the message that the layers are added to
    names: set[str]  # of tensors
    unproven: list[str] = field(default_factory=list)
    computed_ranks: dict[str, int] = field(default_factory=dict)  # where the shape file is stale

    def run(self) -> None:
        layers = [Layer(self, values, index) for index, values in enumerate(self.graph.layers)]
        self.names.update(name for layer in layers for name in (*layer.inputs, *layer.outputs))
        for layer in layers:
            if layer.type not in RULES:
                raise layer.unknown(f"its type is '{layer.type}'")
            if not self.graph.stale.isdisjoint(layer.inputs):
                self.graph.stale.update(layer.outputs)
            steps = RULES[layer.type](layer)
            for fields in (layer, layer.weights, layer.attributes):
                fields.refuse_unread()
            self._add(layer, steps)

    def _add(self, layer: "Layer", steps: list[Step]) -> None:
        inputs = layer.inputs
        for index, (kind, parameters) in enumerate(steps, 1):
            outputs = layer.outputs if index == len(steps) else [self._new_name(f"{layer.outputs[0]}/{kind}")]
            self.network.layers.add(name=layer.name, input=inputs, output=outputs, **{kind: parameters})
            inputs = outputs

    def _new_name(self, name: str) -> str:
        while name in self.names:
            name += "_"
        self.names.add(name)
        return name


class Layer(Fields):
    def __init__(self, decompiler: Decompiler, values: Any, index: int) -> None:
        super().__init__(values, f"{decompiler.graph.where}: layer {index}")
        self.decompiler, self.graph = decompiler, decompiler.graph
        self.name = self.text("name", str(index))
        self.where = f"{self.graph.where}: layer '{self.name}'"
        self.type = self.text("type")
        self.inputs, self.outputs = (
            [name for name in self.text(side).split(",") if name] for side in ("bottom", "top")
        )
        if not self.outputs:
            raise self.damaged("it has no output")
        self.weights, self.attributes = self.object("weights"), self.object("attributes")
        self.attributes.ignore("is_output", "basic_block_head")
        self.ignore("debug_info")

    @property
    def rank(self) -> int:
        """Of its first input."""
        if not self.inputs:
            raise self.damaged("it has no input")
        name = self.inputs[0]
        if name in self.graph.stale and name not in self.decompiler.computed_ranks:
            raise self.unknown("its input has a computed shape")
        return self.decompiler.computed_ranks.get(name) or self.graph.rank(name)

    def sizes(self, prefix: str = "", *, rank: int = len(AXES)) -> list[int]:
        """The last `rank` of the fields that are named after the axes."""
        sizes = [self.signed(prefix + axis, 1) for axis in AXES]
        if not 0 < rank <= len(AXES) or set(sizes[:-rank]) - {1}:
            raise self.unknown(f"it has the sizes {sizes} at rank {rank}")
        return sizes[-rank:]

    def series(self, prefix: str, count: int, *, least: int = 0) -> list[int]:
        """Numbered fields. The rest of them are zeros."""
        names = [name for name in self.names() if name.startswith(prefix) and name.removeprefix(prefix).isdecimal()]
        values = [self.integer(f"{prefix}{index}", least=least) for index in range(min(count, len(names) + 1))]
        used = {f"{prefix}{index}" for index in range(len(values))}
        self.usual(**{name: 0 for name in names if name not in used})
        return values

    def blob(self, name: str, dtype: str = "fp32") -> Blob:
        """The one that a field names, in the layer or in its `weights`."""
        number = (self.weights if name in self.weights else self).integer(name)
        return Blob(self.decompiler.blobs, number, dtype, f"{self.outputs[0]}/{name}", self.where)

    def inferred(self, meaning: str, condition: object = True) -> None:
        """Notes a meaning that no twin proves."""
        if condition:
            self.decompiler.unproven.append(meaning)


def activation(function: str, **parameters: float) -> Step:
    return "activation", {function: parameters}
