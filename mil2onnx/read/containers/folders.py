"""Finds models on disk: which folders are bundles, and which bundle a file belongs to."""

import json
import os
import re
from pathlib import Path

from ...errors import InvalidModelError
from ...mil import limits
from ..coremldata import kind_of
from . import files
from .boundary import Boundary

_MODEL_FILES = (".mil", ".mlmodel", ".mlmodelc.zip", ".mlpackage.zip")
_PARTS = (".bin", ".json", ".net", ".shape", ".weights")
_SUFFIXES = re.compile(r"(\.(mil|mlmodel|mlmodelc|mlpackage|zip|txt))+$", re.IGNORECASE)


def is_compiled(folder: Path) -> bool:
    return (
        any(os.path.lexists(folder / name) for name in ("model.mil", "model.espresso.net", "model0/model.mil"))
        or kind_of(files.head(folder / "coremldata.bin")) is not None
        or (folder.suffix == ".mlmodelc" and os.path.lexists(folder / "coremldata.bin"))
    )


def is_package(folder: Path) -> bool:
    # The listing keeps a case-blind file system from passing off some other manifest.json.
    return os.path.isdir(folder / "Data") and "Manifest.json" in os.listdir(folder)


def is_bundle(folder: Path) -> bool:
    return is_compiled(folder) or is_package(folder)


def stages(folder: Path) -> list[Path]:
    found: list[Path] = []
    while os.path.isdir(stage := folder / f"model{len(found)}"):
        found.append(stage)
    return found


def package_root(package: Path) -> Path:
    """The protobuf that the manifest names."""
    boundary, hint = Boundary(package), "copy or download the whole package again"
    data = files.contents(boundary.resolve(package, "Manifest.json", "the manifest", hint), "Manifest.json")
    try:
        manifest = json.loads(data)
        relative = "Data/" + manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"]
    except (ValueError, TypeError, LookupError, RecursionError):
        problem = "the manifest is damaged, or does not name the package's model"
        raise InvalidModelError(problem, where=str(package / "Manifest.json"), hint=hint) from None
    return boundary.resolve(package, relative, "the manifest's model", hint)


def _ancestors(path: Path) -> list[Path]:
    """The nearest few folders, kept relative where the path allows it, so that messages read as the user wrote them."""
    near = list(path.parents)
    return near[:4] if len(near) > 4 or path.is_absolute() else (near + list(near[-1].absolute().parents))[:4]


def owner(file: Path) -> Path:
    """The bundle that a file stands for, or the file itself."""
    start = files.head(file)
    if file.is_symlink() and not Boundary(file.parent).holds(file):  # the user's own link, as they named it
        return file if os.path.lexists(file.parent / "weights") else owner(file.resolve())
    if file.name == "model.mil" and not files.is_protobuf(start) and not files.is_zip(start):
        return file.parent
    if file.suffix in _PARTS and not files.is_program_text(start) and not files.is_zip(start):
        return next((folder for folder in _ancestors(file) if is_bundle(folder)), file)
    return file


def home(model: Path) -> Path:
    """The folder that a model's files must stay in: a stage or a protobuf may use those of the bundle around it."""
    if model.is_dir():
        around = Path(os.path.abspath(model))
        while re.fullmatch(r"model\d+", around.name) and is_compiled(around.parent):
            around = around.parent
        return model if around == Path(os.path.abspath(model)) else around
    around = Path(os.path.abspath(model))
    return next((up.parent for up in around.parents[:4] if up.name == "Data" and is_package(up.parent)), model.parent)


def title(model: Path) -> str:
    """A file stem for the converted model."""
    path = Path(os.path.abspath(model))
    bundles = [folder for folder in path.parents[:4] if folder.suffix in (".mlpackage", ".mlmodelc")]
    name = _SUFFIXES.sub("", path.name)
    if bundles and re.fullmatch(r"model\d*", name):
        name = _SUFFIXES.sub("", bundles[0].name) + name.replace("model", "_model" if name != "model" else "")
    return name.lstrip(".") or "model"


def search(folder: Path, depth: int = 0) -> list[Path]:
    """Every model in or under a folder, in a stable order."""
    if is_bundle(folder):
        return [folder]
    found: list[Path] = []
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    for entry in entries:
        if not entry.is_dir():
            found += [entry] if entry.name.endswith(_MODEL_FILES) else []
        elif not os.access(entry, os.R_OK | os.X_OK):
            continue
        elif entry.is_symlink() or depth >= limits.MAX_NESTING:
            found += [entry] if is_bundle(entry) else []
        else:
            found += search(entry, depth + 1)
    # A Hugging Face cache keeps each file's content in blobs, where it has no name and no neighbours.
    if found or (folder.name == "blobs" and (folder.parent / "snapshots").is_dir()):
        return found
    return [entry for entry in entries if os.access(entry, os.R_OK) and files.is_program_text(files.head(entry))]
