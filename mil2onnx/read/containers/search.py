"""Finds the models under a folder, and the model that a file is part of."""

import os
from pathlib import Path

from ...mil import limits
from . import files
from .boundary import Boundary
from .folders import FILE_DEPTH, is_model_folder

_MODEL_SUFFIXES = (".mil", ".mlmodel", ".mlmodelc.zip", ".mlpackage.zip")
_PART_SUFFIXES = (".bin", ".json", ".net", ".shape", ".weights")


def models_under(folder: Path, depth: int = 0) -> list[Path]:
    """Every model in or under a folder, in a stable order."""
    if is_model_folder(folder):
        return [folder]
    models: list[Path] = []
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    for entry in entries:
        if not entry.is_dir():
            if entry.name.endswith(_MODEL_SUFFIXES):
                models.append(entry)
        elif os.access(entry, os.R_OK | os.X_OK):
            if not entry.is_symlink() and depth < limits.MAX_NESTING:
                models += models_under(entry, depth + 1)
            elif is_model_folder(entry):
                models.append(entry)
    # A Hugging Face cache keeps each file's content in blobs, where it has no name and no neighbours.
    is_cache_of_contents = folder.name == "blobs" and (folder.parent / "snapshots").is_dir()
    if models or is_cache_of_contents:
        return models
    return [entry for entry in entries if os.access(entry, os.R_OK) and files.is_program_text(files.head(entry))]


def model_of_file(file: Path) -> Path:
    """The model folder that a file is part of, or else the file itself."""
    head = files.head(file)
    if file.is_symlink() and not Boundary(file.parent).contains(file):
        # The user named this link, so it is followed, unless the weights are beside it.
        return file if os.path.lexists(file.parent / "weights") else model_of_file(file.resolve())
    if files.is_zip(head):
        return file
    if file.name == "model.mil" and not files.is_protobuf(head):
        return file.parent
    if file.suffix in _PART_SUFFIXES and not files.is_program_text(head):
        return next((folder for folder in _nearest_folders(file) if is_model_folder(folder)), file)
    return file


def _nearest_folders(file: Path) -> list[Path]:
    """Those above a file. They stay relative where its path allows, so that messages read as the user wrote them."""
    folders = list(file.parents)
    if not file.is_absolute():
        folders += folders[-1].absolute().parents
    return folders[:FILE_DEPTH]
