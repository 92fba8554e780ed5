"""An SVM's probabilities from those of its pairs of classes. ONNX's SVMClassifier has this too, but only in fp32."""

import itertools

import numpy as np

from .. import workarounds
from ..graph import Graph, Tensor
from .columns import row_sums, stored, zero_column

# As LibSVM has them.
_LEAST_PAIRWISE, _CLOSE_ENOUGH, _LEAST_SWEEPS = 1e-7, 0.005, 100


def coupled(g: Graph, pairwise: Tensor, size: int) -> Tensor:
    """Each row stops at the sweep at which it alone would."""
    q, diagonal = _quadratic_form(g, pairwise, size)

    def slopes(b: Graph, p: Tensor) -> Tensor:
        qp = b.Squeeze(b.MatMul(q, b.Unsqueeze(p, [2])), [2])
        return b.Sub(qp, row_sums(b, b.Mul(p, qp)))

    def sweep(b: Graph) -> list[Tensor]:
        largest = b.ReduceMax(b.Abs(slopes(b, before)), [1], keepdims=1)
        goes_on, p = b.GreaterOrEqual(largest, b.like(before, _CLOSE_ENOUGH / size)), before
        for unit in np.eye(size):
            p = b.Sub(p, b.Mul(b.Div(slopes(b, p), diagonal), b.const(unit)))
            p = b.Div(p, row_sums(b, p))
        any_goes_on = b.ReduceSum(b.cast(goes_on, "int64"), keepdims=0)
        return [b.Greater(any_goes_on, 0), b.Where(goes_on, p, before)]

    before = g.variable("fp64")
    equal = g.Add(zero_column(g, pairwise), g.const(np.full(size, 1 / size)))
    operands = [g.const(max(_LEAST_SWEEPS, size), "int64"), g.const(True), equal]
    (p,) = workarounds.loop(g, operands, [g.variable("int64", ()), g.variable("bool", ()), before], sweep)
    total = row_sums(g, pairwise)
    return g.Where(g.Equal(total, total), p, total)  # a NaN stays one


def _quadratic_form(g: Graph, pairwise: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """[rows, size, size], and its diagonal."""
    firsts = g.Clip(pairwise, g.like(pairwise, _LEAST_PAIRWISE), g.like(pairwise, 1 - _LEAST_PAIRWISE))
    listed = g.Concat(zero_column(g, pairwise), firsts, g.Sub(g.like(firsts, 1), firsts), axis=1)
    pairs, places = list(itertools.combinations(range(size), 2)), np.zeros((size, size), np.int64)
    for place, (first, second) in enumerate(pairs, 1):
        places[first, second], places[second, first] = place, place + len(pairs)
    wins, losses = (g.Gather(listed, stored(g, order), axis=1) for order in (places, places.T))
    diagonal = g.ReduceSum(g.Mul(losses, losses), [2], keepdims=1)
    return g.Sub(g.Mul(diagonal, stored(g, np.eye(size))), g.Mul(wins, losses)), g.Squeeze(diagonal, [2])
