"""Matrix products."""

import math

import numpy as np

from ...mil.types import Array
from ..registry import evaluates
from .activation import softmax


def product(a: Array, b: Array) -> Array:
    """`a @ b`, laid out so that BLAS does the work: NumPy's own loop is about 50 times slower."""
    if a.ndim > 2 and b.ndim == 2:
        return product(a.reshape(math.prod(a.shape[:-1]), a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[1])
    return np.asarray(np.matmul(_for_blas(a), _for_blas(b)))


def _for_blas(x: Array) -> Array:
    if x.ndim < 2:
        return np.ascontiguousarray(x)
    (rows, columns), (row_step, column_step) = x.shape[-2:], x.strides[-2:]
    by_rows = column_step == x.itemsize and row_step >= columns * x.itemsize
    by_columns = row_step == x.itemsize and column_step >= rows * x.itemsize
    return x if by_rows or by_columns else np.ascontiguousarray(x)


@evaluates("linear")
def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    result = product(x, weight.T)
    return result if bias is None else result + bias


@evaluates("matmul")
def matmul(x: Array, y: Array, transpose_x: bool, transpose_y: bool) -> Array:
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    return product(x, y)


def _grouped(x: Array, labels: str, batch: list[str], rows: list[str], columns: list[str]) -> Array:
    size = dict(zip(labels, x.shape, strict=True))
    shape = [*(size[label] for label in batch), *(math.prod(size[label] for label in g) for g in (rows, columns))]
    return x.transpose([labels.index(label) for label in batch + rows + columns]).reshape(shape)


@evaluates("einsum")
def einsum(values: tuple[Array, ...], equation: str) -> Array:
    operands, arrow, out = equation.replace(" ", "").partition("->")
    terms = operands.split(",")
    is_product = arrow and len(terms) == 2 and all(t.isalpha() and len(set(t)) == len(t) for t in (*terms, out))
    if not is_product or not set(terms[0]) ^ set(terms[1]) <= set(out):
        return np.asarray(np.einsum(equation, *values, optimize=True))
    (left, right), (a, b) = terms, values
    batch = [label for label in out if label in left and label in right]
    summed = [label for label in left if label not in out]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]
    result = product(_grouped(a, left, batch, rows, summed), _grouped(b, right, batch, summed, columns))
    sizes = [a.shape[left.index(label)] for label in rows] + [b.shape[right.index(label)] for label in columns]
    return result.reshape(*result.shape[:-2], *sizes).transpose([(batch + rows + columns).index(c) for c in out])


@evaluates("scaled_dot_product_attention")
def scaled_dot_product_attention(query: Array, key: Array, value: Array, attn_mask: Array | None) -> Array:
    scores = product(query, key.swapaxes(-1, -2))
    scores /= math.sqrt(query.shape[-1])
    if attn_mask is not None:
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
    return product(softmax(scores, -1), value)
