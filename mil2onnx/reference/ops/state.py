"""Tensors that keep their value between predictions."""

from ...errors import RunError
from ...mil.ir import Op
from ...mil.types import Array
from ..registry import evaluates
from ..values import State, carried


@evaluates("read_state")
def read_state(input: State) -> Array:
    return input.value


@evaluates("write_state")
def write_state(op: Op, input: State, data: Array) -> None:
    declared = op["input"]
    if not declared.tensor.admits(data.shape):
        raise RunError(f"writes the shape {list(data.shape)} to '{declared.name}', which is {declared.type}")
    input.value = carried(data, declared.dtype, input.value.dtype.type)
