"""Finds the values whose smallest elements must be right.

ONNX Runtime holds Sigmoid and Elu to an absolute error of about 1e-7, and its Softmax gives 0 below 1e-38. That is
harmless in a sum or a gate. A logarithm, a division or a ranking magnifies it: log(Sigmoid(-18)) would be -103.
"""

import numpy as np

from ..mil.constants import Immediate
from ..mil.dataflow import passed_between_blocks
from ..mil.ir import Block, Op, Value
from ..mil.traits import Domain, Role, Trait
from ..mil.types import is_float

_LARGE_FACTOR = 1e3
# The result of these is a sum in which small elements count for little.
_MIXES = Trait.MULTIPLIES | Trait.NORMALIZES | Trait.RECURRENT


def magnified_values(body: Block) -> set[Value]:
    passed_in = passed_between_blocks(body)
    pending = [value for op in body.walk() for value in _magnified_operands(op)]
    magnified: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in magnified and is_float(value.dtype):
            magnified.add(value)
            pending += passed_in.get(value, ())
            if value.op is not None and not value.op.has(_MIXES) and value.op.kind != "softmax":
                pending += value.op.operands(Role.DATA)
    return magnified


def _magnified_operands(op: Op) -> list[Value]:
    ranks = op.has(Trait.RANKS | Trait.SUPPRESSES)
    if ranks or op.kind in ("l2_norm", "sign", "non_zero") or _has_extreme_constant(op):
        return op.operands()
    if op.kind == "pow":
        return [op["x"]]
    parameters = op.schema.parameters
    return [op[name] for name in op.inputs if parameters[name].domain in (Domain.POSITIVE, Domain.NONZERO)]


def _has_extreme_constant(op: Op) -> bool:
    """A large factor, or a tiny divisor or threshold."""
    if not op.has(Trait.COMPARES | Trait.DIVIDES) and op.kind != "mul":
        return False
    constants = [value.constant for value in op.operands() if isinstance(value.constant, Immediate)]
    sizes = [np.abs(constant.values.astype(np.float32)) for constant in constants]
    if op.kind == "mul":
        return any((size >= _LARGE_FACTOR).any() for size in sizes)
    return any((size <= 1 / _LARGE_FACTOR).any() for size in sizes)
