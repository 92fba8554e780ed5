"""Which nodes `half_precision` must leave in fp32, though it could move ops of their kind."""

from collections.abc import Mapping

import numpy as np

from ...mil.constants import Constant
from ...mil.types import NARROW_FLOATS, is_float
from ...weights import algebra
from ..graph import Node
from ..nodes import Lowered

PRODUCTS = frozenset(
    """Attention Conv ConvTranspose Einsum GRU Gemm GroupQueryAttention LSTM MatMul MatMulNBits MultiHeadAttention
    RNN""".split()
)
# Their result is far larger than their operand.
_AMPLIFYING = frozenset("Cosh Exp Pow Range ReduceProd ReduceSumSquare Sinh".split())
# Their result is of a modest size, whatever their operand's.
_TAMING = frozenset(
    """Cos Erf GRU HardSigmoid InstanceNormalization LSTM LayerNormalization Log RMSNormalization Reciprocal Sigmoid
    Sign Sin Softmax Softsign Sqrt Tanh""".split()
)
_PERIODIC = frozenset({"Sin", "Cos", "Tan", "Mod"})
_JUMPING = frozenset("Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Round Sign".split())
_COMBINING = frozenset("Add Max Min Mul Sub Where".split())
_REARRANGING = frozenset(
    "Cast Clip Concat Expand Gather Identity Neg Reshape Slice Split Squeeze Tile Transpose Unsqueeze".split()
)
_LARGEST_MASK = 1 << 22  # elements; a larger constant is not read
_SMALL_INTEGERS = ("bool", "int8", "uint8", "int4", "uint4")
_LARGE_FACTOR = 256  # a product of two such numbers overflows
_FP16 = NARROW_FLOATS["fp16"]


def nodes_that_need_fp32(lowered: Lowered) -> set[str]:
    """Each is named by its first result."""
    pinned = {node.outputs[0] for node in lowered.nodes if node.keeps_fp32}
    return pinned | _on_large_values(lowered) | _towards_angles(lowered) | _towards_jumps(lowered)


def _largest(constant: Constant | None, most_elements: int) -> float:
    """The largest finite size in a constant of floats. 0 if it is not read."""
    if constant is None or constant.type.size > most_elements or not is_float(constant.type.dtype):
        return 0.0
    sizes = np.abs(algebra.numbers(constant))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _constants(node: Node, initializers: Mapping[str, Constant], huge: Mapping[str, float]) -> list[float]:
    """The size of each constant operand. A mask may be stored whole, or be made at load."""
    most_elements = _LARGEST_MASK if node.op_type in _COMBINING else algebra.SMALL
    sizes = [huge.get(name) or _largest(initializers.get(name), most_elements) for name in node.inputs]
    return [size for size in sizes if size]


def _gain(node: Node, initializers: Mapping[str, Constant], gains: Mapping[str, float]) -> float:
    """How much constant factors have scaled a result up, since the last op that did anything else."""
    carried = max(gains.get(name, 1.0) for name in node.inputs)
    factors = [_largest(initializers.get(name), algebra.SMALL) for name in node.inputs]
    if node.op_type == "Mul" and any(factors):
        return carried * max(factors)
    if node.op_type == "Div" and factors[1]:
        return carried / factors[1]
    return carried if node.op_type in _REARRANGING else 1.0


def _on_large_values(lowered: Lowered) -> set[str]:
    """Squares, exponentials and what follows them can overflow. A count is inexact in fp16 from 2,049."""
    types, initializers = lowered.model.types, lowered.initializers
    fixed = set(initializers)  # weights, which are made from integers too
    small_integers = {name for name, dtype in types.items() if dtype in _SMALL_INTEGERS}
    huge: dict[str, float] = {}  # fixed values that fp16 cannot hold
    gains: dict[str, float] = {}
    counted: set[str] = set()  # computed from a count
    amplified: set[str] = set()
    kept: set[str] = set()
    for node in lowered.nodes:
        operands, result = [name for name in node.inputs if name], node.outputs[0]
        if fixed.issuperset(operands) and node.op_type != "Range":
            fixed.update(node.outputs)
            sizes = [huge.get(name) or _largest(initializers.get(name), algebra.SMALL) for name in operands]
            if max(sizes, default=0) > _FP16.largest:
                huge.update(dict.fromkeys(node.outputs, max(sizes)))
            continue
        if node.op_type == "Cast" and operands[0] in small_integers:
            small_integers.add(result)
            continue
        constants, gain = _constants(node, initializers, huge), _gain(node, initializers, gains)
        gains.update(dict.fromkeys(node.outputs, gain))
        is_count = (node.op_type == "Cast" and not is_float(types[operands[0]])) or not counted.isdisjoint(operands)
        is_square = node.op_type == "Mul" and operands[0] == operands[1]
        is_scaled_up = gain > _LARGE_FACTOR or any(size > _FP16.largest for size in constants)
        is_amplified = is_square or is_scaled_up or node.op_type in _AMPLIFYING or not amplified.isdisjoint(operands)
        has_epsilon = any(size < _FP16.smallest_normal for size in constants)
        if is_count or is_amplified or has_epsilon:
            kept.add(result)
        divisor = operands[1] if node.op_type == "Div" else None
        if node.op_type not in _TAMING and divisor not in amplified:
            floats = [name for name in node.outputs if is_float(types[name])]
            if is_amplified:  # a mean of squares is as large as they are
                amplified.update(floats)
            if is_count and divisor not in counted:
                counted.update(floats)
    return kept


def _towards_jumps(lowered: Lowered) -> set[str]:
    """The arithmetic that leads to an integer or to a threshold stays in fp32, back to the nearest layer."""
    types = lowered.model.types
    deciding: set[str] = set()
    kept: set[str] = set()
    for node in reversed(lowered.nodes):
        jumps = node.op_type in _JUMPING or (node.op_type == "Cast" and not is_float(types[node.outputs[0]]))
        leads_there = node.op_type in _COMBINING | _REARRANGING | {"Div"} and not deciding.isdisjoint(node.outputs)
        if jumps or leads_there:
            kept.add(node.outputs[0])
            deciding.update(name for name in node.inputs if is_float(types.get(name, "")))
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
