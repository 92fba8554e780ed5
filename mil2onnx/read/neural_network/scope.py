"""Runs through layers, and keeps the value that each blob's name stands for."""

import enum
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...errors import Error, UnsupportedError
from ...mil import limits
from ...mil.ir import Value
from ...mil.sizes import Outline
from ..containers.files import NEST_LESS
from ..context import Mapped
from .builder import LayerBuilder
from .known import Known
from .problems import need
from .registry import TRANSLATIONS, counts_from_the_end, kind_of, walk


class Flag(enum.Enum):
    """What a loop keeps beside the network's own blobs."""

    BROKEN = "broken"  # the loop ends after this trip
    SKIPPING = "skipping"  # the rest of this trip is left out


Name: TypeAlias = str | Flag


@dataclass(frozen=True)
class Blob:
    """A blob of rank 5 with a single step may be held without that axis, which MIL's ops on images do not take."""

    value: Value
    rank: int

    @property
    def outline(self) -> Outline:
        return (1,) * (self.rank - self.value.rank) + self.value.outline


def reads_of(layers: Sequence[Any]) -> Counter[str]:
    """How often these layers, and those within them, read each blob."""
    names = Counter(name for layer in walk(layers) for name in layer.input)
    names.update(layer.loop.conditionVar for layer in walk(layers) if layer.HasField("loop"))
    return names


@dataclass
class Network:
    """What all the scopes of one translation share."""

    where: str
    reads: Counter[str]  # being an output of the model counts as a read
    taken_names: set[str]  # the model's inputs and outputs, and the values named so far
    layers_left: int  # the body of a loop is translated again until its shapes settle
    mapped: Sequence[Mapped]
    known: Known = field(default_factory=Known)


class Scope:
    """The layers of one block. Only a `copy` layer should write a blob again, but any may."""

    def __init__(self, network: Network, blobs: dict[Name, Blob], depth: int = 0) -> None:
        self.network, self.blobs, self.depth = network, blobs, depth
        self.b = LayerBuilder(network.known, network.mapped)

    def nested(self) -> "Scope":
        if self.depth >= limits.MAX_NESTING:
            problem = f"branches and loops nest deeper than {limits.MAX_NESTING}"
            raise UnsupportedError(problem, hint=NEST_LESS)
        scope = Scope(self.network, dict(self.blobs), self.depth + 1)
        scope.b.where, scope.b.origin = self.b.where, self.b.origin
        return scope

    def blob(self, name: Name) -> Blob:
        need(name in self.blobs, f"no input and no earlier layer gives '{name}'")
        return self.blobs[name]

    def read(self, name: Name) -> Value:
        """With all its axes."""
        blob = self.blob(name)
        return self.b.with_rank(blob.value, blob.rank)

    def write(self, name: Name, value: Value, rank: int = 0) -> None:
        """The first value of a blob takes its name, unless it already has another blob's."""
        if isinstance(name, str) and value.origin is not None and name not in self.network.taken_names:
            value.name, value.origin = name, None
            self.network.taken_names.add(name)
        self.blobs[name] = Blob(value, max(rank, value.rank))

    def run(self, layers: Iterable[Any]) -> None:
        outer = self.b.where, self.b.origin
        for layer in layers:
            self.b.where = f"{self.network.where}: layer '{layer.name}'"
            self.b.origin = layer.output[0] if layer.output else layer.name
            try:
                self._translate(layer)
            except Error as error:
                error.where = error.where or self.b.where
                raise
        self.b.where, self.b.origin = outer

    def _translate(self, layer: Any) -> None:
        self.network.layers_left -= 1
        if self.network.layers_left < 0:
            problem = "the shapes in these nested loops take too long to work out"
            raise UnsupportedError(problem, hint="export the network again with fewer loops inside each other")
        kind = kind_of(layer)
        translation = TRANSLATIONS[kind]
        if translation.controls:
            translation.function(self, layer)
            return
        need(translation.takes(len(layer.input)), f"a {kind} layer cannot take {len(layer.input)} inputs")
        if counts_from_the_end(layer):
            blobs = [self.blob(name) for name in layer.input]
            inputs, rank = [blob.value for blob in blobs], max((blob.rank for blob in blobs), default=5)
        else:
            inputs, rank = [self.read(name) for name in layer.input], 1
        self.b.output_count = len(layer.output)
        returned = translation.function(self.b, getattr(layer, kind), *inputs)
        results = [returned] if isinstance(returned, Value) else returned
        need(1 <= len(layer.output) <= len(results), f"this {kind} layer cannot give {len(layer.output)} outputs")
        for name, result in zip(layer.output, results, strict=False):
            # Core ML has no scalars.
            self.write(name, self.b.cast(self.b.with_rank(result, 1), "fp32"), rank)
