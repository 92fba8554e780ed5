"""The kernels of `linear`, where nearly all of a large model's time goes. There is one for each `Form`."""

from collections.abc import Callable

import numpy as np

from ...mil.constants import Constant
from ...weights import algebra, integers
from ...weights.recipes import Affine
from ..graph import Graph, Tensor
from ..helpers.sizes import sizes_of
from ..helpers.views import reshaped
from .encodings import column_runs, encode
from .kernels import block_operands, column_operands, integer_weight
from .plan import Form, token_count

_SMALLEST_SCALE = 1e-20
# MatMulNBits' accuracy levels: the type that it may round activations to.
_FP32_ACTIVATIONS, _INT8_ACTIVATIONS = 1, 4


def linear_layer(g: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x times the transposed weight, plus the bias, in floats."""
    constant = weight.constant
    if constant is None or constant not in g.model.plan.forms:
        return _gemm(g, x, g.cast(weight, x.dtype), bias)
    return _KERNELS[g.model.plan.form(constant)](g, x, constant, bias)


def _biased(g: Graph, result: Tensor, bias: Tensor | None) -> Tensor:
    return result if bias is None else g.Add(result, bias)


def _gemm(g: Graph, x: Tensor, weight: Tensor, bias: Tensor | None, *, packs: bool = True) -> Tensor:
    """Gemm takes the weight as MIL stores it. For MatMul it would be transposed at every load.

    ONNX Runtime `packs` a copy of its second operand at load, and none of its first. It would swap a Gemm's back.
    """

    def product(rows: Tensor) -> Tensor:
        if packs:
            return g.Gemm(rows, weight, bias, transB=1)
        return _biased(g, g.Transpose(g.MatMul(weight, g.Transpose(rows, perm=[1, 0])), perm=[1, 0]), bias)

    if x.rank == 2:
        return product(x)
    outputs, inputs = weight.sizes
    assert outputs is not None and inputs is not None
    result = product(g.Reshape(x, [-1, inputs])).shaped((token_count(x.sizes), outputs))
    leading = x.sizes[:-1]
    if leading.count(None) <= 1 and 0 not in leading:
        return g.Reshape(result, [-1 if size is None else size for size in leading] + [outputs])
    return g.Reshape(result, g.Concat(g.Shape(x, end=-1), [outputs], axis=0), allowzero=1)


def _row_scales(g: Graph, weight: Constant) -> np.ndarray | None:
    """The scale of each row, if it goes on the result. A bias is then divided by it."""
    if not isinstance(weight, Affine) or not g.model.plan.scales_results(weight):
        return None
    scales = algebra.numbers(weight.scale).reshape(-1)
    return scales if (np.abs(scales) > _SMALLEST_SCALE).all() else None


def _expanded(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor:
    """The weight in fp32, whether that is made at load or on each run."""
    plan, name = g.model.plan, f"{g.model.scope}/weight"
    if plan.is_one_tensor(weight):
        return _gemm(g, x, g.cast(g.weight(weight), x.dtype), bias, packs=plan.is_packed_again(weight))
    scales, parts, is_at_load = _row_scales(g, weight), plan.parts(weight), plan.form(weight) is Form.AT_LOAD
    if is_at_load and scales is None and len(parts) == 1:
        return _gemm(g, x, g.cast(g.weight(weight), x.dtype), bias)

    rows = x if x.rank == 2 else g.once((g, x.name, "rows"), lambda: g.Reshape(x, [-1, weight.type.dims[1]]))
    early_bias = _before_scales(g, bias, scales) if len(parts) == 1 else None
    results = []
    for part in parts:
        matrix = part.data if scales is not None and isinstance(part, Affine) else part
        runs = [_at_load(g, matrix, name)] if is_at_load else column_runs(g.root, matrix, name)
        results.append(_summed_over_runs(g, rows, runs, early_bias))
    result = g.Concat(*results, axis=1) if len(results) > 1 else results[0]
    if scales is not None and isinstance(weight, Affine):
        result = g.Mul(result, g.weight(algebra.reshape(weight.scale, scales.shape)))
    if early_bias is None:
        result = _biased(g, result, bias)
    result = result.shaped((token_count(x.sizes), weight.type.dims[0]))
    return result if x.rank == 2 else reshaped(g, result, [*sizes_of(g, x, range(x.rank - 1)), weight.type.dims[0]])


def _before_scales(g: Graph, bias: Tensor | None, scales: np.ndarray | None) -> Tensor | None:
    """The bias as Gemm can add it, which saves a pass over the result."""
    if bias is None or scales is None:
        return bias
    values = bias.values()
    return None if values is None else g.const(values / scales)


def _at_load(g: Graph, matrix: Constant, name: str) -> Tensor:
    return g.once((matrix, "fp32"), lambda: encode(g.root, matrix, name, "fp32"))


def _summed_over_runs(g: Graph, rows: Tensor, runs: list[Tensor], total: Tensor | None) -> Tensor:
    """`runs` are equal runs of a weight's columns."""
    count, pieces = len(runs), [rows]
    if count > 1:
        pieces = g.once(
            (g, rows.name, count), lambda: g.node("Split", [rows], [rows.dtype] * count, axis=1, num_outputs=count)
        )
    for piece, run in zip(pieces, runs, strict=True):
        total = g.Gemm(piece, run, total, transB=1)
    assert total is not None
    return total


def _matmul_nbits(g: Graph, x: Tensor, weight: Constant, accuracy_level: int) -> Tensor:
    """Without its input for a bias, which DirectML and older CUDA providers refuse."""
    operands = block_operands(g, weight)
    outputs, count, _ = operands.data.sizes
    assert count is not None
    (result,) = g.node(
        "MatMulNBits",
        [x, operands.data, operands.scales, operands.zeros],
        [x.dtype],
        "com.microsoft",
        K=count * operands.size,
        N=outputs,
        bits=operands.bits,
        block_size=operands.size,
        accuracy_level=accuracy_level,
    )
    return result


def _exact_blocks(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor:
    return _biased(g, _matmul_nbits(g, x, weight, _FP32_ACTIVATIONS), bias)


def _rounded_blocks(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor:
    return _biased(g, _shifted(g, x, weight, _matmul_nbits(g, x, weight, _INT8_ACTIVATIONS)), bias)


def _columns(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor:
    columns = g.once((weight, "dequantized"), lambda: column_operands(g, weight).dequantized(g.root))
    return _biased(g, _shifted(g, x, weight, g.MatMul(x, columns)), bias)


def _shifted(g: Graph, x: Tensor, weight: Constant, result: Tensor) -> Tensor:
    """What a row of the weight has beyond its integers adds itself times the sum of the activations."""
    shifts = integer_weight(g, weight).shifts
    if shifts is None:
        return result
    row = g.once(
        (weight, "shifts"),
        lambda: g.initializer(algebra.reshape(shifts, (1, shifts.type.size)), f"{g.model.scope}/weight/shift"),
    )
    total = g.once((g, x.name, "sum"), lambda: g.ReduceSum(x, [-1], keepdims=1))
    return g.Gemm(total, row, result) if x.rank == 2 else g.Add(result, g.Mul(total, row))


def _rounded_rows(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor:
    """One scale for each row of either operand. Less accurate than blocks, but the only fast kernel without VNNI."""

    def store() -> tuple[Tensor, Tensor]:
        rows, name = integers.per_row(weight), f"{g.model.scope}/weight"
        data = g.root.cast(g.initializer(rows.data, f"{name}/data"), "int8")
        return data, g.initializer(rows.scales, f"{name}/scale")

    def quantize() -> tuple[Tensor | None, list[Tensor]]:
        # DynamicQuantizeLinear has one scale for the whole tensor, so the rows are first brought to one size.
        size, evened = None, x
        if token_count(x.sizes) != 1:
            size = g.Max(g.ReduceMax(g.Abs(x), [-1], keepdims=1), g.like(x, _SMALLEST_SCALE))
            evened = g.Div(x, size)
        return size, g.node("DynamicQuantizeLinear", [evened], ["uint8", "fp32", "uint8"])

    data, scales = g.once((weight, "rows"), store)
    size, (quantized, scale, zero) = g.once((g, x.name), quantize)
    result = g.Mul(g.cast(g.MatMulInteger(quantized, data, zero), "fp32"), g.Mul(scale, scales))
    return _biased(g, result if size is None else g.Mul(result, size), bias)


_KERNELS: dict[Form, Callable[[Graph, Tensor, Constant, Tensor | None], Tensor]] = {
    Form.AT_LOAD: _expanded,
    Form.ON_EACH_RUN: _expanded,
    Form.BLOCKS: _exact_blocks,
    Form.COLUMNS: _columns,
    Form.ROUNDED_BLOCKS: _rounded_blocks,
    Form.ROUNDED_ROWS: _rounded_rows,
}
