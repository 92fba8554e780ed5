"""Keeps reading inside the model: a source must not be able to copy other files into its output."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...errors import InvalidModelError

_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 4000


@dataclass(frozen=True)
class Boundary:
    """The folder that a model's files must stay in."""

    root: Path

    def resolve(self, folder: Path, relative: str, subject: str, hint: str) -> Path:
        """A path that the model names, starting from `folder`. It need not exist. A refusal calls it `subject`."""
        path = Path(os.path.normpath(folder / relative)) if relative.isprintable() else None
        if path is None or not Path(os.path.abspath(path)).is_relative_to(os.path.abspath(self.root)):
            raise InvalidModelError(f"{subject} {relative[:200]!r} leads outside the model", hint=hint)
        if not self.contains(path):
            problem = f"{subject} {relative!r} is a link to {os.path.realpath(path)}, outside the model"
            raise InvalidModelError(problem, hint=hint)
        has_long_name = any(len(os.fsencode(name)) > _MAX_NAME_BYTES for name in path.parts)
        if has_long_name or len(os.fsencode(path)) > _MAX_PATH_BYTES:
            raise InvalidModelError(f"{subject} {relative[:200]!r} is too long for a file name", hint=hint)
        return path

    def contains(self, path: Path) -> bool:
        """Whether a path stays inside once its links are followed."""
        target = Path(os.path.realpath(path))
        return any(target.is_relative_to(folder) for folder in self._allowed_folders())

    def _allowed_folders(self) -> list[Path]:
        root = Path(os.path.realpath(self.root))
        allowed = [root]
        # In a Hugging Face cache, REPO/snapshots/REVISION holds links into REPO/blobs, or into blobs beside REPO.
        for folder in root.parents:
            if folder.name == "snapshots":
                repository = folder.parent
                allowed += [repository / "blobs", repository.parent / "blobs"]
        return allowed
