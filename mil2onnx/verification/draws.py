"""Random ops. Each is judged by its distribution; the rest of the model is then given the reference's draws."""

import math

import numpy as np

from .. import reference
from ..mil.ir import Block, Op, Value
from ..mil.types import Array
from .compare import Difference
from .cost import Meter
from .locate import Finding, Locator
from .probes import Opened
from .slices import Flow, principal

_FALSE_ALARMS = 1e-9  # the chance that one test fails a right model
_SAMPLES = 20_000
_MAX_RUNS = 500
_MAX_WORK = 1e9


def _is_random(op: Op) -> bool:
    return any(inner.kind.startswith("random_") for inner in Block([], [op], []).walk())


def random_values(flow: Flow, model: Opened) -> list[Value]:
    """The first values of the model that chance reaches."""
    return flow.nearest([v for op in flow.function.body.ops if _is_random(op) for v in op.outputs], model.probes)


def distance(got: Array, want: Array, slack: float) -> float:
    """Kolmogorov and Smirnov's statistic over its critical value. Numbers within `slack` count as equal."""
    left, right = np.sort(got.astype(np.float64).ravel()), np.sort(want.astype(np.float64).ravel())
    if not left.size or not right.size:
        return 0.0 if left.size == right.size else math.inf
    gap = max(
        float((np.arange(1, a.size + 1) / a.size - np.searchsorted(b, a + slack, "right") / b.size).max())
        for a, b in ((left, right), (right, left))
    )
    return gap / math.sqrt(-math.log(_FALSE_ALARMS / 2) / 2 * (1 / left.size + 1 / right.size))


def judge_draws(locator: Locator, value: Value) -> tuple[Finding | None, bool]:
    """A fault in the distribution of one value, and whether enough draws could be made to have shown one."""
    model, trial = locator.model, locator.trial
    known = model.without(value, trial.draws)
    part = locator.flow.cut(value, known)
    inputs = {v.name: known[v] if v in known else trial.inputs[v.name] for v in part.body.inputs}
    meter = Meter()
    wants = [reference.run(part, inputs, tap=meter, seed=trial.seed)[0][part.output_names[0]]]
    # The elements of one draw are independent. Those of anything made from it need not be.
    is_draw = principal(part).kind.startswith("random_")
    runs = math.ceil(_SAMPLES / max(wants[0].size, 1)) if is_draw else _MAX_RUNS
    runs = max(min(runs, _MAX_RUNS, int(_MAX_WORK / meter.work)), 1)
    wants += [reference.run(part, inputs, seed=trial.seed + run)[0][part.output_names[0]] for run in range(1, runs)]
    view = model.view([value], known, locator.provider)
    gots = [view.read(trial, known)[value] for _ in wants]
    if wants[0].dtype.kind == "O":
        labels = {label: number for number, label in enumerate({x for a in gots + wants for x in a.flat})}
        gots, wants = ([np.array([labels[x] for x in a.flat]) for a in side] for side in (gots, wants))
    pooled = [np.concatenate([array.ravel() for array in side]).astype(np.float64) for side in (gots, wants)]
    slack = (
        locator.tolerance.limit * float(np.abs(pooled[1]).mean())
        if wants[0].dtype.kind == "f" and pooled[1].size
        else 0
    )
    if len({array.shape for array in wants}) == 1 and gots[0].shape != wants[0].shape and runs > 1:
        score = math.inf
    elif is_draw:
        score = distance(pooled[0], pooled[1], slack)
    else:
        left, right = (np.array([_summary(array) for array in side]) for side in (gots, wants))
        score = max(distance(a, b, slack) for a, b in zip(left.T, right.T, strict=True))
    enough = (pooled[1].size if is_draw else runs) >= 100
    if score <= 1:
        return None, enough
    got, want = (f"mean {side.mean():.4g} and deviation {side.std():.4g}" for side in pooled)
    return Finding(value, part, dict(known), inputs, Difference(score, f"{got}, not {want}", False)), enough


def _summary(array: Array) -> list[float]:
    flat = array.astype(np.float64).ravel()
    return [flat.mean(), flat.std(), flat[0], flat[-1]] if flat.size else [0.0] * 4
