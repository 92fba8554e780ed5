"""Whether agreeing with the reference on some trials proves anything."""

import itertools
from collections.abc import Sequence

import numpy as np

from .. import reference
from ..mil.program import Function, Op, Value
from ..mil.types import Array, is_float
from .slices import Flow
from .trials import Trial
from .undefined import DETECTORS

_CHUNK = 1 << 22


def has_nan(trial: Trial) -> bool:
    return any(array.dtype.kind == "f" and np.isnan(array).any() for array in trial.wanted.values())


def _numbers(array: Array) -> Array:
    return array[np.isfinite(array)] if array.dtype.kind == "f" else array.ravel()


class Evidence:
    def __init__(self, flow: Flow, probed: Sequence[Value]) -> None:
        function = self._function = flow.function
        varying = flow.descendants(function.body.inputs)
        self._outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
        self._dependent = [name for name, value in self._outputs.items() if value in varying]
        # A detector may rightly find nothing in noise. Its candidates then stand in for its results.
        detectors = [value.op for value in varying if value.op is not None and value.op.kind in DETECTORS]
        scores = [value for op in detectors for value in op.operands()[:2] if value in varying]
        self._candidates = [value for value in probed if value in scores or (value.op and any(
            result in scores for user in flow.users.get(value, ()) for result in user.outputs))]  # fmt: skip

    def silent(self, trials: Sequence[Trial]) -> dict[str, str]:
        """The outputs that these trials say nothing about, and why."""
        found = {}
        for name in self._outputs:
            arrays = [trial.wanted[name] for trial in trials]
            if any(array.size for array in arrays) and not any(_numbers(array).size for array in arrays):
                is_nan = any(np.isnan(array).any() for array in arrays)
                if is_nan or name in self._dependent:
                    found[name] = "all NaN" if is_nan else "all infinite"
            elif name in self._dependent and not _varies(arrays, trials[0].is_users and len(trials) <= 3):
                found[name] = "constant" if any(array.size for array in arrays) else "empty"
        return found

    def suffices(self, trials: Sequence[Trial]) -> bool:
        silent = self.silent(trials)
        if any(name not in silent for name in self._dependent or self._outputs):
            return True
        return "all NaN" not in silent.values() and any(
            _varies([trial.inner[value]], False)
            for trial in trials
            for value in self._candidates
            if value in trial.inner
        )

    def explain(self, trials: Sequence[Trial]) -> str:
        """Why nothing was proved, and what to do."""
        silent = self.silent(trials)
        said = ", ".join(f"'{name}' is {why}" for name, why in itertools.islice(silent.items(), 4))
        said = f"Nothing could be proved: in the source itself, {said} for every input tried."
        if "all NaN" not in silent.values():
            return f"{said} The outputs should depend on the inputs: give real ones with --inputs."
        if broken := [value.name for value in self._function.constants() if _holds_nan(value)]:
            listed = ", ".join(f"'{name}'" for name in broken[:3]) + (", ..." if len(broken) > 3 else "")
            return f"{said} {len(broken)} of its constants hold NaN ({listed}): export the model again."
        origin = _first_nan(self._function, trials[0])
        place = f" The first NaN comes from {origin!r} ({origin.where})." if origin else ""
        return f"{said}{place} Give real inputs with --inputs."


def _varies(arrays: Sequence[Array], is_given: bool) -> bool:
    """Between trials, where two have one shape, and otherwise between elements."""
    alike = [(a, b) for a, b in itertools.combinations(arrays, 2) if a.shape == b.shape and a.size]
    if alike and not is_given:
        return any(((a != b) & (a == a) & (b == b)).any() for a, b in alike)
    numbers = [found for found in map(_numbers, arrays) if found.size]
    if is_given and any(array.size == 1 for array in arrays) and numbers:
        return True
    return any((found != numbers[0][0]).any() for found in numbers)


def _holds_nan(value: Value) -> bool:
    constant, size = value.constant, value.tensor.size
    assert constant is not None
    return is_float(value.dtype) and any(
        np.isnan(constant.flat(start, min(start + _CHUNK, size))).any() for start in range(0, size, _CHUNK)
    )


def _first_nan(function: Function, trial: Trial) -> Op | None:
    found: list[Op | None] = []

    def watch(value: Value, array: Array) -> None:
        if not found and array.dtype.kind == "f" and np.isnan(array).any():
            found.append(value.op)

    reference.run(function, trial.inputs, watch=watch, seed=trial.seed)
    return found[0] if found else None
