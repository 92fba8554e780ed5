"""Builds models in a hidden folder, verifies them there, and puts them in place only if they pass."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .. import compiler
from ..compiler import Progress, Storage
from ..genai import TOKENIZER_FILES
from ..mil.ir import Function, Program
from ..options import Options
from ..report.conversion import Report
from ..report.footprint import notes
from ..runtime.unchanged import unchanged_files
from ..write.folder import OutputFolder
from ..write.staging import Staged, staged
from . import outputs
from .checking import Check, Conversion
from .extras import Extras


@dataclass(frozen=True)
class Plan:
    """The files to make from one program. They share a data file, so they are put in place together, or not at all."""

    source: Path
    program: Program
    folder: Path
    functions: Mapping[str, Function]  # by file name
    data_name: str
    is_named: bool = False  # whether the user gave the model's name
    has_company: bool = False  # whether the command writes several models

    def target(self) -> OutputFolder:
        """As it is at this moment."""
        named = self.functions if self.is_named else ()
        return OutputFolder(self.folder, named=named, proven=unchanged_files(self.folder, self.functions))


@dataclass(frozen=True)
class Writer:
    options: Options
    storage: Storage
    check: Check | None
    extras: Extras
    progress: Progress
    tolerance: float | None = None
    tokenizer: Path | None = None  # given for genai's format

    def write(self, plan: Plan, started: float) -> list[Report]:
        """A report for each file. The first one's time counts from `started`."""
        folder, models = plan.folder, list(plan.functions)
        inputs = plan.program.files + (self.check.files if self.check else [])
        outputs.refuse_overwriting((folder / name for name in models), inputs)
        for name in models:
            outputs.refuse_replacing_with_model(folder / name)
            self._extras(plan, name).check(inputs)
        with staged(folder, plan.data_name, self._say_waiting) as stage:
            target = plan.target()
            written = self._write_files(plan, stage.folder, stage.free_data_name(target, models))
            files = Staged(models, written.data, written.side_files, self._obsolete(written))
            stage.check(target, files)
            reports = []
            for name in models:
                report = self._verified_report(plan, name, stage.folder, written)
                finished = time.perf_counter()
                reports.append(replace(report, seconds=finished - started))
                started = finished
            if any(report.verified is False for report in reports):
                return reports
            self.progress("putting the files in place")
            stage.commit(plan.target(), files)  # anew, as verification can take minutes

        for name, report in zip(models, reports, strict=True):
            self._extras(plan, name).write_test_data(report)
        other_files = [str(folder / name) for name in (*written.data, *written.side_files)]
        return [replace(report, files=[report.model, *other_files]) for report in reports]

    def _extras(self, plan: Plan, name: str) -> Extras:
        return self.extras.of_model(Path(name).stem) if plan.has_company else self.extras

    def _obsolete(self, written: compiler.Written) -> list[str]:
        return [name for name in TOKENIZER_FILES if name not in written.side_files] if self.tokenizer else []

    def _write_files(self, plan: Plan, folder: Path, data_name: str) -> compiler.Written:
        settings = (self.options, folder, data_name, self.storage, self.progress, self.tolerance)
        if self.tokenizer is None:
            return compiler.write_models(plan.program, plan.functions, *settings)
        from ..genai.writing import write_folder

        (function,) = plan.functions.values()
        return write_folder(plan.program, function, self.tokenizer, *settings)

    def _say_waiting(self) -> None:
        self.progress("waiting for another conversion to the same name")

    def _verified_report(self, plan: Plan, name: str, stage_folder: Path, written: compiler.Written) -> Report:
        conversion = Conversion(plan.source, plan.program, plan.functions[name], self.options)
        model, verdict = plan.folder / name, None
        if self.check:
            verdict = self.check.run(conversion, stage_folder / name, self._extras(plan, name).reproducer)
        return replace(
            conversion.report(model),
            signature=written.records[name].signature,
            nodes=written.nodes[name],
            model_bytes=outputs.total_bytes(stage_folder / file for file in (name, *written.data)),
            memory=written.footprints[name].memory,
            notes=notes(written.footprints[name], self.options) + _data_notes(plan, written),
            verdict=verdict,
            tolerance=self.tolerance,
        )


def _data_notes(plan: Plan, written: compiler.Written) -> list[str]:
    if not written.data or written.data[0] == plan.data_name:
        return []
    why = "another model needs the file of the usual name, or it is not known to be an unchanged output"
    return [f"the data is in {written.data[0]}: {why}"]
