"""Reads a .mlmodelc folder. A pipeline's has a folder of the same form for each stage."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..errors import InvalidModelError, UnsupportedError
from ..mil import limits
from ..mil.ir import Program
from . import classical, formats
from .containers import files, folders
from .containers.model_files import ModelFiles
from .containers.weight_files import WeightFiles
from .context import Context
from .espresso import NET, read_espresso
from .kinds import PIPELINE_KINDS, Kind
from .metadata.coremldata import CoreMLData, read_coremldata
from .metadata.description import ModelDescription
from .metadata.metadata_json import read_metadata_json
from .pipeline import Stage, join_stages
from .program import program_from_text


def read_compiled(folder: Path, model_files: ModelFiles, weights: WeightFiles) -> Program:
    program = _Reader(folder, model_files).read(Context(str(folder), folder, weights))
    assert isinstance(program, Program)  # anything else is refused outside a pipeline
    return program


def _refuse_encrypted(context: Context) -> None:
    graphs = (files.head(context.folder / name) for name in ("model.mil", NET))
    if os.path.isdir(context.folder / "encryptionInfo") or any(map(files.is_noise, graphs)):
        problem = "the model is encrypted: only its own app can read it"
        raise UnsupportedError(problem, where=context.where, hint="ask its makers for the model before encryption")


def _network_description(coremldata: CoreMLData, context: Context) -> ModelDescription:
    """metadata.json cannot stand in for it, since the layers do not say what types go in and out."""
    description = coremldata.description
    if description is None or (coremldata.kind is Kind.neuralNetworkClassifier and not description.labels):
        problem = "it is missing or damaged, and it has the network's inputs, outputs and labels"
        raise InvalidModelError(problem, where=f"{context.where}/coremldata.bin", hint=files.COPY_AGAIN)
    return description


class _Reader:
    def __init__(self, top: Path, model_files: ModelFiles) -> None:
        self._top, self._files = top, model_files
        self._stage_count = 0

    def read(self, context: Context) -> Stage:
        folder = context.folder
        _refuse_encrypted(context)
        coremldata = read_coremldata(self._files.optional(folder, "coremldata.bin"))
        if os.path.lexists(folder / "model.mil"):
            return self._read_program(coremldata, context)
        if stage_folders := folders.stage_folders(folder):
            return self._read_pipeline(stage_folders, coremldata, context)
        if coremldata.kind is not None:
            if formats.reader_for(coremldata.kind, context) is None:
                raise formats.refusal(coremldata.kind, context)
            if coremldata.model is not None:
                return formats.read_model(coremldata.model, context)
            if coremldata.kind in classical.READERS:
                raise formats.refusal(coremldata.kind, context)
        files.refuse_lfs_pointer(files.head(folder / "coremldata.bin"), f"{context.where}/coremldata.bin")
        if os.path.lexists(folder / NET):
            return read_espresso(_network_description(coremldata, context), self._files, context)
        problem = "the compiled model is incomplete: it has no graph, no stages and no readable coremldata.bin"
        raise InvalidModelError(problem, where=context.where, hint=files.COPY_AGAIN)

    def _read_program(self, coremldata: CoreMLData, context: Context) -> Program:
        where = str(self._relative(context.folder / "model.mil"))
        text = files.decode_text(self._files.required(context.folder, "model.mil", where))
        return program_from_text(text, self._description(context.folder, coremldata), replace(context, where=where))

    def _read_pipeline(self, stage_folders: list[Path], coremldata: CoreMLData, context: Context) -> Program:
        self._stage_count += len(stage_folders)  # links could otherwise make a few folders into endless stages
        depth = len(self._relative(context.folder).parts)
        if depth >= limits.MAX_NESTING or self._stage_count > limits.MAX_STAGES:
            problem = f"pipelines nest deeper than {limits.MAX_NESTING}, or have over {limits.MAX_STAGES} stages"
            raise UnsupportedError(problem, where=str(self._files.boundary.root), hint=files.NEST_LESS)
        kind = coremldata.kind if coremldata.kind in PIPELINE_KINDS else Kind.pipeline
        stages = [
            self.read(Context(str(self._relative(folder)), folder, context.weights, stage_of=kind))
            for folder in stage_folders
        ]
        return join_stages(stages, self._description(context.folder, coremldata), context.where)

    def _description(self, folder: Path, coremldata: CoreMLData) -> ModelDescription:
        """coremldata.bin is what Core ML itself reads. metadata.json summarises it, and supplies what it lacks."""
        description = coremldata.description
        summary = self._files.optional(folder, "metadata.json")
        if not summary.strip():
            if description is None and coremldata.model is None and self._files.optional(folder, "coremldata.bin"):
                raise InvalidModelError(
                    "it cannot be understood, and no metadata.json gives the labels, colour order and defaults",
                    where=str(self._relative(folder / "coremldata.bin")),
                    hint=f"{files.COPY_AGAIN}, or remove this file to convert the graph without those",
                )
            return description or ModelDescription()
        where = str(self._relative(folder / "metadata.json"))
        if description is None:
            return read_metadata_json(summary, where)
        if description.main.label_output and not description.labels:
            description.labels = read_metadata_json(summary, where).labels
        return description

    def _relative(self, path: Path) -> PurePosixPath:
        return PurePosixPath(*path.relative_to(self._top).parts)
