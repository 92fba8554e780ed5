"""`convert` and `verify`."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import compiler, read
from ..compiler import Progress, Storage, silent
from ..errors import Error, UsageError, VerificationError
from ..mil.cost import compression
from ..mil.ir import Function, Program
from ..mil.signature import Signature
from ..options import IO, Options, Precision, Target, Weights
from ..random_weights import fill_missing_weights
from ..runtime import providers
from ..runtime.record import data_files, is_onnx, open_model
from ..write.staging import staged
from . import outputs
from .checking import Arrays, Check, PathLike
from .report import Report

Shapes = Mapping[str, Sequence[int]] | None


@dataclass(frozen=True)
class _Job:
    options: Options
    storage: Storage
    check: Check | None
    function: str | None
    shape: Shapes
    weights_file: PathLike | None
    random_weights: bool
    test_data: Path | None
    progress: Progress

    def load(self, source: read.Source) -> Program:
        self.progress(f"reading {source.path.name}")
        program = read.load(source, weights_file=self.weights_file, allow_missing_weights=self.random_weights)
        fill_missing_weights(program)
        return program


def convert(
    source: PathLike,
    output: PathLike,
    *,
    weights: Weights = "compact",
    precision: Precision = "fp32",
    io: IO = "source",
    target: Target = "portable",
    optimize: bool = True,
    verify: bool = True,
    inputs: Arrays = None,
    expected: Arrays = None,
    seed: int = 0,
    provider: str = "cpu",
    provider_options: Mapping[str, str] | None = None,
    function: str | None = None,
    shape: Shapes = None,
    weights_file: PathLike | None = None,
    random_weights: bool = False,
    single_file: bool = False,
    split_data: int | None = None,
    test_data: PathLike | None = None,
    progress: Progress | None = None,
) -> Report:
    """Convert a source and verify the result. Nothing is written under `output` unless both succeed.

    When `output` is a folder, each model and function in the source gets a file there.
    """
    options, storage = Options(weights, precision, io, target, optimize), Storage(single_file, split_data)
    chosen = providers.find(provider, provider_options)
    if not verify and any(given is not None for given in (expected, test_data)):
        raise UsageError("expected outputs and test data need verification", hint="leave out `verify=False`")
    check = Check(chosen, inputs, expected, seed=seed) if verify else None
    saved = None if test_data is None else Path(test_data)
    job = _Job(options, storage, check, function, shape, weights_file, random_weights, saved, progress or silent)
    source, started = _source(source), time.perf_counter()

    models = read.find_sources(source)
    if len(models) > 1 and outputs.is_folder(output, several=True):
        return _convert_all(job, source, models, Path(output))
    program = job.load(read.only_source(models, source))
    if outputs.is_folder(output, several=len(program.functions) > 1 and function is None):
        reports = _convert_into(job, source, program, Path(output), outputs.file_stem(program.name), False, started)
        return _raise_if_failed(_gathered(job, source, Path(output), reports))
    path = Path(output)
    functions = {path.name: compiler.select(program, function, shape)}
    return _raise_if_failed(_write(job, source, program, functions, path.parent, f"{path.name}.data", started)[0])


def _source(source: PathLike) -> Path:
    if is_onnx(Path(source)):
        raise UsageError(f"{source} is already an ONNX model", hint="give the Core ML model first, then the ONNX file")
    return Path(source)


def _raise_if_failed(report: Report) -> Report:
    if report.verified is False:
        failed = [one for one in report.models or [report] if one.verdict and not one.verdict.verified]
        said = "\n".join(f"{one.model} was not written. {one.verdict.summary}" for one in failed if one.verdict)
        error = VerificationError(said, hint="`verify=False` writes the model regardless")
        error.report = report
        raise error
    return report


def _gathered(job: _Job, source: Path, folder: Path, reports: list[Report]) -> Report:
    random, seconds = any(r.random_weights for r in reports), sum(r.seconds for r in reports)
    return Report(str(source), str(folder), job.options, random_weights=random, seconds=seconds, models=reports)


def _convert_all(job: _Job, source: Path, models: list[read.Source], folder: Path) -> Report:
    """One model that is refused does not stop the others."""
    reports: list[Report] = []
    refusals: list[str] = []
    stems = outputs.distinct([outputs.file_stem(model.name) for model in models])
    for model, stem in zip(models, stems, strict=True):
        try:
            started = time.perf_counter()
            reports += _convert_into(job, model.path, job.load(model), folder, stem, True, started)
        except Error as error:
            refusals.append(f"{model.path}: {error}")
    report = _gathered(job, source, folder, reports)
    if refusals:
        done = "".join(f"\nwrote {one.model}" for one in reports if one.files)
        failed = "".join(f"\n{one.model} failed verification" for one in reports if one.verified is False)
        listed = "\n".join(refusals)
        raise UsageError(f"{len(refusals)} of {len(models)} models could not be converted:\n{listed}{failed}{done}")
    return _raise_if_failed(report)


def _convert_into(
    job: _Job, source: Path, program: Program, folder: Path, stem: str, among_others: bool, started: float
) -> list[Report]:
    names = [job.function] if job.function else list(program.functions)
    stems = [stem]
    if len(program.functions) > 1:
        stems = outputs.distinct([f"{stem}." * among_others + outputs.file_stem(name) for name in names])
    chosen = {f"{s}.onnx": compiler.select(program, n, job.shape) for s, n in zip(stems, names, strict=True)}
    data_name = f"{stem if len(chosen) > 1 else stems[0]}.onnx.data"
    return _write(job, source, program, chosen, folder, data_name, started)


def _write(
    job: _Job, source: Path, program: Program, functions: dict[str, Function], folder: Path, data: str, started: float
) -> list[Report]:
    """Functions that share a data file are put in place together, or not at all."""
    inputs = [*program.files, *(job.check.files if job.check else [])]
    outputs.refuse_overwriting((folder / name for name in functions), inputs)
    with staged(folder, data, lambda: job.progress("waiting for another conversion to the same name")) as stage:
        written = compiler.write_models(program, functions, job.options, stage.folder, data, job.storage, job.progress)
        outputs.refuse_overwriting((folder / name for name in written.data), inputs)
        reports = []
        for name, function in functions.items():
            report = _described(source, folder / name, program, function, job.options)
            report.signature, report.nodes = written.signatures[name], written.nodes[name]
            report.model_bytes = sum((stage.folder / file).stat().st_size for file in (name, *written.data))
            if job.check:
                model, reproducer = stage.folder / name, _reproducer(folder / name, inputs)
                report.verdict = job.check.run(source, program, function, model, job.options, reproducer, job.progress)
            report.seconds, started = time.perf_counter() - started, time.perf_counter()
            reports.append(report)
        if any(report.verified is False for report in reports):
            return reports
        job.progress("putting the files in place")
        stage.commit(list(functions), written.data, keep=lambda path: outputs.is_one_of(path, inputs))
    for name, report in zip(functions, reports, strict=True):
        report.files = [str(folder / file) for file in (name, *written.data)]
        if job.test_data and report.verdict:
            from ..verification import write_test_data

            own = job.test_data if len(functions) == 1 else job.test_data / Path(name).stem
            write_test_data(report.verdict, folder / name, own)
    return reports


def _reproducer(model: Path, inputs: list[Path]) -> Path | None:
    path = model.with_suffix(".reproducer.mil")
    return path if os.access(model.parent, os.W_OK) and not outputs.is_one_of(path, inputs) else None


def _described(source: Path, model: Path, program: Program, function: Function, options: Options) -> Report:
    return Report(
        *(str(source), str(model), options, function.name, Signature.of(function), program.random_weights),
        compression=compression(function),
        ops=sum(1 for _ in function.body.walk()),
    )


def verify(
    source: PathLike,
    model: PathLike,
    *,
    inputs: Arrays = None,
    expected: Arrays = None,
    against: str | None = None,
    seed: int = 0,
    provider: str = "cpu",
    provider_options: Mapping[str, str] | None = None,
    function: str | None = None,
    shape: Shapes = None,
    weights_file: PathLike | None = None,
    random_weights: bool = False,
    test_data: PathLike | None = None,
    progress: Progress | None = None,
) -> Report:
    """Compare a converted model in ONNX Runtime with its source in the reference interpreter.

    The function, the fixed shapes and the use of random weights default to what the model records.
    """
    source, model, started = _source(source), Path(model), time.perf_counter()
    check = Check(providers.find(provider, provider_options), inputs, expected, against, seed)
    graph, record = open_model(model)
    random_weights = random_weights or record.random_weights
    job = _Job(
        record.options, Storage(), check, function, shape, weights_file, random_weights, None, progress or silent
    )
    program = job.load(read.only_source(read.find_sources(source), source))
    function = function or (record.function if record.function in program.functions else None)
    flexible = {v.name for v in compiler.select(program, function).body.inputs if not v.tensor.is_static}
    ports = (*record.signature.inputs, *record.signature.states)
    fixed = {port.name: port.type.dims for port in ports if port.name in flexible and port.type.is_static}
    selected = compiler.select(program, function, {**fixed, **(shape or {})})

    report = _described(source, model, program, selected, record.options)
    reproducer = _reproducer(model, [*program.files, *check.files])
    report.verdict = check.run(source, program, selected, model, record.options, reproducer, job.progress)
    files = [model, *(model.parent / name for name in data_files(graph))]
    report.files, report.model_bytes = list(map(str, files)), sum(f.stat().st_size for f in files if f.is_file())
    report.nodes, report.seconds = len(graph.graph.node), time.perf_counter() - started
    if test_data is not None and report.verified:
        from ..verification import write_test_data

        write_test_data(report.verdict, model, Path(test_data))
    return report
