"""Keeps reading inside the model: a source must not be able to copy other files into its output."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...errors import InvalidModelError


@dataclass(frozen=True)
class Boundary:
    """The folder that a model's files must stay in."""

    root: Path

    def resolve(self, folder: Path, relative: str, what: str, hint: str) -> Path:
        """A path that the model names, starting from `folder`. It need not exist."""
        path = Path(os.path.normpath(folder / relative)) if relative.isprintable() else None
        if path is None or not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self.root)):
            raise InvalidModelError(f"{what} {relative[:200]!r} leads outside the model", hint=hint)
        if not self.holds(path):
            problem = f"{what} {relative!r} is a link to {os.path.realpath(path)}, outside the model"
            raise InvalidModelError(problem, hint=hint)
        if max(len(os.fsencode(part)) for part in ("", *path.parts)) > 255 or len(os.fsencode(path)) > 4000:
            raise InvalidModelError(f"{what} {relative[:200]!r} is too long for a file name", hint=hint)
        return path

    def holds(self, path: Path) -> bool:
        """Whether a path stays inside once its links are followed."""
        target = Path(os.path.realpath(path))
        return any(target.is_relative_to(home) for home in self._homes())

    def _homes(self) -> list[Path]:
        root = Path(os.path.realpath(self.root))
        homes = [root]
        # In a Hugging Face cache, REPO/snapshots/REVISION holds links into REPO/blobs, or into blobs beside REPO.
        for folder in root.parents:
            if folder.name == "snapshots":
                homes += [folder.parent / "blobs", folder.parent.parent / "blobs"]
        return homes
