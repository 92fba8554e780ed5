"""Works out which models and functions of a source go into which files, and has them written."""

import time
from collections.abc import Set
from dataclasses import dataclass, replace
from pathlib import Path

from .. import compiler, read
from ..errors import Error, UsageError
from ..genai import MODEL
from ..mil.ir import Program
from ..report.conversion import Report
from . import outputs
from .arguments import PathLike, Shapes, checked_path
from .sources import Loader
from .writing import Plan, Writer


@dataclass(frozen=True)
class Job:
    """One call of `convert`."""

    loader: Loader
    writer: Writer
    function: str | None
    shapes: Shapes | None

    def run(self, path: Path, output: PathLike) -> Report:
        started = time.perf_counter()
        sources, target = read.find_sources(path), checked_path(output)
        if self.writer.options.format == "genai":
            program = self.loader.load(path, read.only_source(sources, path))
            (report,) = self.writer.write(self._file_plan(path, program, target / MODEL), started)
            return report
        if len(sources) > 1 and outputs.is_folder(output, for_several=True):
            return self._convert_each(path, sources, target)
        program = self.loader.load(path, read.only_source(sources, path))
        if outputs.is_folder(output, for_several=len(program.functions) > 1 and self.function is None):
            plan = self._folder_plan(path, program, target, outputs.file_stem(program.name))
            return self._folder_report(path, target, self.writer.write(plan, started))
        (report,) = self.writer.write(replace(self._file_plan(path, program, target), is_named=True), started)
        return report

    def _convert_each(self, path: Path, sources: list[read.Source], folder: Path) -> Report:
        """One model that is refused does not stop the others."""
        reports: list[Report] = []
        refusals: list[str] = []
        stems = outputs.distinct(outputs.file_stem(source.name) for source in sources)
        for source, stem in zip(sources, stems, strict=True):
            try:
                taken = {*stems, *(Path(report.model).stem for report in reports)} - {stem}
                reports += self._convert_one_of_several(source, folder, stem, taken)
            except Error as error:
                refusals.append(f"{source.path}: {error}")
        if refusals:
            lines = [f"{len(refusals)} of {len(sources)} models could not be converted:", *refusals]
            lines += [f"{report.model} failed verification" for report in reports if report.verified is False]
            lines += [f"wrote {report.model}" for report in reports if report.files]
            raise UsageError("\n".join(lines))
        return self._folder_report(path, folder, reports)

    def _convert_one_of_several(self, source: read.Source, folder: Path, stem: str, taken: Set[str]) -> list[Report]:
        started = time.perf_counter()
        program = self.loader.load(source.path, source)
        plan = self._folder_plan(source.path, program, folder, stem, f"{stem}.", taken)
        return self.writer.write(replace(plan, has_company=True), started)

    def _file_plan(self, source: Path, program: Program, model: Path) -> Plan:
        function = compiler.select(program, self.function, self.shapes, self.writer.options)
        return Plan(source, program, model.parent, {model.name: function}, f"{outputs.plain_name(model.name)}.data")

    def _folder_plan(
        self, source: Path, program: Program, folder: Path, stem: str, prefix: str = "", taken: Set[str] = frozenset()
    ) -> Plan:
        """A program's only function is named `stem`. Each of several has its own name, after `prefix`.

        `taken` has the stems of other programs' models.
        """
        names = [self.function] if self.function else list(program.functions)
        if len(program.functions) == 1:
            model_stems = [stem]
        else:
            model_stems = outputs.distinct((prefix + outputs.file_stem(name) for name in names), taken)
        functions = {
            f"{model_stem}.onnx": compiler.select(program, name, self.shapes, self.writer.options)
            for model_stem, name in zip(model_stems, names, strict=True)
        }
        data_stem = stem if len(functions) > 1 else model_stems[0]
        return Plan(source, program, folder, functions, f"{data_stem}.onnx.data", has_company=len(functions) > 1)

    def _folder_report(self, source: Path, folder: Path, reports: list[Report]) -> Report:
        return Report(
            source=str(source),
            model=str(folder),
            options=self.writer.options,
            random_weights=any(report.random_weights for report in reports),
            tolerance=self.writer.tolerance,
            seconds=sum(report.seconds for report in reports),
            models=reports,
        )
