"""Opens the source that a caller names."""

from pathlib import Path

from .. import read
from ..errors import UsageError
from ..mil.ir import Program
from ..options import Request
from ..options.types import PathLike
from ..random_weights import fill_missing_weights
from ..sniff import is_onnx
from .arguments import checked_path, optional_path


def load_program(request: Request, path: Path, source: read.Source | None = None) -> Program:
    """With the weights that are asked for. `path` is the caller's name for `source`, or holds one model."""
    source = source or read.only_source(read.find_sources(path), path)
    request.announce(f"reading {path.name}")
    weights_file = optional_path(request.weights_file or None)
    program = read.load(source, weights_file=weights_file, allow_missing_weights=request.random_weights)
    fill_missing_weights(program)
    return program


def source_path(source: PathLike) -> Path:
    if is_onnx(checked_path(source)):
        raise UsageError(f"{source} is already an ONNX model", hint="give the Core ML model first, then the ONNX file")
    return checked_path(source)
