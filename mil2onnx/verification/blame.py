"""Says whose fault a located error is, by computing the faulty slice in other ways."""

import bisect
import contextlib
import functools
import math
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

import numpy as np

from .. import reference
from ..errors import Error
from ..mil.ir import Function, Value
from ..mil.printer import to_text
from ..mil.types import NUMPY, Array
from ..runtime.feeds import write_arrays
from ..runtime.providers import CPU, Provider
from .compare import FP16_MAX, inner_difference
from .locate import Finding, Locator, wrongness
from .probes import Opened
from .slices import Flow, exposed
from .trials import Trial
from .verdict import Fault

_MAX_REPRODUCER_ELEMENTS = 1 << 23


class Converter(Protocol):
    def write(self, function: Function, path: Path, *, optimize: bool) -> None:
        """Convert, with the other options of the model that is being judged."""

    def stages(self, function: Function) -> Iterator[tuple[str, Function]]:
        """The name of each pass, and the function after it."""


def describe(finding: Finding, cause: str, detail: str = "") -> Fault:
    op, difference = finding.op, finding.difference
    computing = [o for o in finding.part.body.ops if o.where and not o.kind.startswith(("constexpr_", "cast"))]
    others = [other.name for other in computing if other is not op]
    return Fault(cause, op.name, op.kind, op.where, difference.error, difference.worst, detail, tuple(others))


def blame(finding: Finding, locator: Locator, converter: Converter) -> tuple[Fault, Finding]:
    """The fault, and the finding, which may now be narrower."""
    if locator.provider.name != CPU and _is_right_on_cpu(finding, locator, optimize=True):
        return describe(finding, "provider", locator.provider.name), finding
    if _is_right_on_cpu(finding, locator, optimize=False):
        return describe(finding, "provider", "ONNX Runtime's graph optimiser"), finding
    options = locator.model.record.options
    if options.precision == "fp16" and _leaves_fp16(finding):
        return describe(finding, "rounding"), finding
    with tempfile.TemporaryDirectory(prefix="mil2onnx-", ignore_cleanup_errors=True) as folder:
        if narrower := _converted_alone(finding, locator, converter, Path(folder, "plain.onnx"), optimize=False):
            return describe(narrower, "lowering"), narrower
        if options.optimize:
            if name := _first_wrong_pass(finding, locator, converter):
                return describe(finding, "pass", name), finding
            if _converted_alone(finding, locator, converter, Path(folder, "optimised.onnx"), optimize=True):
                return describe(finding, "lowering", "as the passes leave it"), finding
    return describe(finding, "model"), finding


def _is_right_on_cpu(finding: Finding, locator: Locator, optimize: bool) -> bool:
    model = locator.model
    given = model.without(finding.value, finding.known)
    try:
        view = model.view([finding.value], given, Provider(), optimize)
        got = view.read(locator.trial, given)[finding.value]
    except Error:
        return False
    return wrongness(finding.part, finding.inputs, finding.known, got, locator.tolerance) is None


def _leaves_fp16(finding: Finding) -> bool:
    sizes = []

    def watch(value: Value, array: Array) -> None:
        if array.dtype.kind == "f":
            sizes.append(float(np.abs(array[np.isfinite(array)]).max(initial=0)))

    reference.run(finding.part, finding.inputs, watch=watch)
    return any(size > FP16_MAX or 0 < size < 2.0**-14 for size in sizes)


def _declared_inputs(finding: Finding) -> dict[str, Array]:
    with np.errstate(over="ignore"):
        return {v.name: finding.inputs[v.name].astype(NUMPY[v.dtype], order="C") for v in finding.part.body.inputs}


def _converted_alone(
    finding: Finding, locator: Locator, converter: Converter, path: Path, optimize: bool
) -> Finding | None:
    """What is wrong when the slice is converted anew, as a model of its own."""
    function = exposed(finding.part)
    trial = Trial("", _declared_inputs(finding), locator.trial.seed)
    try:
        converter.write(finding.part.copy(), path, optimize=optimize)
        model = Opened(function, path)
        held = model.view(model.probes, {}, Provider()).read(trial, {})
    except Error:
        return finding
    return Locator(Flow(function), model, Provider(), locator.tolerance, trial).find(held)


def _first_wrong_pass(finding: Finding, locator: Locator, converter: Converter) -> str | None:
    """Tries the slice, which is cheap, and then everything before it too, which a rule may need to see."""
    trial, local = locator.trial, locator.tolerance.local
    # Rounding could explain an error much smaller than the one that was seen.
    seen = max(local, min(finding.difference.error, 1) / 2)
    attempts = [
        (finding.part, finding.inputs, seen),
        (locator.flow.cut(finding.value, {}), trial.inputs, seen),
        (locator.flow.function, trial.inputs, local),
    ]
    for function, inputs, limit in attempts:
        names, stages = [], []
        for name, stage in converter.stages(function.copy()):
            names.append(name)
            stages.append(stage.copy())
        wanted = reference.run(function, inputs, seed=trial.seed, rounded=False)[0]
        is_wrong = functools.partial(_differs, inputs=inputs, wanted=wanted, limit=limit, seed=trial.seed)
        if stages and is_wrong(stages[-1]):
            return names[bisect.bisect_left(stages, True, hi=len(stages) - 1, key=is_wrong)]
    return None


def _differs(
    function: Function, inputs: Mapping[str, Array], wanted: Mapping[str, Array], limit: float, seed: int
) -> bool:
    try:
        got = reference.run(function, inputs, seed=seed, rounded=False)[0]
    except Error:
        return True
    return not all(inner_difference(got[name], want).within(limit) for name, want in wanted.items())


def write_reproducer(finding: Finding, path: Path) -> Path | None:
    """The slice as a program of its own, with its inputs beside it. None if it is too large to be written as text."""
    part = finding.part.copy()
    if sum(math.prod(value.tensor.dims) for value in part.constants()) > _MAX_REPRODUCER_ELEMENTS:
        return None
    for number, value in enumerate(part.body.inputs):
        value.name = f"input_{number}"
    with contextlib.suppress(OSError):
        path.write_text(to_text(part), encoding="utf-8")
        arrays = _declared_inputs(finding).values()
        write_arrays(path.with_suffix(".npz"), {v.name: a for v, a in zip(part.body.inputs, arrays, strict=True)})
        return path
    return None
