"""What a run costs. Work counts the elements that the reference touches: unlike time, it is alike everywhere."""

import math

import numpy as np

from ..mil.ir import Op
from ..mil.traits import Trait
from ..mil.types import Array

# About half a second of the reference.
CHEAP_WORK = 2e8
# What starting one op costs.
OP_WORK = 30_000
# A matrix product does this many multiply-adds in the time that another op takes for one element.
TERMS_PER_ELEMENT = 32
# The length that the sums of a `matmul` are taken to have, since it may not be declared.
MATMUL_TERMS = 64
# For each candidate box and each that survives suppression. A near tie has both engines compare them several times.
PAIR_WORK = 4


class Meter:
    """A `Tap` that counts the work of a run."""

    def __init__(self) -> None:
        self.work = 0
        self.growing_work = 0
        self.growing_bytes: dict[int, int] = {}
        self._finished: set[Op] = set()
        self._op: Op | None = None
        self._operands: dict[str, Array] = {}

    def operands_of(self, op: Op) -> dict[str, Array]:
        """Of the op that is running, by parameter. Only the last of several is there."""
        return self._operands if op is self._op else {}

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        if op is not self._op:
            self._op, self._operands = op, {}
        self._operands[parameter] = array
        if not op.has(Trait.MOVES | Trait.STATEFUL | Trait.SIZES_ONLY):
            self.work += array.size
        return array

    def result(self, op: Op, array: Array) -> Array:
        is_view = op.has(Trait.STATEFUL) or any(np.may_share_memory(array, x) for x in self.operands_of(op).values())
        written = 0 if is_view else array.size
        product_work = written * (_terms_per_element(op) // TERMS_PER_ELEMENT)
        self.work += OP_WORK + written + product_work
        if op.kind == "suppress_detections" and op not in self._finished:
            candidates = self.operands_of(op)["coordinates"].size // 4
            self.work += PAIR_WORK * candidates * len(array)
        is_static = all(value.tensor.is_static for value in op.outputs)
        is_repeated = op in self._finished and len(op.outputs) == 1
        if is_repeated:  # a loop may take a trip for each element of an input
            self.growing_work += OP_WORK
        if is_repeated or not is_static:
            self.growing_work += 2 * written + product_work  # written once, and read once
        if not is_static:
            sizes = zip(array.shape, op.output.outline, strict=False)
            degree = min(2, sum(declared is None and size > 1 for size, declared in sizes)) or 1
            self.growing_bytes[degree] = max(self.growing_bytes.get(degree, 0), written * array.itemsize)
        self._finished.add(op)
        return array


def _terms_per_element(op: Op) -> int:
    if op.has(Trait.MULTIPLIES) and (weight := op.get("weight")):
        return math.prod(size or 1 for size in weight.shape[1:])
    return MATMUL_TERMS if op.kind == "matmul" else 0
