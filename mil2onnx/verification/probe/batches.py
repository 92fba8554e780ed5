"""Decides how many trials the model is run on."""

from collections.abc import Iterator
from dataclasses import replace

from .. import budgets
from ..judge.evidence import Evidence
from ..result import OutputStatus
from .trial import Trial


def next_batch(sequences: Iterator[list[Trial]], evidence: Evidence, wanted: int, least: int) -> list[Trial]:
    """Enough trials to say something about every output.

    It takes up to `wanted` sequences while they are cheap, and cost alone does not stop it before `least`.
    """
    clean: list[Trial] = []
    with_nan: list[Trial] = []  # used only if the clean ones prove nothing
    count, work, free_bytes = 0, 0, budgets.BATCH_BYTES
    for sequence in sequences:
        count += 1  # noqa: SIM113 - `enumerate` would keep alive the inner values that are dropped here
        work += sum(trial.work for trial in sequence)
        if _is_clean(sequence):
            sequence = _within(free_bytes, sequence)
            free_bytes -= sum(map(_inner_bytes, sequence))
            clean += sequence
        else:
            sequence = _within(0 if with_nan else free_bytes, sequence)
            with_nan += sequence

        uninformative = evidence.uninformative(clean or with_nan)
        if OutputStatus.ALL_NAN in uninformative.values() and count > 1 and evidence.nan_constants:
            break  # no input will help
        is_costly = work > budgets.VARIETY_WORK and count >= least
        if clean and not uninformative and (count >= wanted or is_costly):
            break
        # Some outputs may still be constant.
        has_tried_enough = count >= wanted or (is_costly and (count > 1 or work > budgets.PATIENCE_WORK))
        if has_tried_enough and evidence.is_promising(clean):
            break
        if work > budgets.MOST_BATCH_WORK and count > 1:
            break
    return clean if evidence.is_promising(clean) else clean + with_nan


def _is_clean(sequence: list[Trial]) -> bool:
    """Whether its outputs are free of NaN. The user's inputs are used whatever they give."""
    return sequence[0].is_users or not any(trial.has_nan for trial in sequence)


def _inner_bytes(trial: Trial) -> int:
    return sum(array.nbytes for array in trial.inner.values())


def _within(free_bytes: int, sequence: list[Trial]) -> list[Trial]:
    """The same trials, without the inner values of those that do not fit."""
    trimmed = []
    for trial in sequence:
        if _inner_bytes(trial) > free_bytes:
            trimmed.append(replace(trial, inner={}))
        else:
            trimmed.append(trial)
            free_bytes -= _inner_bytes(trial)
    return trimmed
