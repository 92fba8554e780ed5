"""Tries the model on the rest of a series of the user's inputs, such as a folder of pictures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import RunError
from ..mil.signature import Signature
from . import budgets
from .examination import Examination, examine_batch
from .judge.examples import signature_for_trials
from .probe.subject import Subject
from .probe.trial import Trial
from .probe.trials import TrialMaker


def examine_series(
    subject: Subject, series: Mapping[str, Mapping[str, Any]], seed: int, signature: Signature, examination: Examination
) -> Examination:
    """`series` has the inputs by a label for each. It stops at the first failure, and keeps no inner values."""
    labels = list(series)
    for start in range(0, len(labels), budgets.SERIES_BATCH):
        if any(outcome.fails for outcome in examination.outcomes):
            break
        batch: list[Trial] = []
        for label in labels[start : start + budgets.SERIES_BATCH]:
            sized = signature_for_trials(signature, series[label])
            sequence = next(iter(TrialMaker(subject, sized, series[label], seed)), None)
            if sequence is None:
                raise RunError(f"the source cannot run on {label}", hint="give its other inputs too, with `inputs`")
            batch += [replace(trial, label=label, inner={}) for trial in sequence]
        examination = examine_batch(subject, batch, examination)
    return examination
