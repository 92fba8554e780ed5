"""Whether a source's outputs depend on rounding its inner fp16 values, as a device may and neither engine does.

It says nothing about the converted model, so it never fails one.
"""

import math
from collections.abc import Sequence

from ... import reference
from ...errors import RunError
from ...inputs.patterns import NamedArrays
from ...inputs.work import CHEAP_WORK
from ...mil.ir import Op, Value
from ...mil.traits import Trait
from ...mil.types import NARROW_FLOATS, Array
from .. import budgets, limits
from ..compare.measure import inner_difference
from ..compare.runs import output_differences
from ..probe.subject import Subject
from ..probe.trial import Trial
from ..result import Sensitivity


def measure_sensitivity(subject: Subject, trials: Sequence[Trial]) -> Sensitivity | None:
    """At its worst over the ordinary trials that are affordable. None without one, or with nothing to round."""
    body = subject.flow.function.body
    if not any(value.dtype in NARROW_FLOATS for op in body.walk() if not op.has(Trait.MOVES) for value in op.outputs):
        return None
    measured: list[Sensitivity | None] = []
    work = 0
    for trial in trials:
        budget = CHEAP_WORK if measured else budgets.SENSITIVITY_WORK
        if not trial.is_extreme and work + trial.work <= budget:
            work += trial.work
            subject.progress("rounding every fp16 value in the reference")
            measured.append(_measure(subject, trial))
    return max(filter(None, measured), key=lambda sensitivity: sensitivity.error, default=None)


def _measure(subject: Subject, trial: Trial) -> Sensitivity | None:
    flow = subject.flow
    # Any rounding reorders a detector's boxes, so its candidates stand in for them.
    suppressed = flow.descendants(
        value for op in flow.function.body.ops if op.has(Trait.SUPPRESSES) for value in op.outputs
    )
    outputs = {name: value for name, value in subject.model.outputs.items() if value not in suppressed}
    outputs = {name: value for name, value in outputs.items() if name not in subject.random_outputs}
    wants = {name: trial.outputs.stored[name] for name in outputs}
    if suppressed:
        outputs |= {value.name: value for value in trial.before_decisions}
        wants |= {value.name: array for value, array in trial.before_decisions.items()}
    parting: list[Op | None] = []

    def find_parting(value: Value, array: Array) -> Array | None:
        want = trial.inner.get(value)
        if not parting and want is not None and not inner_difference(array, want).within(limits.FP16_SENSITIVITY):
            parting.append(value.op)
        return trial.draws.get(value)

    try:
        rounded, _ = reference.run(
            flow.cut_all(outputs, ()),
            trial.inputs,
            watch=find_parting,
            watched=trial.inner.keys() | trial.draws.keys(),
            seed=trial.seed,
            rounded=False,
            arithmetic=reference.Arithmetic.DECLARED,
        )
    except RunError:
        return Sensitivity(trial.label, next(iter(outputs)), math.inf, next(iter(parting), None))
    differences = output_differences(subject, trial.inputs.results(rounded), NamedArrays(wants))
    worst = max(differences, key=lambda name: differences[name].error, default=None)
    return (
        None if worst is None else Sensitivity(trial.label, worst, differences[worst].error, next(iter(parting), None))
    )
