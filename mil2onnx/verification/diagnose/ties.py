"""Tells whether outputs differ only because a discontinuous op went the other way on a near tie."""

from dataclasses import dataclass

from ... import reference
from ...errors import RunError
from ...mil.ir import Function, Op, Value
from ...mil.types import Array
from ..compare.measure import difference
from ..slices import computing_op
from ..subject import Subject
from ..trial import Trial
from .undefined import may_differ


@dataclass(frozen=True)
class Replay:
    """A run of the reference that decides every near tie as the model did."""

    flipped: tuple[Op, ...]  # the ops that went the other way
    dependent_outputs: frozenset[str]  # those that depend on a decision
    reference_outputs: dict[str, Array]
    model_outputs: dict[str, Array]  # from the run that showed its decisions


def replay_ties(subject: Subject, trial: Trial) -> Replay | None:
    """None if there is nothing to decide, or if a decision was made on operands that are past the limit."""
    flow, model, tolerance = subject.flow, subject.model, subject.tolerance
    # A decision is the first value that the model holds after a discontinuous op. Each has its slice.
    after_jumps = [value for op in flow.function.body.ops if may_differ(op) for value in op.outputs]
    decisions = {
        value: flow.cut(value, model.inner)
        for value in flow.nearest(after_jumps, model.probes)
        if value not in subject.random_values
    }
    if not decisions or not model.inner:
        return None
    operands = {value for part in decisions.values() for value in part.body.inputs if value in model.inner}
    wanted = [value for value in model.probes if value in decisions or value in operands or value not in model.inner]
    flipped: list[Value] = []
    wrong_operands: set[Value] = set()

    def take_decisions(value: Value, want: Array) -> Array | None:
        if value in decisions:
            measured = difference(observed[value], want)
            if not measured.within(tolerance.op_limit):
                flipped.append(value)
            # Even one small step, such as a quantizer's, is taken over: later ones would multiply it.
            if measured.error:
                return observed[value] if value.tensor.admits(observed[value].shape) else None
        elif value in operands and not difference(observed[value], want).within(tolerance.limit):
            wrong_operands.add(value)
        return trial.draws.get(value)

    try:
        observed = subject.read(wanted, trial.draws, trial)
        outputs, _ = reference.run(flow.function, trial.inputs, watch=take_decisions, seed=trial.seed, rounded=False)
    except RunError:
        return None
    flipped_parts = [decisions[value] for value in flipped]
    if any(not wrong_operands.isdisjoint(part.body.inputs) for part in flipped_parts):
        return None
    dependent = flow.descendants(decisions)
    return Replay(
        flipped=tuple(dict.fromkeys(map(_deciding_op, flipped_parts))),
        dependent_outputs=frozenset(name for name, value in model.outputs.items() if value in dependent),
        reference_outputs=outputs,
        model_outputs=model.by_output_name(observed),
    )


def _deciding_op(part: Function) -> Op:
    return next(filter(may_differ, part.body.ops), computing_op(part))
