"""Reads model.espresso.net, which lists the layers, and model.espresso.shape, which has the size of each tensor."""

import json
from dataclasses import dataclass, field
from typing import Any

from ...errors import InvalidModelError
from ..containers.files import COPY_AGAIN
from ..containers.model_files import ModelFiles
from ..context import Context
from .fields import Fields

NET, _SHAPE = "model.espresso.net", "model.espresso.shape"
AXES = ("seq", "n", "k", "h", "w")


@dataclass(frozen=True)
class Recorded:
    """A tensor's entry in the shape file."""

    sizes: tuple[int, ...]  # all five
    rank: int | None  # None under the rank-5 mapping


@dataclass(frozen=True)
class Graph:
    where: str
    layers: list[Any]
    storage: str  # the name of the weight file
    scalers: Fields  # a second copy, which is not always right
    shapes: dict[str, Recorded]
    stale: set[str] = field(default_factory=set)  # tensors that depend on a computed shape: their entries are wrong

    def rank(self, name: str) -> int:
        return (self.shapes[name].rank if name in self.shapes else None) or len(AXES)


def read_graph(model_files: ModelFiles, context: Context) -> Graph:
    net = _read_json(NET, model_files, context)
    net.code("format_version", {200: None, 300: None}, 200)
    net.usual(subnetworks={}, metadata_in_weights=[])
    net.ignore("analyses", "properties")
    shape_file = net.object("shape") if "shape" in net else _read_json(_SHAPE, model_files, context)
    entries = shape_file.object("layer_shapes")
    graph = Graph(
        net.where,
        net.items("layers"),
        net.text("storage", "model.espresso.weights"),
        net.object("transform_params"),
        {name: _recorded(entries, name) for name in entries.names()},
    )
    net.refuse_unread()
    return graph


def _read_json(name: str, model_files: ModelFiles, context: Context) -> Fields:
    where = f"{context.where}/{name}"
    data = model_files.required(context.folder, name, where)
    try:
        return Fields(json.loads(data), where)
    except (ValueError, RecursionError) as error:
        raise InvalidModelError(f"its JSON is cut short or damaged: {error}", where=where, hint=COPY_AGAIN) from None


def _recorded(entries: Fields, name: str) -> Recorded:
    entry = entries.object(name)
    entry.where += f": tensor '{name}'"
    rank = entry.code("_rank", {rank: rank for rank in range(1, len(AXES) + 1)}) if "_rank" in entry else None
    return Recorded(tuple(entry.signed(axis, 1 if axis == "seq" else None) for axis in AXES), rank)
