"""How many weights a function has, and an estimate of what they take once loaded."""

from ..mil.cost import elements
from ..mil.ir import Function, Op, Value
from ..mil.traits import Trait
from ..mil.types import BITS, is_float
from ..options import WEIGHT_MODES, WeightMode

_FP32_BYTES = 4


def count_parameters(function: Function) -> int:
    return sum(elements(weight.shape) for weight in _float_weights(function))


def estimate_memory(function: Function) -> dict[str, int]:
    """Bytes of weights on the CPU, for each weight mode."""
    weights = _float_weights(function)
    return {
        name: sum(_loaded_bytes(weight, readers, mode) for weight, readers in weights.items())
        for name, mode in WEIGHT_MODES.items()
    }


def _float_weights(function: Function) -> dict[Value, list[Op]]:
    """Each float constant after decompression, and the ops that read it."""
    weights: dict[Value, list[Op]] = {}
    for op in function.body.walk():
        if op.has(Trait.DECOMPRESSES):
            continue
        for value in op.operands():
            is_decompressed = value.op is not None and value.op.has(Trait.DECOMPRESSES)
            if (value.constant is not None or is_decompressed) and is_float(value.dtype):
                weights.setdefault(value, []).append(op)
    return weights


def _loaded_bytes(weight: Value, readers: list[Op], mode: WeightMode) -> int:
    count = elements(weight.shape)
    if mode.multiplies_integers and weight.rank > 1 and all(_is_matrix_product(op, weight) for op in readers):
        return count
    if mode.uses_qdq and weight.op and (integers := weight.op.get("data") or weight.op.get("quantized_data")):
        return count * BITS[integers.dtype] // 8
    return count * _FP32_BYTES


def _is_matrix_product(op: Op, weight: Value) -> bool:
    match op.kind:
        case "linear" | "matmul":
            return True
        case "conv":
            return bool(op.settings["groups"] == 1) and elements(weight.shape[2:]) == 1
    return False
