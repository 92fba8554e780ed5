"""Which files a command writes, and that none of them is something it reads."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import UsageError
from .arguments import PathLike


def is_folder(output: PathLike, *, for_several: bool) -> bool:
    """A name with no extension counts as a folder when there is more than one model to write."""
    path = Path(output)
    return path.is_dir() or os.fspath(output).endswith(("/", os.sep)) or (for_several and not path.suffix)


def file_stem(name: str) -> str:
    """A name from a model, made safe as a file name on every system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "model"


def distinct(names: Iterable[str]) -> list[str]:
    """With a number added to each repeat. Case does not count, as on macOS and Windows."""
    by_folded: dict[str, str] = {}
    for name in names:
        unique, number = name, 1
        while unique.casefold() in by_folded:
            number += 1
            unique = f"{name}_{number}"
        by_folded[unique.casefold()] = unique
    return list(by_folded.values())


def is_one_of(path: Path, others: Iterable[Path]) -> bool:
    return os.path.exists(path) and any(os.path.exists(other) and path.samefile(other) for other in others)


def refuse_overwriting(targets: Iterable[Path], inputs: list[Path]) -> None:
    for target in targets:
        if is_one_of(target, inputs):
            raise UsageError(f"writing {target} would overwrite an input", hint="choose another output name")


def reproducer_path(model: Path, inputs: list[Path]) -> Path | None:
    """Where to save a program that shows a fault of this model. None if that cannot be done safely."""
    path = model.with_suffix(".reproducer.mil")
    return path if os.access(model.parent, os.W_OK) and not is_one_of(path, inputs) else None


def total_bytes(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.is_file())
