"""Activations that are spelled out in several ops become one, which a runtime can fuse with the layer before it."""

import math

from ...mil.ir import Op, Value
from ...mil.match import Name, P, node
from ..core.driver import Rewriter, Rules

rules = Rules()
run = rules.apply

X = Name("x")
_NEGATED = {"alpha": -1, "beta": 0}


@rules.on(P.linear_activation(X, alpha=1, beta=0))
def drop_identity(b: Rewriter, op: Op, x: Value) -> Value:
    return x


@rules.on(P.linear_activation(P.threshold(P.linear_activation(X, **_NEGATED), alpha=Name("least")), **_NEGATED))
def negated_threshold(b: Rewriter, op: Op, x: Value, least: float) -> Value:
    """How a NeuralNetwork caps a relu."""
    return b.op("clip", x=x, alpha=-math.inf, beta=-least)


@rules.on(P.clip(P.relu(X), alpha=Name("least")))
def clip_of_relu(b: Rewriter, op: Op, x: Value, least: float) -> Value:
    return b.again(op, x=x, alpha=max(least, 0.0))


@rules.on(P.relu(node(["relu", "clip"]).shared().named("first")))
def drop_second_relu(b: Rewriter, op: Op, first: Op) -> Value | None:
    may_be_negative = first.kind == "clip" and min(first.settings["alpha"], first.settings["beta"]) < 0
    return None if may_be_negative else first.output
