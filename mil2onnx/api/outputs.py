"""Which files a command writes, and that none of them is something it reads."""

import contextlib
import filecmp
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import Error, UsageError
from ..options import Options
from ..read.containers import files
from ..runtime.arrays import is_npz
from ..runtime.record import open_model
from ..runtime.sniff import is_onnx
from .arguments import PathLike


def is_folder(output: PathLike, *, for_several: bool) -> bool:
    """A name with no extension counts as a folder when there is more than one model to write."""
    path = Path(output)
    return path.is_dir() or os.fspath(output).endswith(("/", os.sep)) or (for_several and not path.suffix)


def file_stem(name: str) -> str:
    """A name from a model, made safe as a file name on every system."""
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "model"


def distinct(names: Iterable[str]) -> list[str]:
    """With a number added to each repeat. Case does not count, as on macOS and Windows."""
    by_folded: dict[str, str] = {}
    for name in names:
        unique, number = name, 1
        while unique.casefold() in by_folded:
            number += 1
            unique = f"{name}_{number}"
        by_folded[unique.casefold()] = unique
    return list(by_folded.values())


def is_one_of(path: Path, others: Iterable[Path]) -> bool:
    return os.path.exists(path) and any(os.path.exists(other) and path.samefile(other) for other in others)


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


def refuse_replacing_side_files(model: Path, new_files: Iterable[Path]) -> None:
    """Files beside a model are replaced only by their equals, or along with an earlier model of ours for genai."""
    with contextlib.suppress(Error):
        if open_model(model)[1].options.format == "genai":
            return
    for new in new_files:
        old = model.parent / new.name
        if old.exists() and not filecmp.cmp(old, new, shallow=False):
            raise _would_overwrite(old, "from an earlier conversion")


def refuse_test_data(test_data: PathLike | None, options: Options) -> None:
    if test_data is not None and options.format == "genai":
        raise UsageError("there is no test data for a model in genai's format", hint="leave out `test_data`")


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
