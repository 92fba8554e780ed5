"""Works out which models and functions of a source go into which files, and has them written."""

import time
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from .. import compiler, read
from ..errors import Error, UsageError
from ..genai import MODEL
from ..lower.weights.qdq import fits_qdq
from ..mil.ir import Program
from ..options import Request
from ..options.types import PathLike
from ..report.conversion import Report
from ..report.several import outcomes_table
from . import outputs
from .arguments import checked_path
from .sources import load_program
from .writing import Plan, write


def convert_all(request: Request, path: Path, output: PathLike) -> Report:
    started = time.perf_counter()
    sources, target = read.find_sources(path), checked_path(output)
    is_genai = request.options.format == "genai"
    if len(sources) > 1 and not is_genai and outputs.is_folder(output, for_several=True):
        return _convert_each(request, path, sources, target)
    program = load_program(request, path, read.only_source(sources, path))
    request = _suited(request, program)
    if is_genai:
        plan = _file_plan(request, path, program, target / MODEL)
    elif outputs.is_folder(output, for_several=len(program.functions) > 1 and request.function is None):
        plan = _folder_plan(request, path, program, target, outputs.file_stem(program.name))
        return _folder_report(request, path, target, write(request, plan, started))
    else:
        plan = replace(_file_plan(request, path, program, target), is_named=True)
    (report,) = write(request, plan, started)
    return report


def _convert_each(request: Request, path: Path, sources: list[read.Source], folder: Path) -> Report:
    """One model that is refused does not stop the others."""
    reports: list[Report] = []
    refusals: dict[str, Error] = {}
    stems = outputs.distinct(outputs.file_stem(source.name) for source in sources)
    for source, stem in zip(sources, stems, strict=True):
        started = time.perf_counter()
        taken = {*stems, *(Path(report.model).stem for report in reports)} - {stem}
        try:
            program = load_program(request, source.path, source)
            suited = _suited(request, program)
            plan = _folder_plan(suited, source.path, program, folder, stem, f"{stem}.", taken)
            reports += write(suited, replace(plan, has_company=True), started)
        except Error as error:
            refusals[str(source.path)] = error
    if refusals:
        lines = [f"{len(refusals)} of {len(sources)} models could not be converted:"]
        lines += [f"{name}: {error}" for name, error in refusals.items()]
        outcomes = [report.outcome for report in reports]
        outcomes += [(name, f"refused: {error.message}") for name, error in refusals.items()]
        raise UsageError("\n".join([*lines, "", outcomes_table(str(path), outcomes)]))
    return _folder_report(request, path, folder, reports)


def _suited(request: Request, program: Program) -> Request:
    is_quantized = request.options.place.if_quantized and fits_qdq(program, request.options.opset)
    return request.for_quantized_source() if is_quantized else request


def _data_name(request: Request, model_name: str) -> str:
    return f"{model_name}{request.options.place.data_separator}data"


def _file_plan(request: Request, source: Path, program: Program, model: Path) -> Plan:
    function = compiler.select(program, request.function, request.shape, request.options)
    return Plan(
        source, program, model.parent, {model.name: function}, _data_name(request, outputs.plain_name(model.name))
    )


def _folder_plan(
    request: Request,
    source: Path,
    program: Program,
    folder: Path,
    stem: str,
    prefix: str = "",
    taken: Set[str] = frozenset(),
) -> Plan:
    """A program's only function is named `stem`. Each of several has its own name, after `prefix`.

    `taken` has the stems of other programs' models.
    """
    names = [request.function] if request.function else list(program.functions)
    if len(program.functions) == 1:
        model_stems = [stem]
    else:
        model_stems = outputs.distinct((prefix + outputs.file_stem(name) for name in names), taken)
    functions = {
        f"{model_stem}.onnx": compiler.select(program, name, request.shape, request.options)
        for model_stem, name in zip(model_stems, names, strict=True)
    }
    data_stem = stem if len(functions) > 1 else model_stems[0]
    return Plan(
        source, program, folder, functions, _data_name(request, f"{data_stem}.onnx"), has_company=len(functions) > 1
    )


def _folder_report(request: Request, source: Path, folder: Path, reports: list[Report]) -> Report:
    return Report(
        source=str(source),
        model=str(folder),
        options=request.options,
        random_weights=any(report.random_weights for report in reports),
        tolerance=request.tolerance,
        seconds=sum(report.seconds for report in reports),
        models=reports,
    )
