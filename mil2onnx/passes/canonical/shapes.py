"""Works out the sizes that follow from the inputs', and folds the arithmetic on them. `--shape` relies on this."""

from typing import Any

import numpy as np

from ...mil.constants import Immediate
from ...mil.folding import FOLDED
from ...mil.infer.entries import LONGEST, entries
from ...mil.infer.propagate import refine_sizes, reset_sizes
from ...mil.ir import Function, Op, Value
from ...mil.sizes import outline_of
from ...mil.traits import Trait
from ...mil.types import NUMPY, Array, is_float
from ...options import Options
from ..core.driver import Rewriter, Rules
from ..core.patterns import small

rules = Rules()


def run(function: Function, options: Options) -> None:
    """Every symbol is worked out afresh, as an input may have been given another shape since."""
    reset_sizes(function)
    rules.apply(function, options)


def propagated(function: Function) -> Function:
    result = function.copy()
    run(result, Options())
    return result


@rules()
def refine(b: Rewriter, op: Op) -> None:
    refine_sizes(op)


def _result(b: Rewriter, op: Op, values: Any) -> Value | None:
    array, dtype = np.asarray(values), op.output.dtype
    if is_float(dtype):
        array, dtype = array.astype(np.float32), "fp32"
    elif dtype != "bool":
        limits = np.iinfo(NUMPY[dtype])
        if not ((array >= limits.min) & (array <= limits.max)).all():
            return None  # what happens out of range is the lowering's business
    return b.const(Immediate(array, dtype), op.name) if op.output.tensor.admits(array.shape) else None


@rules()
def reuse_sizes(b: Rewriter, op: Op) -> Value | None:
    """A list of sizes that is known becomes a constant, and one that was worked out before is used again."""
    sizes = entries(op.output) if len(op.outputs) == 1 and not op.blocks else None
    if not sizes:
        return None
    if None not in outline_of(sizes):
        return _result(b, op, np.array(sizes).reshape(op.output.tensor.dims))
    earlier: Value = b.memo.setdefault((sizes, op.output.type), op.output)
    return earlier if earlier is not op.output and earlier.op and b.is_in_block(earlier.op) else None


def _operands(op: Op) -> list[Array] | None:
    """Only short ones. Larger constant expressions are folded when the model loads."""
    operands = op.operands()
    is_short = all(value.constant is not None and value.tensor.size <= LONGEST for value in operands)
    if not is_short or any(value.dtype in ("string", "uint64") for value in operands):
        return None
    arrays = [array for array in map(small, operands) if array is not None]
    return [array.astype(np.int64) if array.dtype.kind in "iu" else array for array in arrays]


@rules(*FOLDED)
def fold_elementwise(b: Rewriter, op: Op) -> Value | None:
    arrays = _operands(op)
    if arrays is None:
        return None
    is_mixed = len({array.dtype.kind for array in arrays}) > 1 and op.kind != "select"
    is_logical = op.has(Trait.ARITHMETIC) and op.output.dtype == "bool"
    with np.errstate(all="ignore"):
        return None if is_mixed or is_logical else _result(b, op, FOLDED[op.kind](*arrays))


@rules("round_to")
def fold_rounding(b: Rewriter, op: Op) -> Value | None:
    arrays = _operands(op)
    if arrays is None or op.settings["dtype"] != "fp16":
        return None
    with np.errstate(over="ignore"):
        return _result(b, op, arrays[0].astype(np.float16))


@rules(Trait.DIVIDES)
def fold_division(b: Rewriter, op: Op) -> Value | None:
    """Only where every way of rounding a quotient agrees."""
    arrays = _operands(op)
    if arrays is None:
        return None
    x, y = arrays
    if x.dtype != y.dtype or not ((x >= 0).all() and (y > 0).all()):
        return None
    with np.errstate(all="ignore"):
        match x.dtype.kind, op.kind:
            case "f", "real_div":
                return _result(b, op, x / y)
            case "f" | "i", "floor_div":
                return _result(b, op, x // y)
            case "f" | "i", "mod":
                return _result(b, op, x % y)
    return None


@rules(Trait.RESHAPES | Trait.JOINS)
def fold_rearrangement(b: Rewriter, op: Op) -> Value | None:
    arrays = _operands(op)
    if arrays is None or not op.output.tensor.is_static:
        return None
    if op.has(Trait.RESHAPES):
        return _result(b, op, arrays[0].reshape(op.output.tensor.dims))
    if op.output.rank != 1 or op.settings.get("interleave"):
        return None
    return _result(b, op, np.concatenate([array.ravel() for array in arrays]))
