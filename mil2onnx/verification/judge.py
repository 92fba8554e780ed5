"""Decides which trials to run."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..mil.ir import Function
from ..mil.signature import Signature
from ..runtime.providers import Provider
from . import recorded
from .blame import Converter
from .conclusion import conclude
from .cost import BUDGET, CHEAP
from .evidence import NAN, Evidence
from .inputs import STYLES
from .probes import Opened
from .slices import Flow, exposed
from .trials import Trial, Trials
from .trying import Examiner, Outcome
from .undefined import holds_nan
from .verdict import Verdict

_ROUNDS = 3
_ENOUGH_WORK = 5 * CHEAP  # after this much, no trial is added for variety's sake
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
    blank = Verdict(provider.name, examiner.tolerance.limit)
    if mismatch := _mismatch(signature, opened.record.signature):
        return blank.failed("mismatch", f"{model.name} was not made from this source: {mismatch}.")
    # A lossy mode is held to its limit on ordinary values. The others come in only if those prove nothing.
    ordinary = [style for style in STYLES if not style.is_extreme] if examiner.tolerance.is_lossy else STYLES
    styles = [*[*ordinary, *ordinary][: len(STYLES)], *STYLES, *STYLES]
    trials = Trials(flow, signature, inputs or {}, opened.inner, examiner.drawn, styles, seed, progress)
    if expected is not None:
        recorded.check(expected, signature, trials.is_complete)
    evidence = Evidence(flow, opened.inner)
    outcomes = _try(trials, evidence, examiner, bool(inputs) and trials.is_complete)
    if not outcomes:
        error = trials.errors[0]
        if not trials.could_be_invalid:
            raise error
        said = f"the source ran on none of the {len(trials.errors)} inputs tried ({error.where}: {error.message})"
        return blank.failed("unproved", f"Nothing could be proved: {said}. Give real ones with `inputs`.")
    verdict = conclude(blank, outcomes, evidence, examiner, converter, reproducer)
    sizes = {tuple(array.shape for array in outcome.trial.inputs.values()) for outcome in outcomes if outcome.passes}
    if verdict.verified and trials.is_flexible and len(sizes) == 1:
        verdict.notes.append("The model is flexible, but only one size was tried. Give others with `inputs`.")
    first = outcomes[0]
    if expected is not None and first.got and first.trial.is_users == bool(inputs):
        recorded.compare(verdict, "expected", expected, first.got, function)
    if coreml and first.got:
        progress("running Core ML")
        recorded.compare(verdict, "Core ML", coreml.predict(first.trial), first.got, function)
    return verdict


def _mismatch(source: Signature, model: Signature) -> str | None:
    sides = source.widened(), model.widened()
    inputs = [{port.name: port.type for port in (*side.inputs, *side.states)} for side in sides]
    outputs = [{port.result or port.name: port.type for port in (*side.outputs, *side.states)} for side in sides]
    for kind, (wanted, found) in (("input", inputs), ("output", outputs)):
        for name, type in wanted.items():
            if name not in found:
                return f"it has no {kind} '{name}', but {', '.join(map(repr, found)) or 'none'}"
            sizes = zip(type.shape, found[name].shape, strict=False)
            clash = type.rank != found[name].rank or any(None not in pair and pair[0] != pair[1] for pair in sizes)
            if type.dtype[:2] != found[name].dtype[:2] or (clash and kind == "input"):
                return f"its {kind} '{name}' is {found[name]}, not {type}"
    extra = [name for name in inputs[1] if name not in inputs[0]]
    return f"the source has no input '{extra[0]}'" if extra else None


def _try(trials: Trials, evidence: Evidence, examiner: Examiner, is_given: bool) -> list[Outcome]:
    """A further round follows only when trials were set aside and those that remain prove nothing."""
    sequences = iter(trials)
    outcomes: list[Outcome] = []
    for _ in range(_ROUNDS):
        batch = _batch(sequences, evidence, 1 if is_given else len(STYLES), 2 if trials.is_flexible else 1)
        if not batch:
            break
        if list(evidence.silent(batch).values()).count(NAN) == len(batch[0].wanted):
            return outcomes or [Outcome(trial) for trial in batch]
        outcomes += examiner.examine(batch)
        if any(outcome.condemns for outcome in outcomes) or all(outcome.passes for outcome in outcomes):
            break
        work = sum(outcome.trial.cost.work for outcome in outcomes)
        if evidence.suffices([outcome.trial for outcome in outcomes if outcome.passes]) or work > 4 * _MOST_WORK:
            break
    return outcomes


def _batch(sequences: Iterator[list[Trial]], evidence: Evidence, wanted: int, least: int) -> list[Trial]:
    """Enough trials to say something about every output, and up to `wanted` sequences while they are cheap."""
    kept: list[Trial] = []
    spoiled: list[Trial] = []  # used only if no trial is free of NaN
    work, room = 0, BUDGET * 3 // 2
    for count, sequence in enumerate(sequences, 1):
        work += sum(trial.cost.work for trial in sequence)
        is_clean = sequence[0].is_users or not any(holds_nan(a) for trial in sequence for a in trial.wanted.values())
        for trial in sequence:
            size = sum(array.nbytes for array in trial.inner.values())
            if size > room or (spoiled and not is_clean):
                trial.inner = {}
            elif is_clean:
                room -= size
        (kept if is_clean else spoiled).extend(sequence)
        silent = evidence.silent(kept or spoiled)
        if NAN in silent.values() and count > 1 and evidence.nan_constants:
            break
        is_costly = work > _ENOUGH_WORK and count >= least
        if kept and not silent and (count >= wanted or is_costly):
            break
        is_patient = count < wanted and not (is_costly and (count > 1 or work > _MOST_WORK / 4))
        if (evidence.suffices(kept) and not is_patient) or (work > _MOST_WORK and count > 1):
            break
    return kept if evidence.suffices(kept) else kept + spoiled
