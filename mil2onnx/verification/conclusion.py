"""Adds up the outcomes of the trials, and puts the result in words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..mil.ir import Value
from .blame import Converter, blame, describe, write_reproducer
from .evidence import Evidence
from .trying import Examiner, Outcome, Status
from .verdict import Depth, Row, Verdict

_SET_ASIDE = {
    Status.UNSTEADY: "the source itself amplifies rounding past the limit",
    Status.ROUNDING: "no op is wrong, but rounding passes the limit",
    Status.NAN: "the source makes a NaN",
    Status.TOO_SMALL: "the model stops with an error, as the input is too small for one of its ops",
}
_MAX_NOTES = 4


def conclude(
    verdict: Verdict,
    outcomes: Sequence[Outcome],
    evidence: Evidence,
    examiner: Examiner,
    converter: Converter,
    reproducer: Path | None,
) -> Verdict:
    passing = [outcome for outcome in outcomes if outcome.passes]
    aside = [outcome for outcome in outcomes if not outcome.passes and not outcome.condemns]
    is_proved = evidence.suffices([outcome.trial for outcome in passing])
    failures = sorted((o for o in outcomes if o.condemns), key=lambda outcome: outcome.finding is None)
    failed = next(iter(failures or ([] if is_proved else aside)), None)
    counted = [failed] if failed else passing
    verdict.trials = [outcome.trial.label for outcome in outcomes]
    verdict.outputs = _rows(counted, examiner, {} if failed else evidence.silent([o.trial for o in passing]))
    verdict.depth, verdict.placement = _depth(counted, examiner), examiner.placement
    if failed:
        return _fail(verdict, failed, examiner, converter, reproducer)
    if not is_proved:
        return verdict.failed("unproved", evidence.explain([outcome.trial for outcome in passing]))
    if all(value in examiner.untested for value in examiner.model.outputs.values()):
        said = (
            "Nothing could be proved: every output is random, and too costly to draw often. `verify=False` accepts it."
        )
        return verdict.failed("unproved", said)

    notes = [outcome.note for outcome in passing if outcome.note][:1]
    notes += [f"Set aside {outcome.trial.label}: {_SET_ASIDE[outcome.status]}." for outcome in aside]
    verdict.notes = notes[:_MAX_NOTES]
    if examiner.random:
        verdict.notes.append("Random ops were compared by distribution, and later ops were given the same draws.")
    if examiner.is_opaque:
        verdict.notes.append(f"{examiner.provider.name} would not give inner values, so only outputs were compared.")
    if examiner.untested:
        verdict.notes.append(f"'{_name(examiner.untested[0])}' was drawn too rarely to judge its distribution.")
    if not examiner.random:
        verdict.cases = [(o.trial.inputs, o.trial.wanted) for o in passing if o.status is Status.OK]
    inner = len({value for outcome in passing for value in outcome.depth if value in examiner.model.inner})
    scope = f"{len(passing)} trial{'s' * (len(passing) > 1)}" + (f" and {inner:,} inner values" if inner > 1 else "")
    worst = max(row.error for row in verdict.outputs)
    verdict.verified = True
    verdict.summary = f"Verified on {scope}: the largest error is {worst:.1e}, and the limit is {verdict.limit:.0e}."
    return verdict


def _fail(
    verdict: Verdict, failed: Outcome, examiner: Examiner, converter: Converter, reproducer: Path | None
) -> Verdict:
    finding, label = failed.finding, failed.trial.label
    if finding is not None:
        if failed.status is not Status.FAULT:
            fault = describe(finding, "rounding" if failed.status is Status.OVERFLOW else "run")
        elif finding.value in examiner.random:
            fault = describe(finding, "draws")
        else:
            fault, finding = blame(finding, examiner.locator(failed.trial), converter)
        written = write_reproducer(finding, reproducer) if reproducer and fault.cause in ("lowering", "pass") else None
        if written:
            verdict.notes.append(f"{written} reproduces the fault, with `inputs={written.with_suffix('.npz')}`")
        verdict.fault = replace(fault, reproducer=str(written) if written else None)
        return verdict.failed(fault.cause, f"Verification failed on {label}: {fault}")
    if failed.status is Status.CRASH:
        return verdict.failed("run", f"Verification failed on {label}: {failed.note}")
    name, found = max(failed.differences.items(), key=lambda item: (not item[1].within(verdict.limit), item[1].error))
    cause, reason = _reason(failed, examiner)
    return verdict.failed(
        cause, f"Verification failed on {label}: '{name}' has an error of {found.error:.1e}. {reason}"
    )


def _reason(failed: Outcome, examiner: Examiner) -> tuple[str, str]:
    advice = f"Try {'other' if failed.trial.is_users else 'real'} `inputs`, or accept the model with `verify=False`."
    if failed.status is Status.ROUNDING:
        if examiner.tolerance.is_lossy:
            advice = 'Use `weights="compact"` and `precision="fp32"`' + ", or real `inputs`" * (
                not failed.trial.is_users
            )
            advice += "."
        return "rounding", f"No op is wrong: accumulated rounding is the cause. {advice}"
    if failed.status is Status.UNSTEADY:
        return "rounding", f"The source itself amplifies rounding that much, so rounding is the cause. {advice}"
    if failed.status is Status.UNLOCATED:
        return "mismatch", "That is far more than rounding explains, though no one op shows it. Try `optimize=False`."
    if failed.status is Status.NAN:
        return "unproved", f"No op is wrong, but {failed.note} makes a NaN, whose effect is not defined. {advice}"
    if failed.status is Status.FUSION:
        provider = f"It is right on the CPU without graph optimisations, so {examiner.provider.name} is at fault."
        return "provider", f"{provider} Try `optimize=False`, or another provider or version."
    return "mismatch", "The model has no record from mil2onnx, so the op at fault cannot be located."


def _rows(outcomes: Sequence[Outcome], examiner: Examiner, silent: Mapping[str, str]) -> list[Row]:
    rows, limit = [], examiner.tolerance.limit
    for name in examiner.model.outputs:
        found = [outcome.differences[name] for outcome in outcomes if name in outcome.differences]
        if name in examiner.chancy:
            rows.append(Row(name, 0.0, "", limit, "random"))
        elif found:
            worst = max(found, key=lambda difference: difference.error)
            said = silent.get(name, "ok") if worst.within(limit) else "FAILED"
            rows.append(Row(name, worst.error, worst.worst, 0.0 if worst.is_exact else limit, said))
        elif name in silent:
            rows.append(Row(name, float("nan"), "", limit, silent[name]))
    return rows


def _name(value: Value) -> str:
    return value.source_name


def _depth(outcomes: Sequence[Outcome], examiner: Examiner) -> list[Depth]:
    errors: dict[Value, float] = {}
    for outcome in outcomes:
        errors.update({value: max(error, errors.get(value, 0.0)) for value, error in outcome.depth.items()})
    inner, index = examiner.model.inner, examiner.flow.index
    points = [Depth(index[v.op], _name(v), v.op.kind if v in inner else "output", e) for v, e in errors.items() if v.op]
    return sorted(points, key=lambda point: point.position)
