"""Split activations: what makes a kernel that rounds its activations to 8 bits nearly exact.

x is rounded here just as the kernel would round it, with a scale for each block. The kernel then loses nothing of that
part, and only a 250th of the small remainder. Both are multiplied in one call, and the two results are added.
"""

from collections.abc import Callable

from ..graph import Graph, Tensor
from ..helpers.sizes import sizes_of
from ..helpers.views import reshaped

_LARGEST_LEVEL = 127
_SMALLEST_STEP = 1e-30  # for a block of zeros


def with_split_activations(
    g: Graph, x: Tensor, block_size: int, outputs: int, product: Callable[[Tensor], Tensor]
) -> Tensor:
    """`product` takes [2, rows, inputs], and gives [2, rows, outputs]."""
    parts = g.once((g, x.name, "split", block_size), lambda: _split(g, x, block_size))
    total = g.ReduceSum(product(parts), [0], keepdims=1)
    if x.rank == 3 and x.sizes[0] == 1:
        return total
    return reshaped(g, total, [*sizes_of(g, x, range(x.rank - 1)), outputs])


def _split(g: Graph, x: Tensor, block_size: int) -> Tensor:
    inputs = x.sizes[-1]
    assert inputs is not None
    blocks = g.Reshape(x, [1, -1, block_size])
    largest = g.ReduceMax(g.Abs(blocks), [2], keepdims=1)
    step = g.Max(g.Mul(largest, g.like(x, 1 / _LARGEST_LEVEL)), g.like(x, _SMALLEST_STEP))
    rounded = g.Mul(g.Round(g.Div(blocks, step)), step)
    return g.Reshape(g.Concat(rounded, g.Sub(blocks, rounded), axis=0), [2, -1, inputs])
