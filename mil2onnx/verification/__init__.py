"""Compares a converted model with the reference interpreter, and finds the cause when they differ.

1. `probe/` makes trials, runs the reference on them, and finds the same values in the model.
2. `compare/` runs the model, and measures how far its values are from those.
3. `judge/` holds each difference to `limits.py` and to `allowances.py`, and alone says pass or fail.
4. `diagnose/` says whose fault a failure is.

`examination.py` takes batches of trials through the first three, within `budgets.py`. `text.py` and `genai.py`
do so for a language model's text, and `rows.py` for a classical model.
The `Result` holds facts, which `report/` puts into words.

The package is not called `verify`, which would hide the public function.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..mil.ir import Function
from ..mil.signature import Signature
from ..runtime.providers import Provider
from ..runtime.rows import run_rows
from ..runtime.session import Session
from .compare.coreml import CoreML, CoreMLSource
from .compare.recorded import check_recording, with_recording
from .compare.signatures import signature_mismatch
from .diagnose.blame import Converter
from .every_weight import examine_every_weight
from .examination import examine
from .judge.conclusion import conclude, find_failure
from .judge.evidence import Evidence
from .judge.examples import examine_other_examples, signature_for_trials, with_examples_checked
from .limits import ANY_CALL
from .probe.subject import Subject
from .probe.trials import TrialMaker
from .result import Baseline, OpFailure, Result
from .rows import is_classical, verify_rows
from .series import examine_series
from .stand_ins import examine_stand_ins
from .text import with_text

__all__ = ["Converter", "CoreMLSource", "Result", "is_classical", "verify"]


def verify(
    function: Function,
    model: Path,
    *,
    provider: Provider,
    converter: Converter,
    progress: Callable[[str], None],
    inputs: Mapping[str, Any] | None = None,
    series: Mapping[str, Mapping[str, Any]] | None = None,
    expected: Mapping[str, Any] | None = None,
    against_coreml: CoreMLSource | None = None,
    prompt: Sequence[int] = (),
    seed: int = 0,
    tolerance: float | None = None,
) -> Result:
    """Compare a model with the function, as read, that it was made from. `series` has further inputs, by label.

    `inputs` may leave some out. `expected` has outputs recorded elsewhere for them. `tolerance` replaces the
    limit for an output. `prompt` has the tokens of a text for a language model.
    """
    if against_coreml and is_classical(function):
        raise UsageError("a classical model cannot be compared with Core ML", hint="give its outputs with `expected`")
    if against_coreml and function.unbatched:
        raise UsageError("Core ML cannot run a batch of this model", hint="convert without `batch` to compare with it")
    coreml = CoreML(against_coreml, function) if against_coreml else None
    signature = Signature.of(function)
    subject = Subject.open(function, model, provider, progress, tolerance)
    if mismatch := signature_mismatch(signature, subject.model):
        return Result(provider.name, subject.tolerance, mismatch)

    if is_classical(function):
        return _verify_classical(subject, function, inputs or None, expected, seed)

    for_text = subject.tolerance
    is_by_task = for_text.is_lossy and subject.decoder is not None and subject.decoder.writes_text
    if is_by_task:
        subject = replace(subject, tolerance=replace(for_text, limit=ANY_CALL, is_users=False))
    trials = TrialMaker(subject, signature_for_trials(signature, inputs or {}), inputs or {}, seed)
    if expected is not None:
        check_recording(expected, signature, trials.has_every_input)
    evidence = Evidence(subject)
    try:
        examination = examine(subject, trials, evidence)
    finally:
        subject.model.unload()  # Windows cannot move or delete a data file that is mapped
    if not examination.outcomes:
        return Result(provider.name, subject.tolerance, trials.explain_refusals())
    examination = examine_series(subject, series or {}, seed, signature, examination)
    if function.unbatched:
        examination = examine_other_examples(subject, signature, seed, examination)
    examination = examine_stand_ins(subject, evidence, examination)
    examination = examine_every_weight(subject, examination)

    failure = find_failure(subject, examination, evidence, converter)
    failure = failure or trials.refusal_of_default(examination.passed_trials)
    result = conclude(subject, examination, evidence, trials.maker, failure)
    if function.unbatched and not failure:
        result = with_examples_checked(result, subject, function.unbatched, examination)

    if (is_by_task or prompt) and not failure:
        result = with_text(result, subject, function, for_text, prompt, seed)
        if is_by_task and result.failure:
            wrong_op = _wrong_op(replace(subject, tolerance=for_text), signature, seed, converter)
            result = replace(result, failure=wrong_op or result.failure)
    result = replace(result, tolerance=for_text)

    first = examination.outcomes[0].run
    if expected is not None and first.outputs and first.trial.is_users == bool(inputs):
        result = with_recording(result, Baseline.EXPECTED, expected, first.outputs, function)
    if coreml and first.outputs:
        progress("running Core ML")
        result = with_recording(result, Baseline.CORE_ML, coreml.predict(first.trial), first.outputs, function)
    return result


def _verify_classical(
    subject: Subject, function: Function, rows: Mapping[str, Any] | None, expected: Mapping[str, Any] | None, seed: int
) -> Result:
    """`rows` has every input, with the rows on the first axis. A recording may have fewer digits than the model."""
    signature = Signature.of(function)
    if expected is not None:
        check_recording(expected, signature, rows is not None)
    result = verify_rows(subject, function, dict(rows) if rows else None, seed)
    if expected is None or rows is None or result.failure:
        return result
    outputs = run_rows(Session(subject.model.path, subject.provider).run, signature, dict(rows))
    recorded = with_recording(
        replace(result, tolerance=subject.tolerance), Baseline.EXPECTED, expected, outputs, function
    )
    return replace(recorded, tolerance=result.tolerance)


def _wrong_op(subject: Subject, signature: Signature, seed: int, converter: Converter) -> OpFailure | None:
    """Once a task has failed. With single calls held to the mode's limit, even the integer products are searched."""
    evidence = Evidence(subject)
    examination = examine(subject, TrialMaker(subject, signature, {}, seed), evidence)
    subject.model.unload()
    failure = find_failure(subject, examination, evidence, converter)
    return failure if isinstance(failure, OpFailure) else None
