"""Works out the sizes that follow from the inputs', and folds the arithmetic on them. `--shape` relies on this."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..mil.constants import Immediate
from ..mil.infer import infer
from ..mil.program import Function, Op, Value
from ..mil.types import NUMPY, Array, TensorType, is_float
from ..options import Options
from .builder import RESHAPES
from .editor import Editor, Rules
from .patterns import integers, slice_bounds, small

rules = Rules()

_LONGEST = 64  # elements: enough for any shape. Larger constant expressions are folded when the model loads.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "maximum": np.maximum, "minimum": np.minimum},
    **{"floor": np.floor, "ceil": np.ceil, "abs": np.abs, "cast": np.asarray, "identity": np.asarray},
    **{"equal": np.equal, "not_equal": np.not_equal, "less": np.less, "less_equal": np.less_equal},
    **{"greater": np.greater, "greater_equal": np.greater_equal, "select": np.where},
}


def propagated(function: Function) -> Function:
    result = function.copy()
    rules.apply(result.body, Options())
    return result


@rules()
def refine(b: Editor, op: Op) -> None:
    if all(not isinstance(value.type, TensorType) or value.type.is_static for value in op.outputs):
        return
    for value, shape in zip(op.outputs, infer(op), strict=True):
        if shape is not None and len(shape) == value.rank and isinstance(value.type, TensorType):
            known = (new if old is None else old for old, new in zip(value.shape, shape, strict=True))
            value.type = TensorType(value.dtype, tuple(known))


@rules("shape")
def known_shape(b: Editor, op: Op) -> Value | None:
    return b.const(np.array(op["x"].shape, np.int32)) if op["x"].tensor.is_static else None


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
    values = op.operands()
    if not all(
        v.constant is not None and v.tensor.size <= _LONGEST and v.dtype not in ("string", "uint64") for v in values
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


def _entries(value: Value) -> list[Any] | None:
    """The elements of a vector, with None for each one that is not known."""
    if value.rank != 1 or value.dtype == "string":
        return None
    if value.constant is not None:
        values = small(value)
        return values.tolist() if values is not None and values.size <= _LONGEST else None
    if value.op is not None and value.op.kind == "shape":
        return list(value.op["x"].shape)
    if value.op is not None and value.op.kind == "cast" and not is_float(value.dtype) and value.dtype != "bool":
        inner, largest = _entries(value.op["x"]), np.iinfo(NUMPY[value.dtype]).max
        return inner and [size if isinstance(size, int) and 0 <= size <= largest else None for size in inner]
    return None


@rules("gather", "slice_by_index", "slice_by_size")
def pick_known(b: Editor, op: Op) -> Value | None:
    """Entries of a shape are often known even when the whole is not."""
    entries = _entries(op["x"])
    if entries is None or not op.output.tensor.is_static or op.settings.get("batch_dims"):
        return None
    if op.kind == "gather":
        places = integers(op["indices"])
    else:
        bounds = slice_bounds(op)
        places = None if bounds is None else list(bounds[0])
    if places is None or not all(-len(entries) <= at < len(entries) and entries[at] is not None for at in places):
        return None
    return _result(b, op, np.array([entries[at] for at in places]).reshape(op.output.tensor.dims))
