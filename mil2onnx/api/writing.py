"""Builds models in a hidden folder, verifies them there, and puts them in place only if they pass."""

import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .. import compiler
from ..genai import TOKENIZER_FILES
from ..mil.ir import Function, Program
from ..options import Request
from ..report.conversion import Report
from ..report.destination import DestinationReport
from ..report.footprint import notes
from ..runtime.unchanged import unchanged_files
from ..write.folder import OutputFolder
from ..write.staging import Staged, staged
from . import outputs
from .arguments import checked_path
from .checking import Conversion, check, files_read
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

    def extras(self, request: Request, name: str) -> Extras:
        extras = Extras.of(request)
        return extras.of_model(Path(name).stem) if self.has_company else extras


def write(request: Request, plan: Plan, started: float) -> list[Report]:
    """A report for each file. The first one's time counts from `started`."""
    folder, models = plan.folder, list(plan.functions)
    inputs = plan.program.files + files_read(request)
    outputs.refuse_overwriting((folder / name for name in models), inputs)
    for name in models:
        outputs.refuse_replacing_with_model(folder / name)
        plan.extras(request, name).check(inputs)
    say_waiting = functools.partial(request.announce, "waiting for another conversion to the same name")
    with staged(folder, plan.data_name, say_waiting) as stage:
        target = plan.target()
        written = _write_files(request, plan, stage.folder, stage.free_data_name(target, models))
        obsolete = (
            [name for name in TOKENIZER_FILES if name not in written.side_files]
            if request.options.format == "genai"
            else []
        )
        files = Staged(models, written.data, written.side_files, obsolete)
        stage.check(target, files)
        reports = []
        for name in models:
            report = _verified_report(request, plan, name, stage.folder, written)
            finished = time.perf_counter()
            reports.append(replace(report, seconds=finished - started))
            started = finished
        if any(report.verified is False for report in reports):
            return reports
        request.announce("putting the files in place")
        stage.commit(plan.target(), files)  # anew, as verification can take minutes

    for name, report in zip(models, reports, strict=True):
        plan.extras(request, name).write_test_data(report)
    other_files = [str(folder / name) for name in (*written.data, *written.side_files)]
    return [replace(report, files=[report.model, *other_files]) for report in reports]


def _write_files(request: Request, plan: Plan, folder: Path, data_name: str) -> compiler.Written:
    if request.options.format != "genai" or request.tokenizer is None:
        return compiler.write_models(request, plan.program, plan.functions, folder, data_name)
    from ..genai.writing import write_folder

    (function,) = plan.functions.values()
    return write_folder(request, plan.program, function, checked_path(request.tokenizer), folder, data_name)


def _verified_report(request: Request, plan: Plan, name: str, stage_folder: Path, written: compiler.Written) -> Report:
    conversion = Conversion(plan.source, plan.program, plan.functions[name], request.options)
    verdict = None
    if request.verify:
        verdict = check(request, conversion, stage_folder / name, plan.extras(request, name).reproducer)
    report = conversion.report(plan.folder / name)
    return replace(
        report,
        signature=written.records[name].signature,
        nodes=written.nodes[name],
        model_bytes=outputs.total_bytes(stage_folder / file for file in (name, *written.data)),
        memory=written.footprints[name].memory,
        notes=report.notes + notes(written.footprints[name], request.options) + _data_notes(plan, written),
        destination=DestinationReport.of(request, written.footprints[name].left_to_cpu),
        verdict=verdict,
        tolerance=request.tolerance,
    )


def _data_notes(plan: Plan, written: compiler.Written) -> list[str]:
    if not written.data or written.data[0] == plan.data_name:
        return []
    why = "another model needs the file of the usual name, or it is not known to be an unchanged output"
    return [f"the data is in {written.data[0]}: {why}"]
