"""Replaces several files of a folder at one instant, so that it never holds some old ones and some new.

Each name first becomes a link to the old file, through one further link to the folder of old files. Turning that link
to the new files changes them all. Last, each name becomes a plain file again.
"""

import contextlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from .system import link_or_copy

_OLD, _NEW, _CURRENT, _NEXT = "old", "new", "current", "next"


def switch(work: Path, source: Path, names: Sequence[str], key: str) -> None:
    """Each name gets the file that `source` has for it, or is removed if there is none.

    The names are in the parent of `work`, a folder that this makes for its own use. Where there are no symbolic
    links, as on Windows, the file `key` is away until the others are in place. Nothing loads the folder without it.
    """
    try:
        for version, origin in ((_OLD, work.parent), (_NEW, source)):
            (work / version).mkdir(parents=True)
            for name in {*names, key}:
                if (origin / name).exists():
                    link_or_copy(origin / name, work / version / name)
        if _can_link(work):
            _switch_by_links(work, names)
        else:
            _switch_in_turn(work, names, key)
    finally:
        settle(work)


def settle(work: Path) -> None:
    """Makes plain files of the links that a switch has left, whether it ended or was killed."""
    if not work.is_dir():
        return
    for path in work.parent.iterdir():
        if path.is_symlink() and path.readlink() == Path(work.name, _CURRENT, path.name):
            _take(work / _CURRENT / path.name, path)
    shutil.rmtree(work)


def _take(file: Path, destination: Path) -> None:
    if file.exists():
        os.replace(file, destination)
    else:
        destination.unlink(missing_ok=True)


def _can_link(work: Path) -> bool:
    """Windows cannot replace a link to a folder, even where it may make one."""
    if os.name == "posix":
        with contextlib.suppress(OSError):
            (work / _CURRENT).symlink_to(_OLD)
    return (work / _CURRENT).is_symlink()


def _switch_by_links(work: Path, names: Sequence[str]) -> None:
    for name in names:
        (work / _NEXT).symlink_to(Path(work.name, _CURRENT, name))
        os.replace(work / _NEXT, work.parent / name)
    (work / _NEXT).symlink_to(_NEW)
    os.replace(work / _NEXT, work / _CURRENT)


def _switch_in_turn(work: Path, names: Sequence[str], key: str) -> None:
    """If a file cannot be replaced, as when it is open on Windows, the old ones are put back."""
    folder, done = work.parent, [key]
    (folder / key).unlink(missing_ok=True)
    try:
        for name in [*(name for name in names if name != key), key]:
            done.append(name)
            _take(work / _NEW / name, folder / name)
    except BaseException:
        for name in reversed(dict.fromkeys(done)):
            with contextlib.suppress(OSError):  # the one that could not be replaced is still the old one
                _take(work / _OLD / name, folder / name)
        raise
