"""Reads a model that is one file, of MIL text or a protobuf, and a .mlpackage, which wraps such a file."""

from pathlib import Path

from ..errors import Error, InvalidModelError
from ..mil.ir import Program
from . import formats, messages
from .containers import files, folders
from .containers.model_files import ModelFiles
from .containers.weight_files import WeightFiles
from .context import Context
from .metadata.description import ModelDescription
from .metadata.xcode import apply_feature_edits, apply_metadata_edits
from .program import program_from_text


def read_file(path: Path, model_files: ModelFiles, weights: WeightFiles) -> Program:
    model_files.paths.append(path)
    head = files.head(path)
    if files.is_binary(head) and not files.is_protobuf(head):
        raise InvalidModelError("this is not a Core ML model", where=str(path), hint=files.SOURCES)
    data = files.contents(path, path.name)
    context = Context(path.name, path.parent, weights)
    if not files.is_protobuf(data):
        return program_from_text(files.decode_text(data), ModelDescription(), context)
    try:
        program = formats.read_model(messages.decode("Model", data), context)
    except Error as error:
        error.where = error.where or path.name
        if path.suffix == ".onnx":
            error.hint = "an ONNX model is what this converter writes; give the Core ML model as the source"
        raise
    assert isinstance(program, Program)  # anything else is refused outside a pipeline
    return program


def read_package(package: Path, model_files: ModelFiles, weights: WeightFiles) -> Program:
    model_files.paths.append(package / "Manifest.json")
    protobuf = folders.package_protobuf(package)
    program = read_file(protobuf, model_files, weights)
    apply_metadata_edits(program, model_files.optional(protobuf.parent, "Metadata.json"))
    apply_feature_edits(program, model_files.optional(protobuf.parent, "FeatureDescriptions.json"))
    return program
