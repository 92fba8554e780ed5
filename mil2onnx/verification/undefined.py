"""Where two right answers can differ: what MIL leaves open, and ops that jump when an operand barely moves."""

import contextlib
from collections.abc import Mapping

import numpy as np

from .. import reference
from ..errors import RunError
from ..mil.ir import Block, Function, Op, Value
from ..mil.types import NUMPY, Array, TensorType, is_float, is_integer
from .slices import Flow

DETECTORS = frozenset({"non_maximum_suppression", "suppress_detections"})
_RANKING = frozenset({"reduce_argmax", "reduce_argmin", "argsort", "topk"})
_SCATTERS = frozenset({"scatter", "scatter_along_axis", "scatter_nd"})
_DIVISIONS = frozenset({"floor_div", "mod", "real_div"})
_STEPS = frozenset(
    """equal not_equal greater greater_equal less less_equal floor ceil round sign floor_div mod thresholded_relu
    quantize round_fp16 non_zero classify""".split()
)


def holds_nan(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(np.isnan(array).any())


def may_refuse(flow: Flow, part: Function, inputs: Mapping[str, Array]) -> bool:
    """Whether flexible sizes have left an op of a slice with nothing, or with less than it must mirror.

    NumPy answers in such cases, though Core ML need not.
    """
    shapes = {value: inputs[value.name].shape for value in part.body.inputs if value.name in inputs}
    if len(shapes) < len(part.body.inputs):
        return False
    with contextlib.suppress(RunError):
        reference.run(part, inputs, watch=lambda value, array: shapes.__setitem__(value, array.shape))
    for op in part.body.ops:
        if op.kind == "pad" and op.settings["mode"] == "reflect" and op["x"] in shapes and op.output in shapes:
            sizes = zip(op["x"].shape, shapes[op["x"]], shapes[op.output], strict=True)
            if any(declared is None and after >= 2 * before for declared, before, after in sizes):
                return True
    # Finding nothing is an ordinary result, which a model must survive.
    finders = [op for op in flow.function.body.ops if op.kind in DETECTORS or op.kind == "non_zero"]
    found = flow.descendants(value for op in finders for value in op.outputs)
    return any(0 in shape and 0 not in value.shape and value not in found for value, shape in shapes.items())


def decides(op: Op) -> bool:
    """Whether a right model can give this op a result far from the reference's."""
    if op.blocks:
        return any(decides(inner) for block in op.blocks for inner in block.ops)
    if op.kind in _RANKING or op.kind in DETECTORS or (op.kind in _SCATTERS and op.settings["mode"] == "update"):
        return True
    if not any(is_float(value.dtype) for value in op.operands()):
        return op.kind in _DIVISIONS and op["y"].constant is None
    if op.kind in ("resample", "affine"):
        return bool(op.settings["sampling_mode"] == "nearest")
    return op.kind in _STEPS or (op.kind == "cast" and not is_float(op.output.dtype))


def settled(op: Op, operands: Mapping[Value, Array], got: Array, want: Array) -> tuple[Array, Array]:
    """A result and its reference, changed so that they differ only in what MIL defines."""
    if got.shape != want.shape or not want.size:
        return got, want
    if op.kind in _RANKING:
        return _ranked(op, operands[op["x"]], got, want)
    if op.kind == "cast" and is_float(op["x"].dtype) and is_integer(op.output.dtype):
        limits, x = np.iinfo(NUMPY[op.output.dtype]), operands[op["x"]].astype(np.float64)
        open_ = ~((x > limits.min - 1) & (x < limits.max + 1))
    elif op.kind in _DIVISIONS and is_integer(op.output.dtype):
        open_ = operands[op["y"]] == 0
    elif op.kind in _SCATTERS and op.settings["mode"] == "update":
        open_ = _writes(op, operands) > 1
    else:
        return got, want
    return np.where(open_, want.astype(got.dtype), got), want


def _ranked(op: Op, x: Array, got: Array, want: Array) -> tuple[Array, Array]:
    """Equal elements may come in any order, so positions are judged by the elements that they pick."""
    axis = op.settings["axis"] % max(x.ndim, 1)
    if want.dtype.kind != "f" and not (op.kind == "topk" and not op.settings["return_indices"]):
        picks = [a.astype(np.int64) if a.ndim == x.ndim else np.expand_dims(a, axis) for a in (got, want)]
        if picks[0].min() < 0 or picks[0].max() >= x.shape[axis] or not np.diff(np.sort(picks[0], axis), 1, axis).all():
            return got, want
        chosen = [np.take_along_axis(x, pick, axis).reshape(want.shape) for pick in picks]
        if op.kind == "topk" and not op.settings["sort"]:
            chosen = [np.sort(part, axis) for part in chosen]
        return np.where(chosen[0] == chosen[1], want, got), want
    if op.kind == "topk" and not op.settings["sort"]:
        return np.sort(got, axis), np.sort(want, axis)
    return got, want


def _writes(op: Op, operands: Mapping[Value, Array]) -> Array:
    """How often a scatter writes each element."""
    arrays = {
        "data": np.zeros(operands[op["data"]].shape, np.int32),
        "indices": operands[op["indices"]].astype(np.int32),
        "updates": np.ones(operands[op["updates"]].shape, np.int32),
    }
    inputs = {name: Value(name, TensorType("int32", array.shape)) for name, array in arrays.items()}
    counts = Value("counts", inputs["data"].type)
    counting = Op(op.kind, dict(inputs), {**op.settings, "mode": "add"}, [counts], op.opset)
    function = Function("main", op.opset, Block(list(inputs.values()), [counting], [counts]), ["counts"])
    return reference.run(function, arrays)[0]["counts"]
