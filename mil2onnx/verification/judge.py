"""Decides which trials to run, and what they add up to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..mil.program import Function
from ..mil.signature import Signature
from ..runtime.providers import Provider
from . import recorded
from .blame import Converter, blame, describe, write_reproducer
from .evidence import Evidence, has_nan
from .probes import Opened
from .slices import Flow, exposed
from .trials import Trial, Trials
from .trying import CHEAP, Examiner, Outcome
from .verdict import Depth, Row, Verdict

_PASSING = ("ok", "tie")
_ENOUGH_WORK = 10 * CHEAP  # after this much, no trial is added for variety's sake
_MOST_WORK = 200 * CHEAP  # nor, after this much and two trials, to find inputs that prove more


def verify(
    function: Function,
    model: Path,
    *,
    provider: Provider,
    converter: Converter,
    inputs: Mapping[str, Any] | None = None,
    expected: Mapping[str, Any] | None = None,
    against_coreml: Path | None = None,
    seed: int = 0,
    reproducer: Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Verdict:
    """Compare a model with the function, as read, that it was made from.

    `inputs` may leave some out. `expected` has outputs recorded elsewhere for them. The program that reproduces a
    located fault is written to the file `reproducer`, with its inputs beside it as .npz.
    """
    coreml = recorded.CoreML(against_coreml, function) if against_coreml else None
    signature, flow = Signature.of(function), Flow(exposed(function))
    opened = Opened(flow.function, model)
    examiner = Examiner(flow, opened, provider, progress)
    verdict = Verdict(False, "", provider.name, examiner.tolerance.limit)
    if mismatch := _mismatch(signature, opened.record.signature):
        verdict.cause, verdict.summary = "mismatch", f"{model.name} was not made from this source: {mismatch}."
        return verdict
    trials = Trials(flow, signature, inputs or {}, opened.inner, examiner.drawn, seed, progress)
    if expected is not None and not trials.is_complete:
        raise UsageError("the expected outputs need the inputs that gave them", hint="give every input with --inputs")
    evidence = Evidence(flow, list(opened.inner))
    outcomes = _try(trials, evidence, examiner, bool(inputs))
    verdict.placement = examiner.placement
    if not outcomes:
        if not trials.is_flexible and not trials.has_counts:
            raise trials.errors[0]
        verdict.cause, error = "unproved", trials.errors[0]
        verdict.summary = (
            f"Nothing could be proved: the source ran on none of the {len(trials.errors)} inputs tried "
            f"({error.where}: {error.message}). Give real ones with --inputs."
        )
        return verdict
    _conclude(verdict, outcomes, evidence, examiner, converter, reproducer)
    first = outcomes[0]
    if expected is not None and first.got:
        recorded.compare(verdict, "expected", expected, first.got, function)
    if coreml and first.got:
        progress("running Core ML")
        recorded.compare(verdict, "Core ML", coreml.predict(first.trial), first.got, function)
    return verdict


def _mismatch(source: Signature, model: Signature) -> str | None:
    kinds = {
        "input": [{p.name: p.type for p in (*s.inputs, *s.states)} for s in (source.widened(), model.widened())],
        "output": [
            {p.result or p.name: p.type for p in (*s.outputs, *s.states)} for s in (source.widened(), model.widened())
        ],
    }
    for kind, (wanted, found) in kinds.items():
        for name, type in wanted.items():
            if name not in found:
                return f"it has no {kind} '{name}', but {', '.join(map(repr, found)) or 'none'}"
            sizes = zip(type.shape, found[name].shape, strict=False)
            clash = type.rank != found[name].rank or any(None not in pair and pair[0] != pair[1] for pair in sizes)
            if type.dtype[:2] != found[name].dtype[:2] or (clash and kind == "input"):
                return f"its {kind} '{name}' is {found[name]}, not {type}"
    extra = [name for name in kinds["input"][1] if name not in kinds["input"][0]]
    return f"the source has no input '{extra[0]}'" if extra else None


def _try(trials: Trials, evidence: Evidence, examiner: Examiner, is_given: bool) -> list[Outcome]:
    """Further rounds follow only while rounding, amplified by the inputs that we made, hides the answer."""
    sequences = iter(trials)
    outcomes: list[Outcome] = []
    for _ in range(3):
        batch = _batch(sequences, trials, evidence, is_given)
        if not batch:
            break
        outcomes += examiner.examine(batch)
        proving = [outcome.trial for outcome in outcomes if outcome.status in _PASSING]
        if any(_condemns(outcome) for outcome in outcomes) or len(proving) == len(outcomes):
            break
        if (proving and evidence.suffices(proving)) or sum(o.trial.work for o in outcomes) > 4 * _MOST_WORK:
            break
    return outcomes


def _batch(sequences: Iterator[list[Trial]], trials: Trials, evidence: Evidence, is_given: bool) -> list[Trial]:
    """Enough trials to say something about every output, and more while they are cheap."""
    kept: list[Trial] = []
    spoiled: list[Trial] = []
    work = 0
    for count, sequence in enumerate(sequences, 1):
        work += sum(trial.work for trial in sequence)
        if any(map(has_nan, sequence)) and not sequence[0].is_users:
            if not spoiled or len(evidence.silent(sequence)) < len(evidence.silent(spoiled)):
                spoiled = sequence
        else:
            kept += sequence
        # Later trials share what memory is left.
        trials.budget = max(trials.budget // 2, 1 << 24)
        trials.affordable = max(_ENOUGH_WORK, 3 * sequence[0].work)
        wanted = 1 if is_given else 5 if trials.is_flexible else 4
        is_varied = count >= wanted or (work > _ENOUGH_WORK and (count > 1 or not trials.is_flexible))
        if kept and is_varied and not evidence.silent(kept):
            break
        is_proved = bool(kept) and evidence.suffices(kept)
        if (is_proved and (is_given or count >= 6 or (work > _ENOUGH_WORK and count > 2))) or (
            work > _MOST_WORK and count > 1
        ):
            break
    return kept if kept and (evidence.suffices(kept) or not spoiled) else kept + spoiled


def _condemns(outcome: Outcome) -> bool:
    """Inputs that we made, and that the source itself is unsteady on, are our fault and not the model's."""
    return outcome.status not in _PASSING and (outcome.status != "unsteady" or outcome.trial.is_users)


