"""Which files a conversion writes, and that none of them is something it reads."""

import collections
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import UsageError


def is_folder(output: str | os.PathLike[str], several: bool) -> bool:
    """A name with no extension counts as a folder when there is more than one model to write."""
    path = Path(output)
    return path.is_dir() or os.fspath(output).endswith(("/", os.sep)) or (several and not path.suffix)


def file_stem(name: str) -> str:
    """A name from a model, made safe as a file name on every system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "model"


def distinct(names: list[str]) -> list[str]:
    """With a number added to each repeat. Case does not count, as on macOS and Windows."""
    taken: collections.Counter[str] = collections.Counter()
    chosen = []
    for wanted in names:
        name = wanted
        while taken[name.casefold()]:
            taken[wanted.casefold()] += 1
            name = f"{wanted}_{taken[wanted.casefold()]}"
        taken[name.casefold()] = 1
        chosen.append(name)
    return chosen


def is_one_of(path: Path, others: Iterable[Path]) -> bool:
    return os.path.exists(path) and any(os.path.exists(other) and path.samefile(other) for other in others)


def refuse_overwriting(targets: Iterable[Path], read: list[Path]) -> None:
    for target in targets:
        if is_one_of(target, read):
            raise UsageError(f"writing {target} would overwrite an input", hint="choose another output name")
