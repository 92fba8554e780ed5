"""Saves the op at which a conversion is wrong. That holds the user's weights and inputs, so it must be asked for."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError
from ..mil.printer import to_text
from ..report.verdict import Verdict
from ..runtime.arrays import write_arrays
from ..write.folder import OutputFolder
from . import outputs

if TYPE_CHECKING:
    from ..verification.result import Reproducer

_OFFER = "To save the op for a report, with its weights and inputs, give `reproducer` a file name."


@dataclass(frozen=True)
class ReproducerFiles:
    program: Path
    is_named: bool = True  # by the user

    @property
    def inputs(self) -> Path:
        return self.program.with_suffix(".npz")

    def of_model(self, stem: str) -> ReproducerFiles:
        """For one of several models."""
        name = f"{self.program.stem}.{stem}{self.program.suffix or '.mil'}"
        return ReproducerFiles(self.program.parent / name, is_named=False)

    def check(self, read: list[Path]) -> None:
        """Before any work is done. `read` are the files that the command reads."""
        if self.program.is_dir() or self.program.suffix.lower() == ".npz":
            raise UsageError(f"{self.program} cannot be the reproducer", hint="give a file name that ends in .mil")
        outputs.refuse_overwriting([self.program, self.inputs], read)
        outputs.refuse_replacing_with_program(self.program)
        self._folder().check([self.program.name, self.inputs.name])

    def write(self, reproducer: Reproducer) -> None:
        text = to_text(reproducer.function)
        with contextlib.closing(self._folder()) as folder:
            folder.write(self.inputs.name, functools.partial(write_arrays, arrays=reproducer.inputs))
            folder.write(self.program.name, lambda partial: partial.write_text(text, "utf-8"))

    def _folder(self) -> OutputFolder:
        return OutputFolder(self.program.parent, named=[self.program.name] if self.is_named else [])


def with_reproducer(verdict: Verdict, reproducer: Reproducer, files: ReproducerFiles | None) -> Verdict:
    """Saves it, and the verdict says where. With no `files`, the verdict says how to ask for that."""
    if files is None:
        return replace(verdict, summary=f"{verdict.summary} {_OFFER}")
    assert verdict.fault is not None
    files.write(reproducer)
    note = f'{files.program} reproduces the fault, with `inputs="{files.inputs}"`'
    return replace(verdict, fault=replace(verdict.fault, reproducer=str(files.program)), notes=[*verdict.notes, note])
