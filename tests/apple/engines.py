"""Runs one check on every engine, and keeps what went wrong on each."""

import itertools
from collections.abc import Callable

import numpy as np

_AGREEMENT = 2e-3  # two of fp16's steps, as an fp16 output may round either way


class Mismatch(AssertionError):
    """A comparison that failed, with the largest absolute difference in any of its outputs."""

    def __init__(self, error: AssertionError, outputs: dict, expected: dict) -> None:
        super().__init__(str(error))
        self.outputs = outputs
        self.difference = max(_largest_difference(outputs[name], want) for name, want in expected.items())

    def agrees_with(self, other: "Mismatch") -> bool:
        return all(
            np.shape(got) == np.shape(other.outputs[name])
            and np.allclose(got, other.outputs[name], rtol=_AGREEMENT, atol=_AGREEMENT, equal_nan=True)
            for name, got in self.outputs.items()
        )


def _largest_difference(got, want) -> float:
    """An infinity counts as the largest fp32 number. Another shape, or a NaN on one side alone, is infinitely far."""
    got, want = np.atleast_1d(got), np.atleast_1d(want)
    if got.shape != want.shape or (np.isnan(got) != np.isnan(want)).any():
        return np.inf
    got, want = (np.nan_to_num(values.astype(np.float32)).astype(np.float64) for values in (got, want))
    return float(np.abs(got - want).max(initial=0))


class Engines:
    """The engines of one case. The errors stay on record, even if the case's test catches them."""

    def __init__(self, providers: list[str]) -> None:
        self.providers = providers
        self.errors: list[BaseException] = []
        self.disagreement: str | None = None  # fails the case, whatever excuse it has

    def check_each(self, check: Callable[[str], object]):
        """Calls `check` with each provider. Raises the first error after all have run, or returns the last result."""
        result, errors = None, {}
        for provider in self.providers:
            try:
                result = check(provider)
            except Exception as error:
                errors[provider] = error
        self.raise_first(errors)
        return result

    def raise_first(self, errors: dict[str, BaseException]) -> None:
        """Records the error of each provider that failed a check, and raises the first."""
        if not errors:
            return
        for provider, error in errors.items():
            error.add_note(f"provider: {provider}")
            self.errors.append(error)
        mismatches = [error for error in errors.values() if isinstance(error, Mismatch)]
        if len(errors) < len(self.providers):
            self.disagreement = f"only some engines fail: {', '.join(errors)}"
        elif len({type(error) for error in errors.values()}) > 1:
            self.disagreement = "the engines fail in different ways"
        elif not all(one.agrees_with(other) for one, other in itertools.pairwise(mismatches)):
            self.disagreement = "the engines differ from each other too"
        raise next(iter(errors.values()))
