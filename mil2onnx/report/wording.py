"""Puts the facts that verification finds into words."""

import math
from collections.abc import Mapping
from typing import assert_never

import numpy as np

from ..analysis.tasks import Task
from ..options.modes import LEAST_TOP_AGREEMENT
from ..verification.compare.measure import Crash, Symptom, WrongDistribution, WrongElement, WrongShape
from ..verification.result import (
    AllRandom,
    Baseline,
    Cause,
    CrashFailure,
    DefaultRefused,
    ExampleFailure,
    Failure,
    NoEvidence,
    NoValidInputs,
    OneExampleOnly,
    OpFailure,
    OutputFailure,
    OutputResult,
    OutputStatus,
    RangeTooSmall,
    RecordingFailure,
    Result,
    RowFailure,
    SignatureFailure,
    TaskFailure,
    TaskResult,
)
from .coverage import closeness, coverage_json, coverage_notes, op_text, sensitivity_json, success_summary
from .formatting import limit_text
from .verdict import Against, ComparedOutput, Depth, Fault, OutputVerdict, TaskKind, TaskScore, Verdict

_MOST_OUTPUTS_NAMED = 4
_MOST_CONSTANTS_NAMED = 3
_LONGEST_ROW = 400  # characters

_STATUSES: dict[OutputStatus, OutputVerdict] = {
    OutputStatus.OK: "ok",
    OutputStatus.FAILED: "FAILED",
    OutputStatus.RANDOM: "random",
    OutputStatus.ALL_NAN: "all NaN",
    OutputStatus.CONSTANT: "constant",
    OutputStatus.EMPTY: "empty",
}
_BASELINES: dict[Baseline, Against] = {
    Baseline.REFERENCE: "reference",
    Baseline.EXPECTED: "expected",
    Baseline.CORE_ML: "Core ML",
}
_TASKS: dict[Task, TaskKind] = {
    Task.LOGITS: "logits",
    Task.PROBABILITIES: "probabilities",
    Task.EMBEDDING: "embedding",
    Task.HEAD: "head",
}


def verdict_of(result: Result) -> Verdict:
    failure, coverage = result.failure, result.coverage
    compared = [_compared(output) for output in result.outputs]
    notes = coverage_notes(coverage, result) if coverage else []
    fault = None
    if isinstance(failure, OpFailure):
        fault = _fault(failure, result.provider)
    return Verdict(
        provider=result.provider,
        limit=result.tolerance.limit,
        verified=failure is None,
        summary=_failure_summary(failure, result) if failure else success_summary(result, compared),
        closeness="" if failure else closeness(result, compared),
        cause=failure.cause.code if failure else None,
        outputs=compared,
        trials=list(result.trials),
        depth=[Depth(value.position, value.name, value.op_kind or "output", value.error) for value in result.values],
        fault=fault,
        notes=notes,
        placement=result.placement,
        cases=list(coverage.cases) if coverage else [],
        tasks=list(map(_task_score, result.tasks)),
        coverage=coverage_json(coverage) if coverage else None,
        fp16_rounding=sensitivity_json(coverage.sensitivity) if coverage and coverage.sensitivity else None,
    )


def symptom_text(symptom: Symptom | None) -> str:
    match symptom:
        case None:
            return ""
        case WrongElement(index, got, want):
            if isinstance(got, np.floating) and isinstance(want, np.floating):
                digits = 15 if got.dtype == want.dtype == np.float64 else 7
                return f"{list(index)}: {got:.{digits}g}, not {want:.{digits}g}"
            return f"{list(index)}: {got}, not {want}"
        case WrongShape(got, want):
            return f"shape {list(got)}, not {list(want)}"
        case WrongDistribution(got, want):
            return f"{_moments_text(got)}, not {_moments_text(want)}"
        case Crash(message):
            return message
    assert_never(symptom)


def _moments_text(moments: tuple[float, float]) -> str:
    mean, deviation = moments
    return f"mean {mean:.4g} and deviation {deviation:.4g}"


def _compared(output: OutputResult) -> ComparedOutput:
    if output.difference is not None:
        error, worst = output.difference.error, symptom_text(output.difference.symptom)
    elif output.status is OutputStatus.RANDOM:
        error, worst = 0.0, ""
    else:
        error, worst = math.nan, ""
    return ComparedOutput(
        output.name, error, worst, output.limit, _STATUSES[output.status], _BASELINES[output.baseline]
    )


