"""Works out which models and functions of a source go into which files, and has them written."""

import time
from dataclasses import dataclass
from pathlib import Path

from .. import compiler, read
from ..errors import Error, UsageError
from ..genai import MODEL
from ..mil.ir import Program
from ..report.conversion import Report
from . import outputs
from .arguments import PathLike, Shapes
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
        sources = read.find_sources(path)
        if self.writer.options.format == "genai":
            program = self.loader.load(path, read.only_source(sources, path))
            (report,) = self.writer.write(self._file_plan(path, program, Path(output) / MODEL), started)
            return report
        if len(sources) > 1 and outputs.is_folder(output, for_several=True):
            return self._convert_each(path, sources, Path(output))
        program = self.loader.load(path, read.only_source(sources, path))
        if outputs.is_folder(output, for_several=len(program.functions) > 1 and self.function is None):
            plan = self._folder_plan(path, program, Path(output), outputs.file_stem(program.name), prefix="")
            return self._folder_report(path, Path(output), self.writer.write(plan, started))
        (report,) = self.writer.write(self._file_plan(path, program, Path(output)), started)
        return report

    def _convert_each(self, path: Path, sources: list[read.Source], folder: Path) -> Report:
        """One model that is refused does not stop the others."""
        reports: list[Report] = []
        refusals: list[str] = []
        stems = outputs.distinct(outputs.file_stem(source.name) for source in sources)
        for source, stem in zip(sources, stems, strict=True):
            try:
                reports += self._convert_one_of_several(source, folder, stem)
            except Error as error:
                refusals.append(f"{source.path}: {error}")
        if refusals:
            lines = [f"{len(refusals)} of {len(sources)} models could not be converted:", *refusals]
            lines += [f"{report.model} failed verification" for report in reports if report.verified is False]
            lines += [f"wrote {report.model}" for report in reports if report.files]
            raise UsageError("\n".join(lines))
        return self._folder_report(path, folder, reports)

    def _convert_one_of_several(self, source: read.Source, folder: Path, stem: str) -> list[Report]:
        started = time.perf_counter()
        program = self.loader.load(source.path, source)
        plan = self._folder_plan(source.path, program, folder, stem, prefix=f"{stem}.")
        return self.writer.write(plan, started)

    def _file_plan(self, source: Path, program: Program, model: Path) -> Plan:
        function = compiler.select(program, self.function, self.shapes, self.writer.options)
        return Plan(source, program, model.parent, {model.name: function}, f"{model.name}.data")

    def _folder_plan(self, source: Path, program: Program, folder: Path, stem: str, prefix: str) -> Plan:
        """A program's only function is named `stem`. Each of several has its own name, after `prefix`."""
        names = [self.function] if self.function else list(program.functions)
        if len(program.functions) == 1:
            model_stems = [stem]
        else:
            model_stems = outputs.distinct(prefix + outputs.file_stem(name) for name in names)
        functions = {
            f"{model_stem}.onnx": compiler.select(program, name, self.shapes, self.writer.options)
            for model_stem, name in zip(model_stems, names, strict=True)
        }
        data_stem = stem if len(functions) > 1 else model_stems[0]
        return Plan(source, program, folder, functions, f"{data_stem}.onnx.data")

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
