"""Says whose fault a wrong op is, by computing its slice in other ways."""

import bisect
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from ... import reference
from ...analysis.slices import Flow, with_output_ops
from ...errors import Error
from ...inputs.patterns import NamedArrays
from ...mil.ir import Function
from ...mil.traits import Trait
from ...mil.types import Array
from ...runtime.providers import CPU
from .. import limits
from ..compare.measure import inner_difference
from ..judge.locate import Finding, find_wrong_op, leaves_fp16_range, magnitudes, slice_error
from ..probe.model import ProbedModel
from ..probe.subject import Subject
from ..probe.trial import Trial
from ..result import Cause
from .kernels import evaluated_outputs

_REPEATABLE = (Cause.LOWERING, Cause.LOWERING_AFTER_PASSES, Cause.LOWERING_OR_KERNEL, Cause.KERNEL, Cause.PASS)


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
    def is_repeatable(self) -> bool:
        """Whether converting the slice again shows the fault."""
        return self.cause in _REPEATABLE


def blame(subject: Subject, trial: Trial, finding: Finding, converter: Converter) -> Blame:
    if subject.provider.name != CPU and _is_right_on_cpu(subject, trial, finding, optimize=True):
        return Blame(Cause.PROVIDER, finding)
    if _is_right_on_cpu(subject, trial, finding, optimize=False):
        return Blame(Cause.RUNTIME_OPTIMIZER, finding)
    options = subject.model.record.options
    if options.precision == "fp16" and leaves_fp16_range(finding):
        return Blame(Cause.FP16_RANGE, finding)
    if _may_overflow(finding):
        return Blame(Cause.FP32_RANGE, finding)
    if blamed := _blame_new_conversion(subject, trial, finding, converter, optimize=False):
        return blamed
    if options.optimize:
        if pass_name := _wrong_pass(subject, trial, finding, converter):
            return Blame(Cause.PASS, finding, pass_name)
        if blamed := _blame_new_conversion(subject, trial, finding, converter, optimize=True):
            return Blame(Cause.LOWERING_AFTER_PASSES if blamed.cause is Cause.LOWERING else blamed.cause, finding)
    return Blame(Cause.MODEL, finding)


def _may_overflow(finding: Finding) -> bool:
    """Whether it takes statistics of values whose squares fp32 cannot hold. The reference adds them up in fp64."""
    takes_squares = finding.op.has(Trait.NORMALIZES) or finding.op.kind in ("reduce_l2_norm", "l2_pool")
    return takes_squares and max(magnitudes(finding), default=0) > limits.LARGEST_SQUARED


def _is_right_on_cpu(subject: Subject, trial: Trial, finding: Finding, *, optimize: bool) -> bool:
    known = subject.model.apart_from(finding.value, finding.known)
    try:
        observed = subject.on_cpu().read([finding.value], known, trial, optimize=optimize)
    except Error:
        return False
    return slice_error(finding.part, finding.inputs, finding.known, observed[finding.value], subject) is None


def _blame_new_conversion(
    subject: Subject, trial: Trial, finding: Finding, converter: Converter, *, optimize: bool
) -> Blame | None:
    """What is wrong when the slice is converted as a model of its own. None if nothing is."""
    flow = Flow(with_output_ops(finding.part))
    slice_trial = Trial(trial.label, NamedArrays(finding.typed_inputs()), trial.seed)
    with tempfile.TemporaryDirectory(prefix="mil2onnx-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "slice.onnx")
        try:
            converter.write(finding.part.copy(), path, optimize=optimize)
        except (Error, OSError):
            return Blame(Cause.UNBLAMED, finding)
        alone = replace(subject.on_cpu(), flow=flow, model=ProbedModel(flow.function, path), random_values=())
        try:
            narrower = find_wrong_op(alone, slice_trial, alone.read(alone.model.probes, {}, slice_trial))
        except Error:
            narrower = finding
        return Blame(_graph_or_kernel(alone, slice_trial), narrower) if narrower else None


def _graph_or_kernel(alone: Subject, trial: Trial) -> Cause:
    """For a slice that ONNX Runtime gets wrong."""
    outputs = evaluated_outputs(alone.model, trial.inputs)
    if outputs is None:
        return Cause.LOWERING_OR_KERNEL
    name, value = next(iter(alone.model.outputs.items()))
    is_right = slice_error(alone.flow.cut(value, ()), trial.inputs, {}, outputs[name], alone) is None
    return Cause.KERNEL if is_right else Cause.LOWERING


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