def _conclude(
    verdict: Verdict,
    outcomes: Sequence[Outcome],
    evidence: Evidence,
    examiner: Examiner,
    converter: Converter,
    reproducer: Path | None,
) -> None:
    passing = [outcome for outcome in outcomes if outcome.status in _PASSING]
    unsteady = [outcome for outcome in outcomes if outcome.status == "unsteady"]
    proving = [outcome.trial for outcome in passing]
    is_proved = bool(proving) and evidence.suffices(proving)
    failures = sorted(filter(_condemns, outcomes), key=lambda outcome: outcome.finding is None)
    failed = next(iter(failures or ([] if is_proved else unsteady)), None)
    counted = [failed] if failed else passing
    verdict.trials = [outcome.trial.label for outcome in outcomes]
    verdict.outputs = _rows(counted, examiner, evidence.silent([outcome.trial for outcome in counted]))
    verdict.depth = _depth(counted, examiner)
    verdict.notes = list(dict.fromkeys(outcome.note for outcome in passing if outcome.note))[:3]
    verdict.cases = [(o.trial.inputs, o.trial.wanted) for o in passing if o.status == "ok" and not examiner.random]
    untested = [name for name, value in examiner.model.outputs.items() if value in examiner.untested]
    if failed:
        _fail(verdict, failed, examiner, converter, reproducer)
    elif not is_proved:
        verdict.cause, verdict.summary = "unproved", evidence.explain(proving)
    elif len(untested) == len(examiner.model.outputs):
        verdict.cause = "unproved"
        verdict.summary = "Nothing could be proved: every output is random, and too costly to draw often enough."
    else:
        if unsteady:
            verdict.notes.append(
                f"Set aside {len(unsteady)} trials on which the source amplifies rounding past the limit."
            )
        if examiner.random:
            verdict.notes.append("Random ops were compared by distribution; the ops after them were given equal draws.")
        worst = max((row.error for row in verdict.outputs), default=0.0)
        inner = sum(value in examiner.model.inner for value in passing[0].depth)
        verdict.verified = True
        verdict.summary = (
            f"Verified on {len(passing)} {'trial' if len(passing) == 1 else 'trials'}"
            f"{f' and {inner:,} inner values' if inner > 1 else ''}: "
            f"the largest output error is {worst:.1e}, and the limit is {verdict.limit:.0e}."
        )


def _fail(verdict: Verdict, failed: Outcome, examiner: Examiner, converter: Converter, reproducer: Path | None) -> None:
    finding = failed.finding
    if finding is not None:
        if failed.status == "crash" and failed.note:
            fault = describe(finding, "run")
        elif finding.value in examiner.random:
            fault = describe(finding, "lowering", "as its draws have another distribution")
        else:
            fault, finding = blame(finding, examiner.locator(failed.trial), converter)
        has_inputs = all(value.name in finding.inputs for value in finding.part.body.inputs)
        written = reproducer and has_inputs and fault.cause != "model" and write_reproducer(finding, reproducer)
        verdict.fault = replace(fault, reproducer=str(written) if written else None)
        verdict.cause, verdict.summary = fault.cause, f"Verification failed: {fault}"
        if written:
            verdict.notes.append(f"{written} reproduces the fault, with --inputs {written.with_suffix('.npz')}")
        return
    if failed.status == "crash":
        verdict.cause, verdict.summary = "run", f"Verification failed on {failed.trial.label}: {failed.note}"
        return
    name, found = max(failed.differences.items(), key=lambda item: (not item[1].within(verdict.limit), item[1].error))
    is_ours = examiner.model.record.function is not None
    advice = "Use --weights compact and --precision fp32" if examiner.tolerance.is_lossy else "Try real --inputs"
    verdict.cause, reason = {
        "rounding": ("rounding", f"No op is wrong: accumulated rounding is the cause. {advice}."),
        "unsteady": (
            "rounding",
            f"{'No op is wrong: r' if is_ours else 'R'}ounding is the cause, as the source itself is ill-conditioned on "
            f"these inputs. {'Try other' if failed.trial.is_users else 'Try real'} --inputs, or accept it with --no-verify.",
        ),
        "optimiser": (
            "provider",
            f"Each op is right when run apart, so the way that {verdict.provider} fuses them is at fault. "
            "Try --no-optimize, or another provider or version.",
        ),
        "mismatch": ("mismatch", "mil2onnx did not write this model, so the op at fault cannot be located."),
    }[failed.status]
    verdict.summary = (
        f"Verification failed: '{name}' has an error of {found.error:.1e} on {failed.trial.label}. {reason}"
    )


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
    return rows


def _depth(outcomes: Sequence[Outcome], examiner: Examiner) -> list[Depth]:
    errors = {}
    for outcome in outcomes:
        errors.update({value: max(error, errors.get(value, 0.0)) for value, error in outcome.depth.items()})
    points = [
        Depth(
            examiner.flow.index[value.op],
            value.name.removesuffix("/output"),
            "output" if value not in examiner.model.inner else value.op.kind,
            error,
        )
        for value, error in errors.items()
        if value.op is not None
    ]
    return sorted(points, key=lambda point: point.position)