def _task_score(task: TaskResult) -> TaskScore:
    score = task.score
    return TaskScore(
        task.output,
        _TASKS[task.task],
        score.count,
        task.is_on_own_text,
        score.top_agreement,
        score.divergence,
        score.cosine,
        task.is_on_prompt,
    )


# --- Failures


def _fault(failure: OpFailure, provider: str) -> Fault:
    details = {
        Cause.PASS: failure.pass_name,
        Cause.PROVIDER: provider,
        Cause.RUNTIME_OPTIMIZER: "ONNX Runtime's graph optimiser",
        Cause.KERNEL: "ONNX Runtime's kernel",
        Cause.LOWERING_AFTER_PASSES: "as the passes leave it",
        Cause.LOWERING_OR_KERNEL: "or else ONNX Runtime's kernel",
        Cause.FP16_RANGE: 'fp16: convert with `precision="fp32"`',
        Cause.FP32_RANGE: "fp32 when they are squared, so the source itself overflows: give real `inputs`",
    }
    return Fault(
        cause=failure.cause.code,
        name=failure.op.name,
        kind=failure.op.kind,
        where=failure.op.where,
        error=failure.difference.error,
        worst=symptom_text(failure.difference.symptom),
        detail=details.get(failure.cause) or "",
        fused=tuple(op.name for op in failure.fused),
    )


def _failure_summary(failure: Failure, result: Result) -> str:
    match failure:
        case OpFailure():
            return f"Verification failed on {failure.trial}: {_fault(failure, result.provider)}"
        case CrashFailure():
            return f"Verification failed on {failure.trial}: {failure.message}"
        case OutputFailure():
            problem = f"'{failure.output}' has an error of {failure.error:.1e}"
            if result.tolerance.is_users:
                problem += f", and your tolerance is {limit_text(result.tolerance.limit)}"
            return f"Verification failed on {failure.trial}: {problem}. {_output_reason(failure, result)}"
        case TaskFailure(trial, score, most_divergence):
            return (
                f"Verification failed on {trial}: the KL divergence is {score.divergence:.2g}, and its limit "
                f"{most_divergence:.2g}. The top token agrees in {score.top_agreement:.0%}, and a whole text needs "
                f'{LEAST_TOP_AGREEMENT:.0%}. Use `weights="compact"` and `precision="fp32"`, or give a `tolerance`.'
            )
        case SignatureFailure():
            return f"{failure.model_name} was not made from this source: {_signature_problem(failure)}."
        case RecordingFailure():
            return _recording_summary(_compared(failure.output))
        case NoValidInputs():
            problem = f"the source ran on none of the {failure.attempts} inputs tried"
            return (
                f"Nothing could be proved: {problem} ({failure.where}: {failure.message}). "
                "Give real ones with `inputs`."
            )
        case RangeTooSmall():
            shapes = _shapes_text(failure.shapes)
            return (
                "Nothing could be proved: the declared range of sizes is too small for the source to run "
                f"({failure.where}: {failure.message}). It runs on {shapes}: fix such a size with `shape`."
            )
        case DefaultRefused():
            return (
                f"The source cannot run at its own default size, {_shapes_text(failure.shapes)} "
                f"({failure.where}: {failure.message}). Export it again, or fix a size at which it runs with `shape`."
            )
        case NoEvidence():
            return _no_evidence_summary(failure)
        case AllRandom():
            return (
                "Nothing could be proved: every output is random, and too costly to draw often. "
                "`verify=False` accepts it."
            )
        case ExampleFailure():
            return (
                f"Verification failed on {failure.trial}: example {failure.example} of '{failure.output}' is not "
                f"the source's answer for that example alone ({symptom_text(failure.difference.symptom)}). "
                "Please report this fault of mil2onnx, and convert without `batch`."
            )
        case RowFailure():
            return _row_summary(failure)
        case OneExampleOnly():
            return "Nothing could be proved of a batch, as no trial had examples that differ. Give some with `inputs`."
    assert_never(failure)


def _row_summary(failure: RowFailure) -> str:
    row = repr(dict(failure.row))
    row = row if len(row) <= _LONGEST_ROW else f"{row[:_LONGEST_ROW]}..."
    problem = "the model answers, and the source refuses a category"
    if failure.difference is not None:
        problem = f"'{failure.output}' is wrong at {symptom_text(failure.difference.symptom)}"
    return (
        f"Verification failed on {failure.trial}: {problem}, for the row {row}. "
        "Convert the model again. If that fails too, please report this fault of mil2onnx."
    )


