"""What is where in a model folder: a .mlmodelc or a .mlpackage, whatever it is called."""

import json
import os
import re
from pathlib import Path

from ...errors import InvalidModelError
from ..kinds import compiled_kind
from . import files
from .boundary import Boundary

# How far above one of its files a model folder is looked for: Data/com.apple.CoreML/weights/weight.bin.
FILE_DEPTH = 4
_SUFFIXES = re.compile(r"(\.(mil|mlmodel|mlmodelc|mlpackage|zip|txt))+$", re.IGNORECASE)
_STAGE_NAME = re.compile(r"model\d+")


def is_compiled(folder: Path) -> bool:
    return (
        any(os.path.lexists(folder / name) for name in ("model.mil", "model.espresso.net", "model0/model.mil"))
        or compiled_kind(files.head(folder / "coremldata.bin")) is not None
        or (folder.suffix == ".mlmodelc" and os.path.lexists(folder / "coremldata.bin"))
    )


def is_package(folder: Path) -> bool:
    # The listing keeps a case-blind file system from passing off some other manifest.json.
    return os.path.isdir(folder / "Data") and "Manifest.json" in os.listdir(folder)


def is_model_folder(folder: Path) -> bool:
    return is_compiled(folder) or is_package(folder)


def stage_folders(compiled: Path) -> list[Path]:
    """model0, model1 and so on. Only a pipeline has any."""
    stages: list[Path] = []
    while os.path.isdir(stage := compiled / f"model{len(stages)}"):
        stages.append(stage)
    return stages


def package_protobuf(package: Path) -> Path:
    """The file that the manifest names as the package's model."""
    boundary, hint = Boundary(package), "copy or download the whole package again"
    data = files.contents(boundary.resolve(package, "Manifest.json", "the manifest", hint), "Manifest.json")
    try:
        manifest = json.loads(data)
        root_item = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]
        relative = "Data/" + root_item["path"]
    except (ValueError, TypeError, LookupError, RecursionError):
        problem = "the manifest is damaged, or does not name the package's model"
        raise InvalidModelError(problem, where=str(package / "Manifest.json"), hint=hint) from None
    return boundary.resolve(package, relative, "the manifest's model", hint)


def root_folder(model: Path) -> Path:
    """The folder that a model's files must stay in. A stage may use its pipeline's, and a protobuf its package's."""
    absolute = Path(os.path.abspath(model))
    if model.is_dir():
        outermost = absolute
        while _STAGE_NAME.fullmatch(outermost.name) and is_compiled(outermost.parent):
            outermost = outermost.parent
        return model if outermost == absolute else outermost
    for folder in absolute.parents[:FILE_DEPTH]:
        if folder.name == "Data" and is_package(folder.parent):
            return folder.parent
    return model.parent


def model_name(model: Path) -> str:
    """A file stem for the converted model. The parts of a model folder are named after it."""
    path = Path(os.path.abspath(model))
    name = _SUFFIXES.sub("", path.name)
    enclosing = [folder for folder in path.parents[:FILE_DEPTH] if folder.suffix in (".mlpackage", ".mlmodelc")]
    if enclosing:
        enclosing_name = _SUFFIXES.sub("", enclosing[0].name)
        if name == "model":
            name = enclosing_name
        elif _STAGE_NAME.fullmatch(name):
            name = f"{enclosing_name}_{name}"
    return name.lstrip(".") or "model"
