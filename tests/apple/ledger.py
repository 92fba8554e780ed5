"""Excuses for cases that fail through no fault of the engines, and the account of how a run used them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .engines import Engines, Mismatch


@dataclass(frozen=True, kw_only=True)
class Excuse:
    """Covers wrong values up to `difference`, errors that match `error`, and nothing else."""

    cases: str  # a pattern, searched for in the case's name
    difference: float | None = None  # the most that any element of any output may be off
    error: str | None = None  # a pattern, searched for in "TypeOfError: message"
    reason: str
    always_fails: bool = True  # False where the case's random draws decide
    in_default_sample: bool = True  # False if it takes another seed, or --all, to meet such a case

    def names(self, case: str) -> bool:
        return re.search(self.cases, case) is not None

    def covers(self, error: BaseException) -> bool:
        if isinstance(error, Mismatch):
            return self.difference is not None and error.difference <= self.difference
        return self.error is not None and bool(re.search(self.error, f"{type(error).__name__}: {error}", re.DOTALL))


class Ledger:
    def __init__(self, excuses: Sequence[Excuse]) -> None:
        self.excuses = excuses
        self._uses: Counter[Excuse] = Counter()
        self._passed: list[str] = []

    def excuse(self, case: str, error: BaseException, engines: Engines) -> str | None:
        """The reason why a case ended with this error. One excuse must cover that, and each engine's errors."""
        if engines.disagreement:
            return None
        for excuse in self.excuses:
            if excuse.names(case) and all(map(excuse.covers, [error, *engines.errors])):
                self._uses[excuse] += 1
                return excuse.reason
        return None

    def note_pass(self, case: str) -> None:
        self._passed.append(case)

    def needless(self) -> list[str]:
        """A problem for each case that passed, though an excuse says that it cannot."""
        return [
            f"stale excuse: {case} passes, so narrow or remove {excuse.cases!r}"
            for excuse in self.excuses
            for case in self._passed
            if excuse.always_fails and excuse.names(case)
        ]

    def unused(self, whole_grids: bool) -> list[str]:
        """A problem for each excuse that excused nothing. Only for a run of all tests: the default sample, or --all."""
        return [
            f"stale excuse: {excuse.cases!r} excused nothing, so remove it"
            for excuse in self.excuses
            if not self._uses[excuse] and (whole_grids or excuse.in_default_sample)
        ]
