"""A layer whose code is a class in the app. It becomes an unknown op, which `inspect` lists and `convert` refuses."""

from typing import Any

from ....mil.ir import Value
from ....mil.types import TensorType
from ..builder import LayerBuilder
from ..registry import translates


@translates("custom")
def custom(b: LayerBuilder, p: Any, *inputs: Value) -> list[Value]:
    """Only the class knows the shapes of the outputs. Their rank is taken to be the inputs'."""
    rank = max((value.rank for value in inputs), default=4)
    outputs = [b.value(TensorType.of("fp32", (None,) * rank), "custom") for _ in range(b.output_count)]
    return b.statement(f"custom layer {p.className}", {"inputs": inputs}, outputs, []).outputs
