"""Reads one model from its container: text, a protobuf, a package or a compiled folder."""

import os
from pathlib import Path
from typing import Any

from ..blob import LFS_POINTER
from ..errors import Error, InvalidModelError, UnsupportedError
from ..mil import limits
from ..mil.ir import Function, Program
from . import classifier, description, features, kinds, messages, pipeline
from .assemble import assemble
from .blobs import WeightFiles
from .containers import files, folders
from .coremldata import Archive, read_archive
from .description import Description, Signature
from .overlay import apply_overlays
from .proto import read_program

_INCOMPLETE = "copy or download the whole model again"
_NEURAL_NETWORK, _PIPELINE = 500, 202


class Reader:
    def __init__(self, weights: WeightFiles) -> None:
        self.weights = weights
        self.files: list[Path] = []
        self._stages = 0

    def read(self, model: Path) -> Program:
        if not model.is_dir():
            stage = self._file(model)
        elif folders.is_package(model):
            self.files.append(model / "Manifest.json")
            stage = self._file(root := folders.package_root(model))
            assert isinstance(stage, Program)
            edits = (self._optional(root.parent, name) for name in ("Metadata.json", "FeatureDescriptions.json"))
            apply_overlays(stage, *edits)
        else:
            stage = self._compiled(model, "", None)
        assert isinstance(stage, Program)
        return stage

    def text(self, text: str, name: str, folder: Path, described: Description) -> Program:
        from .text import read_text

        return _program(assemble(read_text(text, name), f"{name}:", folder, self.weights), described, name)

    def _file(self, path: Path) -> pipeline.Stage:
        self.files.append(path)
        start = files.head(path)
        if path.is_file() and b"\0" in start and not files.is_protobuf(start) and "\0" in files.decode_text(start)[:64]:
            raise InvalidModelError("this is not a Core ML model", where=str(path), hint=files.SOURCES)
        data = files.contents(path, path.name)
        if not files.is_protobuf(data):
            return self.text(files.decode_text(data), path.name, path.parent, Description())
        try:
            return self._protobuf(messages.decode("Model", data), path.name, path.parent, None)
        except Error as error:
            error.where = error.where or path.name
            if path.suffix == ".onnx":
                error.hint = "an ONNX model is what this converter writes; give the Core ML model as the source"
            raise

    def _protobuf(self, model: Any, name: str, folder: Path, within: int | None) -> pipeline.Stage:
        kind = next((field.number for field, _ in model.ListFields() if field.number in kinds.KINDS), None)
        if kind is None:
            problem = "the protobuf holds no model: it is cut short, or is not a Core ML model"
            raise InvalidModelError(problem, where=name, hint=_INCOMPLETE)
        described = description.from_proto(model.description)
        if kind == kinds.PROGRAM:
            prefix = f"{name}: op "
            return _program(
                assemble(read_program(model.mlProgram, prefix), prefix, folder, self.weights), described, name
            )
        if kind == kinds.SUPPRESSION and within is not None:
            return pipeline.Suppression(model)
        if kind not in kinds.PIPELINES:
            raise kinds.refuse(kind, name, within)
        held = getattr(model, kinds.KINDS[kind])
        models = held.models if kind == _PIPELINE else held.pipeline.models
        stages = [self._protobuf(stage, f"{name}: stage {index}", folder, kind) for index, stage in enumerate(models)]
        return _pipeline(stages, described, name)

    def _compiled(self, folder: Path, prefix: str, within: int | None) -> pipeline.Stage:
        """`prefix` is the folder's path within the bundle, for messages."""
        archive = read_archive(self._optional(folder, "coremldata.bin"))
        if os.path.lexists(folder / "model.mil"):
            name = f"{prefix}model.mil"
            text = files.decode_text(files.contents(self._part(folder, "model.mil"), name))
            return self.text(text, name, folder, self._description(folder, prefix, archive))
        where = prefix.rstrip("/") or str(folder)
        if archive and archive.kind == kinds.SUPPRESSION and archive.model is not None:
            return self._protobuf(archive.model, where, folder, within)
        if stages := folders.stages(folder):
            self._stages += len(stages)  # links could otherwise make a few folders into endless stages
            if prefix.count("/") >= limits.MAX_NESTING or self._stages > limits.MAX_STAGES:
                problem = f"pipelines nest deeper than {limits.MAX_NESTING}, or have over {limits.MAX_STAGES} stages"
                raise UnsupportedError(problem, where=str(self.weights.boundary.root), hint=_INCOMPLETE)
            kind = archive.kind if archive and archive.kind in kinds.PIPELINES else _PIPELINE
            read = [self._compiled(stage, f"{prefix}{stage.name}/", kind) for stage in stages]
            return _pipeline(read, self._description(folder, prefix, archive), where)
        if (
            archive
            and archive.kind not in (kinds.PROGRAM, *kinds.PIPELINES)
            and not (within and archive.kind == kinds.SUPPRESSION)
        ):
            raise kinds.refuse(archive.kind, where, within)
        if os.path.lexists(folder / "model.espresso.net"):
            raise kinds.refuse(_NEURAL_NETWORK, where, within)
        if files.head(folder / "coremldata.bin").startswith(LFS_POINTER):
            files.contents(folder / "coremldata.bin", f"{where}/coremldata.bin")
        problem = "the compiled model is incomplete: it has no model.mil, no stages and no readable coremldata.bin"
        raise InvalidModelError(problem, where=where, hint=_INCOMPLETE)

    def _part(self, folder: Path, name: str) -> Path:
        path = self.weights.boundary.resolve(folder, name, "the file", "copy the model with its links followed (cp -L)")
        self.files.append(path)
        return path

    def _optional(self, folder: Path, name: str) -> bytes:
        """A file that the graph can do without. Repositories often keep these in Git LFS along with the weights."""
        if not (folder / name).is_file():
            return b""
        path = self._part(folder, name)
        return b"" if files.head(path).startswith(LFS_POINTER) else files.contents(path, name)

    def _description(self, folder: Path, prefix: str, archive: Archive | None) -> Description:
        """coremldata.bin is what Core ML itself reads, and metadata.json is a summary of it."""
        described, data = archive.described if archive else None, self._optional(folder, "metadata.json")
        if not data.strip() or (described and (described.labels or not described.main.label)):
            return described or Description()
        summary = description.from_json(data, f"{prefix}metadata.json")
        if described is None:
            return summary
        described.labels = summary.labels
        return described


def _pipeline(stages: list[pipeline.Stage], described: Description, where: str) -> Program:
    function, described.metadata = pipeline.join(stages, described, where)
    return _program({function.name: function}, described, where)


def _program(functions: dict[str, Function], described: Description, where: str) -> Program:
    default = next((name for name in (described.default_function, "main") if name in functions), next(iter(functions)))
    try:
        for name, function in functions.items():
            signature = described.functions.get(name) or (described.main if name == default else Signature())
            if signature.label and signature.label not in function.output_names and described.labels:
                classifier.restore_classify(function, described, signature)
            features.describe(function, signature)
            function.classifier = classifier.find_classifier(function)
    except Error as error:
        error.where = error.where or where
        raise
    return Program("model", functions, default, described.metadata)
