"""Which files a command writes, and that none of them is something it reads."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ..errors import UsageError
from ..options.types import PathLike
from ..read.containers import files
from ..runtime.arrays import is_npz
from ..sniff import is_onnx

_MOST_STEM_BYTES = 100  # a name has up to 255, for a model's stem, a function's, and the suffixes of its data
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


def is_folder(output: PathLike, *, for_several: bool) -> bool:
    """A name with no extension counts as a folder when there is more than one model to write."""
    path = Path(output)
    return path.is_dir() or os.fspath(output).endswith(("/", os.sep)) or (for_several and not path.suffix)


def file_stem(name: str) -> str:
    """A name from a model, made safe as a file name on every system."""
    safe = re.sub(r'[<>:"/\\|?*]', "_", plain_name(name))
    stem = safe.encode()[:_MOST_STEM_BYTES].decode(errors="ignore").strip(". ") or "model"
    return f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem


def plain_name(name: str) -> str:
    """A file's name as a model or an .npz file can hold it: without control characters, or bytes that are not UTF-8."""
    return re.sub("[\x00-\x1f\x7f\ud800-\udfff]", "_", name)


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """With a number added to each that is a repeat, or is taken. Names are compared as macOS compares them."""
    used, result = set(map(_folded, taken)), []
    for name in names:
        unique, number = name, 1
        while _folded(unique) in used:
            number += 1
            unique = f"{name}_{number}"
        used.add(_folded(unique))
        result.append(unique)
    return result


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.casefold())


def refuse_overwriting(targets: Iterable[Path], inputs: list[Path]) -> None:
    identities = {_identity(path) for path in inputs if os.path.exists(path)}
    for target in targets:
        if os.path.exists(target) and _identity(target) in identities:
            raise UsageError(f"writing {target} would overwrite an input", hint="choose another output name")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def refuse_replacing_with_model(path: Path) -> None:
    """Only an earlier model is replaced, though it may be damaged. Any other file could be a second source."""
    head = _head(path)
    if not head or is_onnx(path):
        return
    if path.suffix.lower() != ".onnx" or files.is_program_text(head) or files.is_zip(head) or _is_core_ml(head):
        raise _would_overwrite(path, "an ONNX model")


def refuse_replacing_with_arrays(path: Path) -> None:
    if _head(path) and path.suffix.lower() != ".npz" and not is_npz(path):
        raise _would_overwrite(path, "an .npz file")


def refuse_replacing_with_program(path: Path) -> None:
    head = _head(path)
    if head and not files.is_program_text(head):
        raise _would_overwrite(path, "MIL text")


def _head(path: Path) -> bytes:
    with files.reporting_os_errors(path):
        return files.head(path)


def _is_core_ml(head: bytes) -> bool:
    """Of a file in which no graph was found. One of our models that is cut short still starts with our name."""
    return files.is_protobuf(head) and b"mil2onnx" not in head[:16]


def _would_overwrite(path: Path, kind: str) -> UsageError:
    problem = f"writing {path} would overwrite a file that is not {kind}"
    return UsageError(problem, hint="choose another output name, or delete that file first")


def total_bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())
