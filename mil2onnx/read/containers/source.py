"""From the path that a user gives to the models that it holds, and from one of those to files on disk."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from ...errors import Error, InvalidModelError, UsageError
from . import files, folders, search

if TYPE_CHECKING:
    from .archive import Archive, TemporaryFolder

_MOST_LISTED = 30


@dataclass(frozen=True)
class ZipMember:
    """Where a model is in a zip."""

    archive: Archive
    model: PurePosixPath
    root: PurePosixPath  # the folder that holds all its files
    is_zip: bool


@dataclass(frozen=True)
class Source:
    """One model that has been found, and not yet read."""

    path: Path  # names this model alone; one inside a zip is ARCHIVE/NAME
    name: str  # a file stem for the converted model
    member: ZipMember | None = None


@dataclass(frozen=True)
class ModelOnDisk:
    """A source's files, ready to be read."""

    path: Path  # a file, or a model folder
    root: Path  # the folder that its files must stay in
    archive: Path | None = None
    unpacked: TemporaryFolder | None = None  # whatever reads the files later must keep a reference to this

    def user_files(self, paths: Sequence[Path]) -> list[Path]:
        """The files that the user has: the zip stands for those that came out of it."""
        if self.archive is None or self.unpacked is None:
            return list(paths)
        return [self.archive, *(path for path in paths if not path.is_relative_to(self.unpacked.path))]


def find_sources(path: Path | str) -> list[Source]:
    """The models that a path holds, or stands for. There is at least one."""
    path = Path(path)
    with files.reporting_os_errors(path):
        if zipped := _split_at_zip(path):
            return _sources_in_zip(*zipped)
        models = _models_at(path, path)
        if len(models) == 1 and files.is_zip(files.head(models[0])):
            return _sources_in_zip(models[0], PurePosixPath())
        # A zip among several models is opened in its turn, so that a damaged one does not stop the others.
        return [Source(model, folders.model_name(model)) for model in models]


def only_source(sources: Sequence[Source], path: Path | str) -> Source:
    """The one source that `path` holds. If there are several, the refusal lists them."""
    if len(sources) == 1:
        return sources[0]
    lines = [str(source.path) for source in sources[:_MOST_LISTED]]
    if len(sources) > _MOST_LISTED:
        lines.append("...")
    raise UsageError(
        "\n  ".join([f"{Path(path)} holds {len(sources)} models:", *lines]),
        hint="name one of them, or give convert a folder as its output to convert them all",
    )


@contextlib.contextmanager
def on_disk(source: Source) -> Iterator[ModelOnDisk]:
    """Unpacks a source that is in a zip. An error in the block then names the zip, and removes what was unpacked."""
    if source.member is None and files.is_zip(files.head(source.path)):
        source = only_source(find_sources(source.path), source.path)
    member = source.member
    if member is None:
        yield ModelOnDisk(source.path, folders.root_folder(source.path))
        return
    archive = member.archive.path
    if member.is_zip:
        raise UsageError(f"{archive} holds another zip", hint="unzip the outer one first")
    unpacked = member.archive.unpack(member.root)
    try:
        yield ModelOnDisk(unpacked.path / member.model, unpacked.path / member.root, archive, unpacked)
    except BaseException as error:
        unpacked.remove()
        if isinstance(error, Error):
            error.message = error.message.replace(str(unpacked.path), str(archive))
            error.where = error.where and error.where.replace(str(unpacked.path), str(archive))
        raise


def _split_at_zip(path: Path) -> tuple[Path, PurePosixPath] | None:
    """For ARCHIVE or ARCHIVE/NAME: the zip, and the path inside it."""
    existing = next((start for start in (path, *path.parents) if os.path.exists(start)), None)
    if existing is None:
        return None
    inside = PurePosixPath(*path.relative_to(existing).parts)
    if ".." in inside.parts or not files.is_zip(files.head(existing)):
        return None
    return existing, inside


def _models_at(path: Path, name_in_errors: Path) -> list[Path]:
    if path.is_file():
        return [search.model_of_file(path)]
    if not path.is_dir():
        problem = "is not a regular file or a folder" if path.exists() else "does not exist"
        raise UsageError(f"{name_in_errors} {problem}", hint=files.SOURCES)
    models = search.models_under(path)
    if not models:
        raise InvalidModelError(f"{name_in_errors} holds no Core ML model", hint=files.SOURCES)
    return models


def _sources_in_zip(zip_path: Path, inside: PurePosixPath) -> list[Source]:
    from .archive import Archive

    archive = Archive(zip_path)
    heads = archive.unpack_heads()
    try:
        models = _models_at(heads.path / inside, zip_path / inside)
        sources = []
        for model in models:
            relative = _within(heads.path, model)
            member = ZipMember(
                archive, relative, _within(heads.path, folders.root_folder(model)), files.is_zip(files.head(model))
            )
            name = folders.model_name(model)
            if not relative.parts or (name == "model" and len(models) == 1):
                name = folders.model_name(zip_path)
            sources.append(Source(zip_path / relative, name, member))
        return sources
    finally:
        heads.remove()


def _within(top: Path, path: Path) -> PurePosixPath:
    """A path relative to the top of an unpacked zip. One above the top counts as the top."""
    if not path.is_relative_to(top):
        return PurePosixPath()
    return PurePosixPath(*path.relative_to(top).parts)
