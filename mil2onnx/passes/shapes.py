"""Works out the sizes that follow from the inputs', and folds the arithmetic on them. `--shape` relies on this."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..mil.constants import Immediate
from ..mil.infer import infer
from ..mil.ir import Function, Op, Value
from ..mil.types import NUMPY, Array, TensorType, is_float
from ..options import Options
from .builder import RESHAPES
from .editor import Editor, Rules
from .patterns import small
from .sizes import LONGEST

rules = Rules(needs_sizes=True)

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum},
    **{"floor": np.floor, "ceil": np.ceil, "abs": np.abs, "cast": np.asarray, "identity": np.asarray},
    **{"equal": np.equal, "not_equal": np.not_equal, "less": np.less, "less_equal": np.less_equal},
    **{"greater": np.greater, "greater_equal": np.greater_equal, "select": np.where},
}


def propagated(function: Function) -> Function:
    result = function.copy()
    rules.apply(result, Options())
    return result


@rules()
def refine(b: Editor, op: Op) -> None:
    if all(not isinstance(value.type, TensorType) or value.type.is_static for value in op.outputs):
        return
    for value, shape in zip(op.outputs, infer(op), strict=True):
        if shape is not None and len(shape) == value.rank and isinstance(value.type, TensorType):
            known = (new if old is None else old for old, new in zip(value.shape, shape, strict=True))
            value.type = TensorType(value.dtype, tuple(known))
        if isinstance(value.type, TensorType):
            value.type = TensorType(value.dtype, tuple(size.known for size in b.sizes.dims(value)))


def _result(b: Editor, op: Op, values: Any) -> Value | None:
    array, dtype = np.asarray(values), op.output.dtype
    if is_float(dtype):
        array, dtype = array.astype(np.float32), "fp32"
    elif dtype != "bool":
        limits = np.iinfo(NUMPY[dtype])
        if not ((array >= limits.min) & (array <= limits.max)).all():
            return None  # what happens out of range is the lowering's business
    return b.const(Immediate(array, dtype), op.name) if op.output.tensor.admits(array.shape) else None


def _operands(op: Op) -> list[Array] | None:
    """Only short ones. Larger constant expressions are folded when the model loads."""
    values = op.operands()
    if not all(
        v.constant is not None and v.tensor.size <= LONGEST and v.dtype not in ("string", "uint64") for v in values
    ):
        return None
    arrays = [array for array in map(small, values) if array is not None]
    return [array.astype(np.int64) if array.dtype.kind in "iu" else array for array in arrays]


@rules(*_ARITHMETIC, "real_div", "floor_div", "mod", "concat", "stack", *RESHAPES)
def fold(b: Editor, op: Op) -> Value | None:
    arrays = _operands(op)
    if arrays is None or op.output.dtype == "string":
        return None
    with np.errstate(all="ignore"):
        if op.kind in _ARITHMETIC:
            is_mixed = op.kind not in ("cast", "select") and len({array.dtype.kind for array in arrays}) > 1
            is_logical = op.kind in ("add", "sub", "mul") and op.output.dtype == "bool"
            return None if is_mixed or is_logical else _result(b, op, _ARITHMETIC[op.kind](*arrays))
        if op.kind in ("real_div", "floor_div", "mod"):
            x, y = arrays
            if x.dtype != y.dtype or not ((x >= 0).all() and (y > 0).all()) or x.dtype.kind == "b":
                return None
            if x.dtype.kind == "f":
                return None if op.kind == "mod" else _result(b, op, x / y if op.kind == "real_div" else np.floor(x / y))
            return None if op.kind == "real_div" else _result(b, op, x % y if op.kind == "mod" else x // y)
    if not op.output.tensor.is_static:
        return None
    if op.kind in RESHAPES:
        return _result(b, op, arrays[0].reshape(op.output.tensor.dims))
    if op.output.rank != 1 or op.settings.get("interleave"):
        return None
    return _result(b, op, np.concatenate([array.ravel() for array in arrays]))


@rules()
def reuse_sizes(b: Editor, op: Op) -> Value | None:
    """A list of sizes that is known becomes a constant, and one that was worked out before is used again."""
    entries = b.sizes.entries(op.output) if len(op.outputs) == 1 and not op.blocks else None
    if not entries:
        return None
    if all(size.known is not None for size in entries):
        return _result(b, op, np.array([size.known for size in entries]).reshape(op.output.tensor.dims))
    earlier: Value = b.notes.setdefault((entries, op.output.type), op.output)
    return earlier if earlier is not op.output and earlier.op and b.is_in_block(earlier.op) else None
