"""Which data files the models in a folder use."""

import os
from collections.abc import Collection
from pathlib import Path

from ..sniff import is_onnx

_LARGEST_MODEL = 2**31


def data_locations(path: Path) -> set[str]:
    """The data files that a file points at, if it is a model."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        if not is_onnx(path) or path.stat().st_size > _LARGEST_MODEL:
            return set()
        model = onnx.ModelProto.FromString(path.read_bytes())
    except (OSError, DecodeError):
        return set()
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    return {os.path.normpath(entry.value) for entry in entries if entry.key == "location"}


def data_of_other_models(folder: Path, models: Collection[str]) -> set[str]:
    """The data files of the models there, other than `models` and links to them."""
    replaced = {folder.resolve() / name for name in models}
    others = (
        path for path in folder.iterdir() if path.name not in models and Path(os.path.realpath(path)) not in replaced
    )
    return {name for path in others for name in data_locations(path)}
