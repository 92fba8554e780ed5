"""Activations that are spelled out in several ops become one, which a runtime can fuse with the layer before it."""

import math

from ..mil.ir import Op, Value
from .core.driver import Rewriter, Rules

rules = Rules()
run = rules.apply


def _only_scales_by(op: Op | None, factor: float) -> bool:
    return op is not None and (op.settings["alpha"], op.settings["beta"]) == (factor, 0)


@rules("linear_activation")
def drop_identity(b: Rewriter, op: Op) -> Value | None:
    """1 * x + 0  ->  x"""
    return op["x"] if _only_scales_by(op, 1) else None


@rules("linear_activation")
def negated_threshold(b: Rewriter, op: Op) -> Value | None:
    """-max(-x, -c)  ->  clip(x, -inf, c): how a NeuralNetwork caps a relu"""
    threshold = b.sole(op["x"], "threshold") if _only_scales_by(op, -1) else None
    negation = threshold and b.sole(threshold["x"], "linear_activation")
    if threshold is None or negation is None or not _only_scales_by(negation, -1):
        return None
    return b.op("clip", x=negation["x"], alpha=-math.inf, beta=-threshold.settings["alpha"])


@rules("clip")
def clip_of_relu(b: Rewriter, op: Op) -> Value | None:
    """clip(relu(x), a, c)  ->  clip(x, max(a, 0), c)"""
    relu = b.sole(op["x"], "relu")
    return None if relu is None else b.again(op, x=relu["x"], alpha=max(op.settings["alpha"], 0.0))


@rules("relu")
def drop_second_relu(b: Rewriter, op: Op) -> Value | None:
    """relu(x)  ->  x, where x is a relu or a clip that gives no negative number"""
    first = b.local(op["x"], "relu", "clip")
    if first is None or (first.kind == "clip" and min(first.settings["alpha"], first.settings["beta"]) < 0):
        return None
    return op["x"]
