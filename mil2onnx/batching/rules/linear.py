"""Products, and other ops that work on the last axes and take any others as they come."""

import string
from typing import Any

from ...mil.ir import Op
from ..builder import BatchBuilder, Examples, every_axis
from ..registry import batches


def on_last_axes(b: BatchBuilder, op: Op, count: int) -> list[Examples]:
    x = op["x"]
    axes = b.axes(x, op.output, also=range(x.rank - count, x.rank))
    return b.again(op, axes, x=b.held(x, axes))


@batches("linear", varying="x")
def linear(b: BatchBuilder, op: Op) -> list[Examples]:
    return on_last_axes(b, op, 1)


@batches("band_part")
def band_part(b: BatchBuilder, op: Op) -> list[Examples]:
    return on_last_axes(b, op, 2)


@batches("l2_norm")
def l2_norm(b: BatchBuilder, op: Op) -> Examples | list[Examples]:
    """It works on the last three axes, so a smaller value gains some."""
    x = op["x"]
    if x.rank >= 3:
        return on_last_axes(b, op, 3)
    axes = (*[None] * (3 - x.rank), *every_axis(x))
    tensor = b.view(b.examples[x], axes)
    return Examples(b.like(op, [tensor.shape], x=tensor)[0], axes)


def _on_matrices(b: BatchBuilder, op: Op) -> list[Examples]:
    rank = op.output.rank
    axes = b.axes(op.output, *op.operands(), also=[rank - 2, rank - 1])
    return b.again(op, axes, **{name: b.broadcasting(op[name], axes, rank) for name in op.inputs})


@batches("scaled_dot_product_attention", "rotary")
def attention(b: BatchBuilder, op: Op) -> list[Examples]:
    return _on_matrices(b, op)


@batches("matmul")
def matmul(b: BatchBuilder, op: Op) -> Examples | list[Examples]:
    x, y = op["x"], op["y"]
    if y not in b.varying and y.rank == 2 and not (op.settings["transpose_x"] and x.rank > 1):
        axes = b.axes(x, op.output, also=[x.rank - 1])
        return b.again(op, axes, x=b.held(x, axes), transpose_x=False)
    if min(x.rank, y.rank) > 1:
        return _on_matrices(b, op)
    return _with_a_vector(b, op)


def _with_a_vector(b: BatchBuilder, op: Op) -> Examples:
    """A vector on the left is one row of a matrix, and on the right one column."""
    x, y = op["x"], op["y"]
    rank = max(x.rank, y.rank, 2)
    operands: dict[str, Any] = {}
    for name, new in (("x", 0), ("y", 1)):
        value = op[name]
        if value.rank > 1:
            operands[name] = b.broadcasting(value, tuple(range(rank)), rank)
        elif value in b.varying:
            operands[name] = b.view(b.examples[value].shifted(rank - 1 - new), range(rank))
        else:
            operands[name] = b.op("expand_dims", x=value, axes=[new])
        operands[f"transpose_{name}"] = op.settings[f"transpose_{name}"] and value.rank > 1
    axes: list[int | None] = list(every_axis(op.output))
    if x.rank == 1:
        axes.insert(rank - 2, None)
    if y.rank == 1:
        axes.append(None)
    return Examples(b.op("matmul", result_dtype=op.output.dtype, **operands), tuple(axes))


@batches("einsum")
def einsum(b: BatchBuilder, op: Op) -> list[Examples] | None:
    """The examples take the place of a first label of size 1 that all terms have, and otherwise get a new one."""
    equation, values = op.settings["equation"].replace(" ", ""), op.many("values")
    given, arrow, result = equation.partition("->")
    terms = given.split(",")
    unused = [label for label in string.ascii_letters if label not in equation]
    if not arrow or not unused:
        return None
    first = result[:1]
    leads_all = first.isalpha() and all(term.startswith(first) and term.count(first) == 1 for term in terms)
    if leads_all and all(value.shape[0] == 1 and value in b.varying for value in values):
        operands = [b.held(value, range(1, value.rank)) for value in values]
        return b.again(op, every_axis(op.output)[1:], values=operands)
    # ONNX's Einsum does not broadcast. With the examples in every term, a product that does is still a MatMul.
    sizes = {pair for term, value in zip(terms, values, strict=True) for pair in zip(term, value.shape, strict=False)}
    with_examples = set(values) if len(sizes) > len(dict(sizes)) else b.varying
    operands = [b.whole(value) if value in with_examples else value for value in values]
    terms = [unused[0] + term if value in with_examples else term for term, value in zip(terms, values, strict=True)]
    return b.again(op, every_axis(op.output), values=operands, equation=f"{','.join(terms)}->{unused[0]}{result}")
