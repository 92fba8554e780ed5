"""Says whose fault a located error is, by computing the faulty slice in other ways."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from .. import reference
from ..errors import Error
from ..mil.printer import to_text
from ..mil.program import Function, Value
from ..mil.types import NUMPY, Array
from ..runtime.feeds import write_arrays
from ..runtime.providers import CPU, Provider
from .compare import inner_difference
from .locate import Finding, Locator, wrongness
from .probes import Opened
from .slices import Flow, exposed
from .trials import Trial
from .verdict import Fault

_MAX_REPRODUCER_ELEMENTS = 1 << 23
_FP16_MAX = 65504


class Converter(Protocol):
    def write(self, function: Function, path: Path, *, optimize: bool) -> None:
        """Convert, with the other options of the model that is being judged."""

    def stages(self, function: Function) -> Iterator[tuple[str, Function]]:
        """The name of each pass, and the function after it."""


def describe(finding: Finding, cause: str, detail: str = "") -> Fault:
    op, difference = finding.op, finding.difference
    others = [o.name for o in finding.part.body.ops if o is not op and o.where and not o.kind.startswith("constexpr_")]
    return Fault(cause, op.name, op.kind, op.where, difference.error, difference.worst, detail, tuple(others))


def blame(finding: Finding, locator: Locator, converter: Converter) -> tuple[Fault, Finding]:
    """The fault, and the finding, which may now be narrower."""
    if locator.provider.name != CPU and _is_right_on_cpu(finding, locator, optimize=True):
        return describe(finding, "provider", locator.provider.name), finding
    if _is_right_on_cpu(finding, locator, optimize=False):
        return describe(finding, "provider", "ONNX Runtime's graph optimiser"), finding
    options = locator.model.record.options
    if options.precision == "fp16" and _leaves_fp16(finding):
        return describe(finding, "rounding", "its values are beyond the range of fp16"), finding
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
    tensor = model.probes[finding.value].tensor
    given = {value: array for value, array in finding.known.items() if model.inner[value].tensor != tensor}
    try:
        view = model.view([finding.value], given, Provider(), optimize)
        got = view.read(model.feeds(locator.trial.inputs), given)[finding.value]
    except Error:
        return False
    return wrongness(finding.part, finding.inputs, finding.known, got, locator.tolerance) is None


def _leaves_fp16(finding: Finding) -> bool:
    sizes = []

    def watch(value: Value, array: Array) -> None:
        if array.dtype.kind == "f":
            sizes.append(float(np.abs(array[np.isfinite(array)]).max(initial=0)))

    reference.run(finding.part, finding.inputs, watch=watch)
    return any(size > _FP16_MAX or 0 < size < 2.0**-14 for size in sizes)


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
        held = model.view(model.probes, {}, Provider()).read(model.feeds(trial.inputs), {})
    except Error:
        return finding
    return Locator(Flow(function), model, Provider(), locator.tolerance, trial).find(held)


def _first_wrong_pass(finding: Finding, locator: Locator, converter: Converter) -> str | None:
    """Tries the slice, which is cheap, and then everything before it too, which a rule may need to see."""
    whole = locator.flow.cut(finding.value, {})
    attempts = [(finding.part, finding.inputs), (whole, locator.trial.inputs)]
    attempts.append((locator.flow.function, locator.trial.inputs))
    # Noise could explain a smaller error than half of the one that was seen.
    limit = max(locator.tolerance.local, min(finding.difference.error, 1) / 2)
    for function, inputs in attempts:
        wanted = reference.run(function, inputs, seed=locator.trial.seed, rounded=False)[0]
        if function is locator.flow.function:
            limit = locator.tolerance.local

        def is_wrong(stage: Function) -> bool:
            try:
                got = reference.run(stage, inputs, seed=locator.trial.seed, rounded=False)[0]  # noqa: B023
            except Error:
                return True
            return not all(inner_difference(got[name], want).within(limit) for name, want in wanted.items())  # noqa: B023

        stages = [(name, stage.copy()) for name, stage in converter.stages(function.copy())]
        if stages and is_wrong(stages[-1][1]):
            low, high = 0, len(stages) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if is_wrong(stages[middle][1]) else (middle + 1, high)
            return stages[low][0]
    return None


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