def _shapes_text(shapes: Mapping[str, tuple[int, ...]]) -> str:
    return " and ".join(f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items())


def _output_reason(failure: OutputFailure, result: Result) -> str:
    advice = f"Try {'other' if failure.is_users else 'real'} `inputs`, or accept the model with `verify=False`."
    match failure.cause:
        case Cause.ROUNDING | Cause.EXTREME:
            if result.tolerance.is_lossy:
                or_inputs = "" if failure.is_users else ", or real `inputs`"
                advice = f'Use `weights="compact"` and `precision="fp32"`{or_inputs}, or accept it with `tolerance`.'
            return f"No op is wrong: accumulated rounding is the cause. {advice}"
        case Cause.UNSTEADY:
            return f"The source itself amplifies rounding that much, so rounding is the cause. {advice}"
        case Cause.APPROXIMATION if failure.origin:
            return (
                f"{result.provider} approximates {op_text(failure.origin)}, and later ops magnify its error. "
                "Please report this fault of mil2onnx."
            )
        case Cause.UNLOCATED:
            return "That is far more than rounding explains, though no one op shows it. Try `optimize=False`."
        case Cause.NAN if failure.origin:
            return f"No op is wrong, but {op_text(failure.origin)} makes a NaN, whose effect is not defined. {advice}"
        case Cause.OVERFLOW if failure.origin:
            return f"No op is wrong, but the source overflows fp32 in {op_text(failure.origin)}. {advice}"
        case Cause.FUSION:
            return (
                f"It is right on the CPU without graph optimisations, so {result.provider} is at fault. "
                "Try `optimize=False`, or another provider or version."
            )
        case Cause.TEXT if result.tolerance.is_lossy:
            return 'Use `weights="compact"` and `precision="fp32"`, or a wider `tolerance`.'
        case Cause.TEXT:
            return "Convert it again. If that fails too, do so with no `format` or `prompt`, to locate the op at fault."
        case Cause.NO_LOGITS:
            return "The source itself gives no finite logits there, so nothing could be proved."
        case Cause.FOREIGN:
            return "It has no record from mil2onnx, or has split activations, so the op at fault cannot be located."
    raise AssertionError(f"{failure.cause} is not a cause of wrong outputs")


def _signature_problem(failure: SignatureFailure) -> str:
    role, name = failure.role, failure.name
    if failure.in_source is None:
        return f"the source has no {role} '{name}'"
    if name not in failure.in_model:
        return f"it has no {role} '{name}', but {', '.join(map(repr, failure.in_model)) or 'none'}"
    return f"its {role} '{name}' is {failure.in_model[name]}, not {failure.in_source}"


def _recording_summary(output: ComparedOutput) -> str:
    problem = "is all NaN there" if output.verdict == "all NaN" else f"has an error of {output.error:.1e}"
    return (
        f"The model agrees with the source, but not with the {output.against} outputs: '{output.name}' {problem}. "
        "Check that they came from this model and these inputs."
    )


def _no_evidence_summary(failure: NoEvidence) -> str:
    statuses = failure.outputs
    nan_first = sorted(statuses, key=lambda name: statuses[name] is not OutputStatus.ALL_NAN)
    listed = ", ".join(f"'{name}' is {_STATUSES[statuses[name]]}" for name in nan_first[:_MOST_OUTPUTS_NAMED])
    return f"Nothing could be proved: in the source itself, {listed} for every input tried. {_evidence_advice(failure)}"


def _evidence_advice(failure: NoEvidence) -> str:
    if OutputStatus.ALL_NAN not in failure.outputs.values():
        return "The outputs should depend on the inputs: give real ones with `inputs`."
    if constants := failure.nan_constants:
        listed = ", ".join(f"'{name}'" for name in constants[:_MOST_CONSTANTS_NAMED])
        if len(constants) > _MOST_CONSTANTS_NAMED:
            listed += ", ..."
        return f"NaN is stored in {len(constants)} of its constants ({listed}): export the model again."
    if failure.first_nan is None:
        return "Give real inputs with `inputs`."
    origin = f"The first NaN comes from {op_text(failure.first_nan)}"
    if failure.multiplies_by_infinity:
        return f"{origin}, which multiplies 0 by infinity: export the model again with a mask value that fits fp16."
    return f"{origin}: give real inputs with `inputs`."
