"""Reads the files of a Hugging Face checkpoint as strictly as onnxruntime-genai does."""

import json
import os
from pathlib import Path
from typing import Any, NoReturn

from ..errors import UsageError
from ..read.containers.boundary import Boundary
from ..read.containers.files import reporting_os_errors
from ..read.containers.model_files import ModelFiles

HINT = "give the folder of the checkpoint that the model was exported from"


class Checkpoint:
    """Its files go into the output, so a link may not lead out of it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._files = folder, ModelFiles(Boundary(folder))

    def has(self, name: str) -> bool:
        return os.path.lexists(self.folder / name)

    def contents(self, name: str) -> bytes:
        if not self.has(name):
            raise UsageError(f"there is no {name} in {self.folder}", hint=HINT)
        with reporting_os_errors(self.folder):
            return self._files.required(self.folder, name, str(self.folder / name))

    def text(self, name: str) -> str:
        try:
            return self.contents(name).decode("utf-8-sig")
        except UnicodeError as error:
            raise self._unreadable(name, "it is not UTF-8") from error

    def settings(self, name: str) -> dict[str, Any]:
        """A file of JSON, without the keys that are null. Empty if there is no such file."""
        content = self.json(name, is_strict=False) if self.has(name) else {}
        return {key: value for key, value in content.items() if value is not None}

    def json(self, name: str, *, is_strict: bool = True) -> dict[str, Any]:
        """Python writes NaN and Infinity, which a file that genai reads may not have."""
        try:
            content = json.loads(self.text(name), parse_constant=_refuse_constant if is_strict else None)
        except (ValueError, RecursionError) as error:
            raise self._unreadable(name, str(error)) from error
        if not isinstance(content, dict):
            raise self._unreadable(name, "it holds no JSON object")
        return content

    def misfit(self, name: str, key: str, value: object, wanted: str) -> UsageError:
        problem = f"{key} is {json.dumps(value)[:80]}, and onnxruntime-genai needs {wanted}"
        return UsageError(problem, where=str(self.folder / name), hint="correct it there, or download the file again")

    def _unreadable(self, name: str, reason: str) -> UsageError:
        return UsageError(f"cannot read {self.folder / name}: {reason}", hint="copy or download it again")


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")
