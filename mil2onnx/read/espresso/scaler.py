"""Reads model/coremldata.bin, which has the scale and the biases of each image input."""

import struct
from typing import Any

from ...errors import InvalidModelError, UnsupportedError
from .. import messages
from ..containers.files import COPY_AGAIN
from ..containers.model_files import ModelFiles
from ..context import Context
from ..metadata.coremldata import Cursor
from ..metadata.description import FunctionDescription
from .fields import FROM_THE_SOURCE
from .graph import Graph

_FILE = "model/coremldata.bin"
# The file is a map from input name to float for each of these.
_MAPS = ("is_scaler", "is_bgr", "is_grey", "blueBias", "greenBias", "redBias", "grayBias", "channelScale")


def read_preprocessing(
    description: FunctionDescription, graph: Graph, model_files: ModelFiles, context: Context
) -> list[Any]:
    """The `Preprocessing` messages."""
    images = [name for name, feature in description.inputs.items() if feature.image]
    if not images:
        return []
    where = f"{context.where}/{_FILE}"
    cursor = Cursor(model_files.required(context.folder, _FILE, where), 0)
    try:
        maps = {field: _read_map(cursor) for field in _MAPS}
    except (struct.error, UnicodeDecodeError):
        raise InvalidModelError("the image scaler is cut short or damaged", where=where, hint=COPY_AGAIN) from None
    names = list(maps["is_scaler"])
    if any(list(values) != names for values in maps.values()):
        raise InvalidModelError("the image scaler is damaged", where=where, hint=COPY_AGAIN)

    has_mean = any(graph.scalers.object(name).number("center_mean", 0) for name in graph.scalers.names())
    if has_mean or cursor.offset != len(cursor.data) or set(maps["is_scaler"].values()) - {1}:
        problem = "the picture gets more than a scale and biases, perhaps a mean image, in a form that is not known"
        raise UnsupportedError(problem, where=where, hint=FROM_THE_SOURCE)
    return [
        messages.empty("Preprocessing", featureName=name, scaler={field: maps[field][name] for field in _MAPS[3:]})
        for name in names
    ]


def _read_map(cursor: Cursor) -> dict[str, float]:
    return {cursor.sized_bytes().decode(): cursor.real() for _ in range(cursor.integer())}
