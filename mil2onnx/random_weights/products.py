"""For ops that add up products: how many they add, and how large their result should be."""

from collections.abc import Callable

from ..mil.ir import Function, Op, Value
from .distribution import element_count

# Near 1, gelu and silu shrink a small input more than a large one, so an error in size compounds from layer to layer.
# Around this size they scale as relu does.
_BEST_INPUT_SIZE = {"gelu": 3, "silu": 3}
_RESIDUAL_BRANCH_SIZE = 0.4  # at full size, many branches drown the input
# What exporters put between a product and its activation. Asking for a trait would change the bytes drawn.
_PASSES_SIZE_BACK = ("add", "identity", "reshape", "transpose")


def target_sizes(function: Function) -> dict[Value, float]:
    """The values that are better at a size other than 1."""
    sizes: dict[Value, float] = {}
    for op in reversed(list(function.body.walk())):
        if op.kind in _BEST_INPUT_SIZE:
            sizes[op["x"]] = _BEST_INPUT_SIZE[op.kind]
        elif op.kind in _PASSES_SIZE_BACK and op.output in sizes:
            sizes.update(dict.fromkeys(op.operands(), sizes[op.output]))
        elif op.kind == "add" and not any(value.constant for value in op.operands()):
            sizes.update(dict.fromkeys(op.operands(), _RESIDUAL_BRANCH_SIZE))
    return sizes


def factors(op: Op) -> tuple[Value, Value]:
    """The two operands that an op of `FAN_IN` multiplies."""
    if values := op.many("values"):
        return values[0], values[-1]
    return op["x"], op.get("weight") or op["y"]


def _weight_fan_in(op: Op) -> float:
    return element_count(op["weight"].shape[1:])


def _conv_transpose_fan_in(op: Op) -> float:
    shape = op["weight"].shape
    channels = element_count(shape[:1]) / max(int(op.settings["groups"]), 1)
    taps = element_count(shape[2:]) / element_count(op.settings["strides"] or ())
    return max(channels * max(taps, 1), 1)


def _matmul_fan_in(op: Op) -> float:
    shape = op["x"].shape
    return element_count(shape[-2:-1] if op.settings["transpose_x"] else shape[-1:])


def _einsum_fan_in(op: Op) -> float:
    x, _ = factors(op)
    operand_labels, _, result_labels = op.settings["equation"].partition("->")
    x_labels, _, _ = operand_labels.partition(",")
    summed = tuple(size for label, size in zip(x_labels, x.shape, strict=False) if label not in result_labels)
    return element_count(summed)


# How many products each element of the result adds up.
FAN_IN: dict[str, Callable[[Op], float]] = {
    "conv": _weight_fan_in,
    "conv_transpose": _conv_transpose_fan_in,
    "einsum": _einsum_fan_in,
    "linear": _weight_fan_in,
    "matmul": _matmul_fan_in,
}
