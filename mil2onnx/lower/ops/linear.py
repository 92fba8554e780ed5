"""Matrix products."""

import math

from ...errors import InvalidModelError
from ...mil.einsum import as_matmul
from ...mil.types import is_float
from ..graph import Graph, Tensor
from ..helpers.arithmetic import promoted, scaled
from ..helpers.sizes import scalar, size_of
from ..helpers.views import swapped, transposed
from ..registry import lowers
from ..weights.products import linear_layer


@lowers("linear")
def linear(g: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if is_float(x.dtype):
        return linear_layer(g, x, weight, bias and g.cast(bias, x.dtype))
    product = g.MatMul(x, g.Transpose(g.cast(weight, x.dtype)))
    return product if bias is None else g.Add(product, g.cast(bias, x.dtype))


@lowers("matmul")
def matmul(g: Graph, x: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool) -> Tensor:
    x, y = promoted(g, x, y)
    return g.MatMul(swapped(g, x) if transpose_x else x, swapped(g, y) if transpose_y else y)


@lowers("einsum")
def einsum(g: Graph, values: tuple[Tensor, ...], equation: str) -> Tensor:
    equation = equation.replace(" ", "")
    operands, arrow, result = equation.partition("->")
    terms = operands.split(",")
    if len(terms) != len(values):
        raise InvalidModelError(f"the equation '{equation}' does not have {len(values)} operands")
    if len(values) == 2 and arrow:
        product = _as_matmul(g, *promoted(g, *values), terms[0], terms[1], result)
        if product is not None:
            return product
    return g.Einsum(*values, equation=equation)


def _as_matmul(g: Graph, x: Tensor, y: Tensor, left: str, right: str, result: str) -> Tensor | None:
    """A batch of matrix products, if the equation is one."""
    orders = as_matmul(left, right, result, (x.rank, y.rank))
    if orders is None:
        return None
    if orders.result.index(x.rank - 2) > orders.result.index(x.rank - 1):  # the other order needs no last transpose
        return _as_matmul(g, y, x, right, left, result)
    x, y = transposed(g, x, orders.x), transposed(g, y, orders.y)
    outer = [b if a == 1 else a for a, b in zip(x.sizes[:-2], y.sizes[:-2], strict=True)]
    return transposed(g, g.MatMul(x, y).shaped((*outer, x.sizes[-2], y.sizes[-1])), orders.result)


@lowers("scaled_dot_product_attention")
def scaled_dot_product_attention(
    g: Graph, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None
) -> Tensor:
    width = size_of(g, query, -1)
    if isinstance(width, int):
        query = scaled(g, query, 1 / math.sqrt(max(width, 1)))
    else:
        query = g.Div(query, g.Sqrt(scalar(g, width, query.dtype)))
    scores = g.MatMul(query, swapped(g, key))
    if attn_mask is not None:
        if attn_mask.dtype == "bool":
            attn_mask = g.Where(attn_mask, g.like(scores, 0), g.like(scores, -math.inf))
        scores = g.Add(scores, attn_mask)
    return g.MatMul(g.Softmax(scores, axis=-1), value)
