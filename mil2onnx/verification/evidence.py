"""Whether agreeing with the reference on some trials proves anything."""

import functools
import itertools
from collections.abc import Collection, Sequence

import numpy as np

from .. import reference
from ..mil.ir import Function, Op, Value
from ..mil.types import Array, is_float
from .slices import Flow
from .trials import Trial
from .undefined import DETECTORS, holds_nan

NAN = "all NaN"
_CHUNK = 1 << 22


class Evidence:
    def __init__(self, flow: Flow, probed: Collection[Value]) -> None:
        function = self._function = flow.function
        varying = flow.descendants(function.body.inputs)
        self._outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
        self._dependent = [name for name, value in self._outputs.items() if value in varying and 0 not in value.shape]
        # A detector may rightly find nothing in noise. Its candidates then stand in for its results.
        detectors = [op.output for op in function.body.ops if op.kind in DETECTORS]
        self._candidates = [
            value for result in detectors for value in flow.cut(result, probed).body.inputs if value in varying
        ]

    def silent(self, trials: Sequence[Trial]) -> dict[str, str]:
        """The outputs that these trials say nothing about, and why."""
        found = {}
        is_given = all(trial.is_users for trial in trials)
        for name in self._outputs:
            arrays = [trial.wanted[name] for trial in trials if trial.wanted[name].size]
            if arrays and all(array.dtype.kind == "f" and np.isnan(array).all() for array in arrays):
                found[name] = NAN
            elif name in self._dependent and not _varies(arrays, is_given):
                found[name] = "constant" if arrays else "empty"
        return found

    def suffices(self, trials: Sequence[Trial]) -> bool:
        silent = self.silent(trials)
        if not trials or NAN in silent.values():
            return False
        if not self._dependent or any(name not in silent for name in self._dependent):
            return True
        return any(_varies([t.inner[value] for t in trials if value in t.inner], False) for value in self._candidates)

    @functools.cached_property
    def nan_constants(self) -> list[str]:
        def is_broken(value: Value) -> bool:
            assert value.constant is not None
            size = value.tensor.size
            return any(holds_nan(value.constant.flat(at, min(at + _CHUNK, size))) for at in range(0, size, _CHUNK))

        return [value.name for value in self._function.constants() if is_float(value.dtype) and is_broken(value)]

    def explain(self, trials: Sequence[Trial]) -> str:
        """Why nothing was proved, and what to do."""
        silent = self.silent(trials)
        shown = sorted(silent.items(), key=lambda item: item[1] != NAN)[:4]
        said = ", ".join(f"'{name}' is {why}" for name, why in shown)
        said = f"Nothing could be proved: in the source itself, {said} for every input tried."
        if NAN not in silent.values():
            return f"{said} The outputs should depend on the inputs: give real ones with `inputs`."
        if broken := self.nan_constants:
            listed = ", ".join(f"'{name}'" for name in broken[:3]) + (", ..." if len(broken) > 3 else "")
            return f"{said} NaN is stored in {len(broken)} of its constants ({listed}): export the model again."
        origin = first_nan(self._function, trials[0])
        if origin is None:
            return f"{said} Give real inputs with `inputs`."
        said = f"{said} The first NaN comes from {origin!r} ({origin.where})"
        constants = [value.constant.array() for value in origin.operands() if value.constant and is_float(value.dtype)]
        if origin.kind == "mul" and any(np.isinf(values).any() for values in constants):
            return f"{said}, which multiplies 0 by infinity: export the model again with a mask value that fits fp16."
        return f"{said}: give real inputs with `inputs`."


def _varies(arrays: Sequence[Array], is_given: bool) -> bool:
    """Between trials, where several have one shape, and otherwise between elements.

    A user's inputs may be a single example, and then a single number cannot vary.
    """
    lone: list[Array] = []
    for _, group in itertools.groupby(sorted(arrays, key=np.shape), np.shape):
        first, *others = group
        if is_given or not others:
            lone += [a[np.isfinite(a)] if a.dtype.kind == "f" else a.ravel() for a in (first, *others)]
            if is_given and first.size == 1 and lone[-1].size:
                return True
        elif any(((a != b) & (a == a) & (b == b)).any() for a, b in itertools.combinations([first, *others], 2)):
            return True
    lone = [numbers for numbers in lone if numbers.size]
    return any((numbers != lone[0][0]).any() for numbers in lone)


def first_nan(function: Function, trial: Trial) -> Op | None:
    found: list[Op | None] = []

    def watch(value: Value, array: Array) -> None:
        if not found and holds_nan(array):
            found.append(value.op)

    reference.run(function, trial.inputs, watch=watch, seed=trial.seed)
    return found[0] if found else None
