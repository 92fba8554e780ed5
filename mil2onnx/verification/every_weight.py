"""Gives each layer of a small model made-up operands, on which every one of its weights counts.

Noise can leave a channel dead or a gate saturated that real data uses. A wrong weight there would change no trial.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ..errors import RunError
from ..inputs.patterns import NamedArrays
from ..inputs.work import CHEAP_WORK
from ..mil.ir import Op, Value
from ..mil.trace import producer, source_of
from ..mil.traits import Trait
from ..mil.types import Array, is_float
from . import budgets
from .compare.runs import Run
from .examination import Examination
from .judge.locate import wrong_ops
from .judge.triage import Outcome
from .probe.subgraphs import needed_nodes
from .probe.subject import Subject
from .result import Allowed, Cause

_LABEL = "made-up operands for each layer"


def examine_every_weight(subject: Subject, examination: Examination) -> Examination:
    """For the exact modes. In the others, a layer's own error is larger than that of a few weights."""
    ordinary = next((one for one in examination.passed if one.trial.inner and not one.trial.is_extreme), None)
    is_open = subject.model.is_ours and not examination.hides_inner_values and not subject.tolerance.is_lossy
    if ordinary is None or not is_open or any(outcome.fails for outcome in examination.outcomes):
        return examination
    base = ordinary.trial
    if base.work > CHEAP_WORK:
        return examination
    layers = [op for op in subject.flow.function.body.ops if _has_weights(op)]
    results = subject.flow.nearest((value for op in layers for value in op.outputs), subject.model.inner)
    operands = _operands(subject, layers)
    made_up = _made_up(subject, operands, results)
    results = [value for value in results if _follows_alike(subject, value, made_up)]
    if not results:
        return examination

    subject.progress(f"comparing on {_LABEL}")
    random = np.random.default_rng(base.seed)
    allowed: Allowed = {}

    def like(array: Array) -> Array:
        return random.normal(0, budgets.OPERAND_SPREAD, array.shape).astype(array.dtype)

    given = {x.name for x in operands if x.op is None} - base.omitted
    inputs = NamedArrays(base.inputs.stored | {name: like(base.inputs[name]) for name in sorted(given)})
    try:
        own = subject.read(made_up, base.draws, base, optimize=False) if made_up else {}
        drawn = {value: like(array) for value, array in own.items()}
        trial = replace(base, label=_LABEL, inputs=inputs, draws=drawn, inner={}, before_decisions={}, is_users=False)
        observed = subject.read(results, drawn, trial)
    except RunError:  # a provider may refuse a part of a model that it takes whole
        return replace(examination, hides_layers=True)
    part = subject.flow.cut_all({value.name: value for value in results}, drawn)
    if finding := next(wrong_ops(subject, trial, observed, None, allowed, part), None):
        return examination.adding([Outcome(Run(trial), Cause.MODEL, finding=finding)])
    noted = replace(ordinary, allowed=allowed | ordinary.allowed)  # so that the report names them
    return replace(examination, outcomes=tuple(noted if one is ordinary else one for one in examination.outcomes))


def _has_weights(op: Op) -> bool:
    is_layer = op.has(Trait.MULTIPLIES | Trait.RECURRENT)
    return is_layer and any(x.constant is not None or producer(x, Trait.DECOMPRESSES) for x in op.operands())


def _operands(subject: Subject, layers: Sequence[Op]) -> list[Value]:
    """Their floats that depend on the inputs, as the model last holds each before any casts and moves."""
    inner, flow = subject.model.inner, subject.flow
    varying = flow.descendants(flow.function.body.inputs)
    read = (x for op in layers for x in op.operands())
    held = (source_of(x, Trait.MOVES, "cast", only=lambda op: inner.keys().isdisjoint(op.outputs)) for x in read)
    return [x for x in held if x in varying and is_float(x.dtype)]


def _made_up(subject: Subject, operands: Sequence[Value], results: Sequence[Value]) -> Collection[Value]:
    """One for each of the model's tensors, except those that are to be read."""
    inner = subject.model.inner
    taken = {inner[value].tensor for value in results}
    by_tensor = {inner[x].tensor: x for x in operands if x in inner and inner[x].tensor not in taken}
    return dict.fromkeys(by_tensor.values())


def _follows_alike(subject: Subject, result: Value, made_up: Collection[Value]) -> bool:
    """Whether both engines compute it from the same values, none of which follows from another.

    A pass may read a value's origin in its place, and a made-up value does not agree with its origin.
    """
    flow, model = subject.flow, subject.model
    body = flow.cut(result, made_up).body
    if any(op.has(Trait.BRANCHES | Trait.RANDOM | Trait.JUMPS) for op in body.ops):
        return False
    tensors = {model.inner[value].tensor for value in made_up}
    _, used = needed_nodes(model, [model.inner[result].tensor], tensors)
    of_the_model = used & (tensors | {port.name for port in model.proto.graph.input})
    if of_the_model != {model.inner[x].tensor if x in made_up else x.name for x in body.inputs}:
        return False
    return len(body.inputs) == 1 or all(flow.descendants([x]).intersection(body.inputs) == {x} for x in body.inputs)
