"""Ops that measure a tensor, and random draws."""

import numpy as np

from ...mil.ir import Op
from ...mil.ops import SCHEMAS
from ...mil.traits import Trait
from ...mil.types import NUMPY, is_integer
from ..builder import BatchBuilder, Examples, every_axis
from ..registry import batches
from .linear import on_last_axes

_DRAWS = [kind for kind, schema in SCHEMAS.items() if schema.traits & Trait.RANDOM and "shape" in schema.parameters]


@batches("shape", "fill_like")
def measure(b: BatchBuilder, op: Op) -> list[Examples]:
    """All examples share the result."""
    sizes = b.sizes_of(op.operands()[0])
    shape = b.vector(sizes) if sizes else b.const(np.zeros(0, np.int32))
    if op.kind == "shape":
        b.define("cast", op.outputs, x=shape, dtype=op.output.dtype)
    else:
        b.define("fill", op.outputs, shape=shape, **op.settings)
    return []


@batches("range_1d", varying="start end")
def range_1d(b: BatchBuilder, op: Op) -> Examples | None:
    """Each example has a start of its own. A range whose length is not known is ragged, and gets no rule."""
    if not is_integer(op.output.dtype):
        return None
    steps = b.op("mul", x=b.const(np.arange(op.output.tensor.size, dtype=NUMPY[op.output.dtype])), y=op["step"])
    return Examples(b.op("add", x=b.op("expand_dims", x=b.whole(op["start"]), axes=[1]), y=steps), (0,))


@batches(*_DRAWS, varying="")
def draw(b: BatchBuilder, op: Op) -> list[Examples]:
    """Each example draws its own."""
    return b.again(op, every_axis(op.output), shape=b.vector([b.count, *b.entries(op["shape"], op.output.rank)]))


@batches("random_categorical")
def random_categorical(b: BatchBuilder, op: Op) -> list[Examples]:
    return on_last_axes(b, op, 1)
