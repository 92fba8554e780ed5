"""Builds models in a hidden folder, verifies them there, and puts them in place only if they pass."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .. import compiler
from ..compiler import Progress, Storage
from ..mil.ir import Function, Program
from ..options import Options
from ..report.conversion import Report
from ..report.footprint import notes
from ..write.staging import staged
from . import outputs
from .checking import Check, Conversion


@dataclass(frozen=True)
class Plan:
    """The files to make from one program. They share a data file, so they are put in place together, or not at all."""

    source: Path
    program: Program
    folder: Path
    functions: Mapping[str, Function]  # by file name
    data_name: str


@dataclass(frozen=True)
class Writer:
    options: Options
    storage: Storage
    check: Check | None
    test_data: Path | None
    progress: Progress
    tolerance: float | None = None
    tokenizer: Path | None = None  # given for genai's format

    def write(self, plan: Plan, started: float) -> list[Report]:
        """A report for each file. The first one's time counts from `started`."""
        folder, model_names = plan.folder, list(plan.functions)
        inputs = plan.program.files + (self.check.files if self.check else [])
        outputs.refuse_overwriting((folder / name for name in model_names), inputs)
        for name in model_names:
            outputs.refuse_replacing_with_model(folder / name)
        self._check_test_data_folders(model_names)
        with staged(folder, plan.data_name, self._say_waiting) as stage:
            written = self._write_files(plan, stage.folder, stage.free_data_name(model_names))
            companions = [*written.data, *written.side_files]
            outputs.refuse_overwriting((folder / name for name in companions), inputs)
            if written.side_files:
                new_files = [stage.folder / name for name in written.side_files]
                outputs.refuse_replacing_side_files(folder / model_names[0], new_files)
            reports = []
            for name in model_names:
                report = self._verified_report(plan, name, stage.folder, written)
                finished = time.perf_counter()
                reports.append(replace(report, seconds=finished - started))
                started = finished
            if any(report.verified is False for report in reports):
                return reports
            self.progress("putting the files in place")
            stage.commit(model_names, companions, keep=lambda path: outputs.is_one_of(path, inputs))

        other_files = [str(folder / name) for name in companions]
        self._write_test_data(reports)
        return [replace(report, files=[report.model, *other_files]) for report in reports]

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
            verdict = self.check.run(conversion, stage_folder / name)
        return replace(
            conversion.report(model),
            signature=written.records[name].signature,
            nodes=written.nodes[name],
            model_bytes=outputs.total_bytes(stage_folder / file for file in (name, *written.data)),
            memory=written.footprints[name].memory,
            notes=notes(written.footprints[name], self.options),
            verdict=verdict,
            tolerance=self.tolerance,
        )

    def _check_test_data_folders(self, model_names: list[str]) -> None:
        if self.test_data is None:
            return
        from ..report.datasets import check_test_data_folder

        for folder in _test_data_folders(self.test_data, model_names):
            check_test_data_folder(folder)

    def _write_test_data(self, reports: list[Report]) -> None:
        if self.test_data is None:
            return
        from ..report.datasets import write_test_data

        folders = _test_data_folders(self.test_data, [report.model for report in reports])
        for report, folder in zip(reports, folders, strict=True):
            if report.verdict:
                write_test_data(report.verdict, Path(report.model), folder)


def _test_data_folders(top: Path, models: list[str]) -> list[Path]:
    """Each of several functions gets a folder of its own."""
    return [top] if len(models) == 1 else [top / Path(model).stem for model in models]
