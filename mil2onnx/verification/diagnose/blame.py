"""Says whose fault a wrong op is, by computing its slice in other ways."""

import bisect
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from ... import reference
from ...errors import Error
from ...mil.ir import Function
from ...mil.types import Array
from ...runtime.providers import CPU
from ..compare.measure import inner_difference
from ..patterns import NamedArrays
from ..probes import ProbedModel
from ..result import Cause
from ..slices import Flow, with_output_ops
from ..subject import Subject
from ..trial import Trial
from .locate import Finding, find_wrong_op, leaves_fp16_range, slice_error


class Converter(Protocol):
    def write(self, function: Function, path: Path, *, optimize: bool) -> None:
        """Convert, with the other options of the model that is being verified."""

    def stages(self, function: Function) -> Iterator[tuple[str, Function]]:
        """The name of each pass, and the function after it."""


@dataclass(frozen=True)
class Blame:
    cause: Cause
    finding: Finding  # it may be narrower than the one that the search made
    pass_name: str | None = None

    @property
    def is_converters(self) -> bool:
        """Whether converting the slice again shows the fault."""
        return self.cause in (Cause.LOWERING, Cause.LOWERING_AFTER_PASSES, Cause.PASS)


def blame(subject: Subject, trial: Trial, finding: Finding, converter: Converter) -> Blame:
    if subject.provider.name != CPU and _is_right_on_cpu(subject, trial, finding, optimize=True):
        return Blame(Cause.PROVIDER, finding)
    if _is_right_on_cpu(subject, trial, finding, optimize=False):
        return Blame(Cause.RUNTIME_OPTIMIZER, finding)
    options = subject.model.record.options
    if options.precision == "fp16" and leaves_fp16_range(finding):
        return Blame(Cause.FP16_RANGE, finding)
    if narrower := _find_in_new_conversion(subject, trial, finding, converter, optimize=False):
        return Blame(Cause.LOWERING, narrower)
    if options.optimize:
        if pass_name := _wrong_pass(subject, trial, finding, converter):
            return Blame(Cause.PASS, finding, pass_name)
        if _find_in_new_conversion(subject, trial, finding, converter, optimize=True):
            return Blame(Cause.LOWERING_AFTER_PASSES, finding)
    return Blame(Cause.MODEL, finding)


def _is_right_on_cpu(subject: Subject, trial: Trial, finding: Finding, *, optimize: bool) -> bool:
    known = subject.model.apart_from(finding.value, finding.known)
    try:
        observed = subject.on_cpu().read([finding.value], known, trial, optimize=optimize)
    except Error:
        return False
    return slice_error(finding.part, finding.inputs, finding.known, observed[finding.value], subject) is None


def _find_in_new_conversion(
    subject: Subject, trial: Trial, finding: Finding, converter: Converter, *, optimize: bool
) -> Finding | None:
    """What is wrong when the slice is converted as a model of its own."""
    flow = Flow(with_output_ops(finding.part))
    slice_trial = Trial(trial.label, NamedArrays(finding.typed_inputs()), trial.seed)
    with tempfile.TemporaryDirectory(prefix="mil2onnx-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "slice.onnx")
        try:
            converter.write(finding.part.copy(), path, optimize=optimize)
            alone = replace(subject.on_cpu(), flow=flow, model=ProbedModel(flow.function, path), random_values=())
            observed = alone.read(alone.model.probes, {}, slice_trial)
        except Error:
            return finding
        return find_wrong_op(alone, slice_trial, observed)


def _wrong_pass(subject: Subject, trial: Trial, finding: Finding, converter: Converter) -> str | None:
    """Tries the slice, which is cheap, and then more and more of the source, which a rule may need to see."""
    op_limit = subject.tolerance.op_limit
    # Rounding could explain an error much smaller than the one that was seen.
    half_of_seen = max(op_limit, min(finding.difference.error, 1) / 2)
    return (
        _bisect_passes(converter, finding.part, finding.inputs, trial.seed, half_of_seen)
        or _bisect_passes(converter, subject.flow.cut(finding.value, {}), trial.inputs, trial.seed, half_of_seen)
        or _bisect_passes(converter, subject.flow.function, trial.inputs, trial.seed, op_limit)
    )


def _bisect_passes(
    converter: Converter, function: Function, inputs: Mapping[str, Array], seed: int, limit: float
) -> str | None:
    """The first pass after which the reference's own outputs are past the limit."""
    names, stages = [], []
    for name, stage in converter.stages(function.copy()):
        names.append(name)
        stages.append(stage.copy())
    before, _ = reference.run(function, inputs, seed=seed, rounded=False)

    def is_wrong(stage: Function) -> bool:
        try:
            after, _ = reference.run(stage, inputs, seed=seed, rounded=False)
        except Error:
            return True
        return not all(inner_difference(after[name], want).within(limit) for name, want in before.items())

    if not stages or not is_wrong(stages[-1]):
        return None
    return names[bisect.bisect_left(stages, True, hi=len(stages) - 1, key=is_wrong)]
