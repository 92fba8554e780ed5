"""Every kind of source, read into one `Program`."""

from pathlib import Path

from ..mil.program import Program
from .assemble import assemble
from .blobs import WeightFiles
from .paths import Boundary


def parse(text: str, name: str = "model.mil", folder: Path | None = None) -> Program:
    from .text import read_text

    folder = Path(folder or ".")
    functions = assemble(read_text(text, name), f"{name}:", folder, WeightFiles(Boundary(folder)))
    return Program(Path(name).stem, functions, next(iter(functions)))


def load(
    path: Path | str, *, weights_file: Path | None = None, random_weights: bool = False, check_weights: bool = True
) -> Program:
    path = Path(path)
    path = path / "model.mil" if path.is_dir() else path
    return parse(path.read_text(), path.name, path.parent)


def find_models(path: Path | str) -> list[Path]:
    return [Path(path)]
