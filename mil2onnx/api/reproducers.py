"""Saves the op at which a conversion is wrong. That holds the user's weights and inputs, so it must be asked for."""

import functools
from dataclasses import replace
from pathlib import Path

from ..mil.printer import to_text
from ..report.verdict import Verdict
from ..runtime.arrays import write_arrays
from ..verification.result import Reproducer
from ..write.staging import write_whole

_OFFER = "To save the op for a report, with its weights and inputs, give `reproducer` a file name."


def with_reproducer(verdict: Verdict, reproducer: Reproducer, path: Path | None) -> Verdict:
    """The verdict says where it was saved. With no `path`, it says how to ask for that."""
    if path is None:
        return replace(verdict, summary=f"{verdict.summary} {_OFFER}")
    assert verdict.fault is not None
    inputs = path.with_suffix(".npz")
    write_whole(path, lambda partial: partial.write_text(to_text(reproducer.function), "utf-8"))
    write_whole(inputs, functools.partial(write_arrays, arrays=reproducer.inputs))
    note = f'{path} reproduces the fault, with `inputs="{inputs}"`'
    return replace(verdict, fault=replace(verdict.fault, reproducer=str(path)), notes=[*verdict.notes, note])
