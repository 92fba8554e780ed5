"""Which nodes `half_precision` must leave in fp32, though it could move ops of their kind."""

from collections.abc import Mapping

import numpy as np

from ...mil.constants import Constant
from ...mil.types import NARROW_FLOATS, is_float
from ...weights import algebra
from ..graph import Node
from ..nodes import Lowered

PRODUCTS = frozenset("Conv ConvTranspose Einsum GRU Gemm LSTM MatMul MatMulNBits RNN".split())
# Their result is far larger than their operand.
_AMPLIFYING = frozenset("Cosh Exp Pow Range ReduceProd ReduceSumSquare Sinh".split())
# Their result is of a modest size, whatever their operand's.
_TAMING = frozenset(
    """Cos Erf GRU HardSigmoid InstanceNormalization LSTM LayerNormalization Log Reciprocal Sigmoid Sign Sin Softmax
    Softsign Sqrt Tanh""".split()
)
_PERIODIC = frozenset({"Sin", "Cos", "Tan", "Mod"})
_SMALL_INTEGERS = ("bool", "int8", "uint8", "int4", "uint4")
_LARGE_FACTOR = 256  # a product of two such numbers overflows
_FP16 = NARROW_FLOATS["fp16"]


def nodes_that_need_fp32(lowered: Lowered) -> set[str]:
    """Each is named by its first result."""
    pinned = {node.outputs[0] for node in lowered.nodes if node.keeps_fp32}
    return pinned | _on_large_values(lowered) | _towards_angles(lowered)


def _largest(constant: Constant | None) -> float | None:
    """The largest finite size in a small constant of floats."""
    if constant is None or constant.type.size > algebra.SMALL or not is_float(constant.type.dtype):
        return None
    sizes = np.abs(algebra.numbers(constant))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _constants(node: Node, initializers: Mapping[str, Constant]) -> list[float]:
    return [size for name in node.inputs if (size := _largest(initializers.get(name)))]


def _on_large_values(lowered: Lowered) -> set[str]:
    """Squares, exponentials and what follows them can overflow. A count is inexact in fp16 from 2,049."""
    types = lowered.model.types
    fixed = set(lowered.initializers)  # weights, which are made from integers too
    small_integers = {name for name, dtype in types.items() if dtype in _SMALL_INTEGERS}
    large: set[str] = set()
    kept: set[str] = set()
    for node in lowered.nodes:
        operands, result = [name for name in node.inputs if name], node.outputs[0]
        if fixed.issuperset(operands) and node.op_type != "Range":
            fixed.update(node.outputs)
            continue
        if node.op_type == "Cast" and operands[0] in small_integers:
            small_integers.add(result)
            continue
        constants = _constants(node, lowered.initializers)
        if any(size < _FP16.smallest_normal for size in constants):  # such as an epsilon
            kept.add(result)
        is_count = node.op_type == "Cast" and not is_float(types[operands[0]])
        is_square = node.op_type == "Mul" and operands[0] == operands[1]
        is_scaled_up = any(size > (_LARGE_FACTOR if node.op_type == "Mul" else _FP16.largest) for size in constants)
        if is_count or is_square or is_scaled_up or node.op_type in _AMPLIFYING or not large.isdisjoint(operands):
            kept.add(result)
            is_ratio = node.op_type == "Div" and operands[1] in large
            if node.op_type not in _TAMING and not is_ratio:
                large.update(name for name in node.outputs if is_float(types[name]))
    return kept


def _towards_angles(lowered: Lowered) -> set[str]:
    """An angle needs absolute precision, so its arithmetic stays in fp32, back to the result of a network's layer."""
    after_a_product: set[str] = set()
    for node in lowered.nodes:
        if node.op_type in PRODUCTS or not after_a_product.isdisjoint(node.inputs):
            after_a_product.update(node.outputs)
    angles: set[str] = set()
    kept: set[str] = set()
    for node in reversed(lowered.nodes):
        is_layer = node.op_type in PRODUCTS and not after_a_product.isdisjoint(node.inputs)
        if node.op_type in _PERIODIC or (not angles.isdisjoint(node.outputs) and not is_layer):
            kept.add(node.outputs[0])
            angles.update(name for name in node.inputs if is_float(lowered.model.types.get(name, "")))
    return kept
