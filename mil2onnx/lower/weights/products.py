"""The kernels of `linear`, where nearly all of a large model's time goes."""

import numpy as np

from ...mil.constants import Constant
from ...mil.types import is_float
from ...weights import algebra, integers
from ...weights.recipes import Affine
from ..graph import Graph, Tensor
from .encodings import dequantize_linear, expand

# A smaller layer costs too little to be worth any loss of accuracy.
_LEAST_FOR_INTEGERS = 1 << 12
_SMALLEST_SCALE = 1e-20


def linear_layer(g: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x times the transposed weight, plus the bias, in floats. A kernel that cannot take a weight returns None."""
    constant, mode = weight.constant, g.options.mode
    result = None
    if constant is not None and is_float(constant.type.dtype):
        if mode.multiplies_integers and constant.type.size >= _LEAST_FOR_INTEGERS:
            result = _INTEGER_KERNELS[g.options.runtime.integer_kernel](g, x, constant, bias)
        elif mode.uses_qdq:
            result = _dequantized(g, x, constant, bias)
        elif mode.is_exact and mode.keeps_encoding and g.options.precision == "fp32":
            result = _scaled_after(g, x, constant, bias)
    return result or _gemm(g, x, g.cast(weight, x.dtype), bias)


def _biased(g: Graph, product: Tensor, bias: Tensor | None) -> Tensor:
    return product if bias is None else g.Add(product, bias)


def _gemm(g: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Gemm takes the weight as MIL stores it. For MatMul it would be transposed at every load."""
    if x.rank == 2:
        return g.Gemm(x, weight, bias, transB=1)
    outputs, inputs = weight.sizes
    assert outputs is not None and inputs is not None
    product = g.Gemm(g.Reshape(x, [-1, inputs]), weight, bias, transB=1)
    leading = x.sizes[:-1]
    if leading.count(None) <= 1 and 0 not in leading:
        return g.Reshape(product, [-1 if size is None else size for size in leading] + [outputs])
    return g.Reshape(product, g.Concat(g.Shape(x, end=-1), [outputs], axis=0), allowzero=1)


def _scaled_after(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor | None:
    """A scale for each row goes on the result. Applied to a large weight, it would double the memory at load."""
    if (
        not isinstance(weight, Affine)
        or weight.offset
        or weight.scale.type.dims[1] != 1
        or weight.type.size < algebra.LARGE
    ):
        return None
    scale, shift = algebra.numbers(weight.scale).reshape(-1), None if bias is None else bias.values()
    if not (np.abs(scale) > _SMALLEST_SCALE).all() or (bias is not None and shift is None):
        return None
    name = f"{g.model.scope}/weight"
    data = g.once((weight.data, "fp32"), lambda: g.root.cast(expand(g.root, weight.data, f"{name}/data"), "fp32"))
    product = _gemm(g, x, data.shaped(weight.type.shape), None if shift is None else g.const(shift / scale))
    return g.Mul(product, g.weight(algebra.reshape(weight.scale, scale.shape)))


def _dequantized(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor | None:
    """Providers fuse DequantizeLinear only when it feeds a MatMul directly, so the integers are stored transposed."""
    if not isinstance(weight, Affine):
        return None

    def make() -> Tensor | None:
        data, scale = algebra.transpose(weight.data, (1, 0)), algebra.transpose(weight.scale, (1, 0))
        columns = Affine(data, scale, weight.offset and algebra.transpose(weight.offset, (1, 0)))
        return dequantize_linear(g.root, columns, f"{g.model.scope}/weight")

    columns = g.once((weight, "columns"), make)
    return columns and _biased(g, g.MatMul(x, columns), bias)


def _as_integers(g: Graph, weight: Constant) -> Constant | None:
    return g.once((weight, "integers"), lambda: weight if integers.exact_blocks(weight) else integers.rounded(weight))


def _for_fusing(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor | None:
    """Standard ops, which ONNX Runtime and OpenVINO turn into their own integer kernels."""
    whole = _as_integers(g, weight)
    return _dequantized(g, x, whole, bias) if whole else None


def _by_blocks(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor | None:
    """ONNX Runtime's own kernel, which rounds the activations with a scale for each block."""
    whole = _as_integers(g, weight)
    blocks = integers.exact_blocks(whole) if whole else None
    if blocks is None:
        return None

    def make() -> list[Tensor | None]:
        parts = {"data": blocks.data, "scale": blocks.scales, "offset": blocks.zeros}
        return [g.initializer(part, f"{g.model.scope}/weight/{name}") if part else None for name, part in parts.items()]

    operands, (outputs, inputs) = g.once((weight, "blocks"), make), weight.type.dims
    settings = {"K": inputs, "N": outputs, "bits": blocks.bits, "block_size": blocks.size, "accuracy_level": 4}
    return g.node("MatMulNBits", [x, *operands, None, bias], [x.dtype], "com.microsoft", **settings)[0]


def _by_rows(g: Graph, x: Tensor, weight: Constant, bias: Tensor | None) -> Tensor:
    """One scale for each row of either operand. Less accurate than blocks, but the only fast kernel without VNNI."""

    def make() -> tuple[Tensor, Tensor]:
        rows, name = integers.per_row(weight), f"{g.model.scope}/weight"
        return g.root.cast(g.initializer(rows.data, f"{name}/data"), "int8"), g.initializer(
            rows.scales, f"{name}/scale"
        )

    def quantize() -> tuple[Tensor | None, list[Tensor]]:
        # DynamicQuantizeLinear has one scale for the whole tensor, so the rows are first brought to one size.
        size = None
        if any(size != 1 for size in x.sizes[:-1]):
            size = g.Max(g.ReduceMax(g.Abs(x), [-1], keepdims=1), g.like(x, _SMALLEST_SCALE))
        return size, g.node(
            "DynamicQuantizeLinear", [x if size is None else g.Div(x, size)], ["uint8", "fp32", "uint8"]
        )

    data, scales = g.once((weight, "rows"), make)
    size, (quantized, scale, zero) = g.once((g, x.name), quantize)
    product = g.Mul(g.cast(g.MatMulInteger(quantized, data, zero), "fp32"), g.Mul(scale, scales))
    return _biased(g, product if size is None else g.Mul(product, size), bias)


_INTEGER_KERNELS = {"dequantize_linear": _for_fusing, "blocks": _by_blocks, "rows": _by_rows}
