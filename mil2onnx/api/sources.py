"""Opens the source that a caller names."""

from dataclasses import dataclass
from pathlib import Path

from .. import read
from ..compiler import Progress, silent
from ..errors import UsageError
from ..mil.ir import Program
from ..random_weights import fill_missing_weights
from ..sniff import is_onnx
from .arguments import PathLike, checked_path, optional_path


@dataclass(frozen=True)
class Loader:
    """Reads sources, with the weights that the caller asks for."""

    weights_file: PathLike | None
    random_weights: bool
    progress: Progress = silent

    def load(self, path: Path, source: read.Source) -> Program:
        """`path` is what the caller knows the source by."""
        self.progress(f"reading {path.name}")
        weights_file = optional_path(self.weights_file or None)
        program = read.load(source, weights_file=weights_file, allow_missing_weights=self.random_weights)
        fill_missing_weights(program)
        return program

    def load_only(self, path: Path) -> Program:
        """The one model that a path must hold."""
        return self.load(path, read.only_source(read.find_sources(path), path))


def source_path(source: PathLike) -> Path:
    if is_onnx(checked_path(source)):
        raise UsageError(f"{source} is already an ONNX model", hint="give the Core ML model first, then the ONNX file")
    return checked_path(source)


def already_converted(path: Path) -> UsageError:
    return UsageError(f"{path} is already converted, so conversion options cannot apply", hint="give the source")
