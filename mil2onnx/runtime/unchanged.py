"""Which files a converted model's record shows to be as they were written."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import Error
from ..sniff import is_onnx
from .fingerprint import Extent, holds_only, proven_extents
from .record import is_as_written, open_model


def unchanged_files(folder: Path, models: Iterable[str]) -> set[str]:
    """The names of those among the models in a folder, and among their data files. Several may share one."""
    unchanged = set()
    proven: dict[str, list[Extent]] = {}  # by data file
    for name in models:
        if not is_onnx(folder / name):
            continue
        try:
            model, record = open_model(folder / name)
        except Error:
            continue
        if is_as_written(folder / name, record):
            unchanged.add(name)
        for extent in proven_extents(folder / name, model, record.data):
            proven.setdefault(extent.file, []).append(extent)
    return unchanged | {name for name, stored in proven.items() if holds_only(folder / name, stored)}
