"""What a program does with each input, which says what values are valid for it."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..mil.ir import Function, Op, Value
from ..mil.types import Array, is_float

_MOVES = frozenset(
    """identity cast reshape reshape_like expand_dims squeeze flatten2d transpose reverse tile concat stack split pad
    slice_by_index slice_by_size gather gather_along_axis gather_nd select clip maximum minimum floor ceil round abs
    reduce_max reduce_min reduce_mean read_state""".split()
)
_MOVED = frozenset({"x", "values", "a", "b", "y", "input"})
_COMPARISONS = frozenset({"equal", "not_equal", "greater", "greater_equal", "less", "less_equal"})
_POSITIVE = frozenset({"log", "sqrt", "rsqrt", "inverse", "reduce_log_sum"})
_SIZES = frozenset({"shape", "reps", "size", "start", "step", "init_length", "one_hot_vector_size", "pad", "loop_vars"})
_MAX_STEPS = 2000
_MAX_CONSTANT = 1 << 20


@dataclass
class Use:
    """`roles` can hold: index, position, length, size, mask, bias, positive, unit, overlap and confidence."""

    roles: set[str] = field(default_factory=set)
    low: float = 0.0
    high: float = math.inf  # inclusive, like `low`; a valid index or position lies between them
    span: float = 0.0  # the largest value that a comparison with a length can tell from larger ones


@dataclass(frozen=True)
class _Path:
    """A value on the path is `scale` times the input, plus something from `least` to `most`."""

    scale: float = 1.0
    least: float = 0.0
    most: float = 0.0
    is_sure: bool = True  # false once an unknown amount was added
    axis: int | None = None  # its place in a vector that was joined from single numbers


def uses(function: Function) -> dict[str, Use]:
    readers: dict[Value, list[tuple[Op, str]]] = {}
    for op in function.body.walk():
        for parameter in op.inputs:
            for value in dict.fromkeys(op.many(parameter)):
                readers.setdefault(value, []).append((op, parameter))
    return {value.name: _trace(value, readers) for value in function.body.inputs}


def _trace(start: Value, readers: dict[Value, list[tuple[Op, str]]]) -> Use:
    use, seen, waiting = Use(), {start}, [(start, _Path())]
    for value, path in waiting:  # breadth first, so that the plainest path to a value is the one that counts
        for op, parameter in readers.get(value, ()):
            _note(use, op, parameter, path, is_float(start.dtype))
            for result, onward in _follow(op, parameter, value, path):
                if result not in seen and len(seen) < _MAX_STEPS:
                    seen.add(result)
                    waiting.append((result, onward))
    return use


def _constant(value: Value) -> Array | None:
    while value.op is not None and value.op.kind in ("cast", "expand_dims", "identity", "reshape", "tile"):
        value = value.op["x"]
    if value.constant is None or value.dtype == "string" or not 0 < value.tensor.size <= _MAX_CONSTANT:
        return None
    values = value.constant.array().astype(np.float64)
    return values if np.isfinite(values).all() else None


def _other(op: Op, parameter: str) -> Value:
    return op["y" if parameter == "x" else "x"]


def _follow(op: Op, parameter: str, value: Value, path: _Path) -> list[tuple[Value, _Path]]:
    if op.kind == "while_loop":
        places = [place for place, given in enumerate(op.many(parameter)) if given is value]
        return [(block.inputs[place], path) for block in op.blocks for place in places if place < len(block.inputs)]
    if op.kind in ("concat", "stack") and op.output.rank == 1:
        before = op.many(parameter)[: op.many(parameter).index(value)]
        axis = sum((part.shape[0] or 1) if part.rank else 1 for part in before)
        return [(op.output, _Path(path.scale, path.least, path.most, path.is_sure, axis))]
    if op.kind in _MOVES and parameter in _MOVED:
        return [(result, path) for result in op.outputs]
    if op.kind not in ("add", "sub", "mul", "real_div", "floor_div"):
        return []
    known = _constant(_other(op, parameter))
    if known is None:
        adds = op.kind == "add" or (op.kind == "sub" and parameter == "x")
        return [(op.output, _Path(path.scale, path.least, path.most, False))] if adds else []
    low, high = float(known.min()), float(known.max())
    if op.kind == "add":
        return [(op.output, _Path(path.scale, path.least + low, path.most + high, path.is_sure))]
    if op.kind == "sub" and parameter == "x":
        return [(op.output, _Path(path.scale, path.least - high, path.most - low, path.is_sure))]
    if op.kind == "sub":
        return [(op.output, _Path(-path.scale, low - path.most, high - path.least, path.is_sure))]
    if low != high or not low or (op.kind != "mul" and parameter == "y"):
        return []
    factor = low if op.kind == "mul" else 1 / low
    least, most = sorted((path.least * factor, path.most * factor))
    return [(op.output, _Path(path.scale * factor, least, most, path.is_sure))]


def _bound(use: Use, role: str, path: _Path, size: int | None) -> None:
    """The value on the path must be from 0 to `size` - 1."""
    use.roles.add(role)
    if size is None or path.scale <= 0:
        return
    high = (size - 1 - path.most) / path.scale
    if high >= 0:  # otherwise this path is the one for negative indices
        use.high = min(use.high, high if path.is_sure else high / 4)
        use.low = min(max(use.low, -path.least / path.scale), use.high)


def _note(use: Use, op: Op, parameter: str, path: _Path, is_real: bool) -> None:
    plain = path == _Path()
    if is_real and not path.is_sure:  # a sum of two activations says nothing about either, unless it is a score
        if op.kind == "softmax" and path.scale == 1:
            use.roles.add("bias")
    elif parameter == "indices" and op.kind == "one_hot":
        depth = _constant(op["one_hot_vector_size"])
        _bound(use, "index", path, None if depth is None else int(depth.max()))
    elif parameter == "indices" and op.kind.startswith(("gather", "scatter")):
        shape = op["x" if "x" in op.inputs else "data"].shape
        first = op.settings.get("batch_dims") or 0
        axes = shape[first : first + (op[parameter].shape[-1] or 1)] if op.kind.endswith("_nd") else None
        sizes = [size for size in axes or [shape[op.settings["axis"]]] if size]
        _bound(use, "index", path, min(sizes, default=None))
    elif parameter in ("index", "indices", "box_indices"):
        _bound(use, "index", path, op["x"].shape[0] if parameter == "box_indices" else None)
    elif parameter in ("begin", "end") and op.kind != "range_1d":
        shape = op["x"].shape
        size = shape[path.axis] if path.axis is not None and path.axis < len(shape) else None
        size = size if path.axis is not None else min((n for n in shape if n), default=None)
        # An end of 0 selects nothing.
        shift = -1 if parameter == "end" else 0
        _bound(use, "position", _Path(path.scale, path.least + shift, path.most + shift, path.is_sure), size)
    elif parameter == "lengths":
        size = op["x"].shape[op.settings["seq_axis"]]
        _bound(use, "index", path, size and size + 1)
    elif parameter in _SIZES or op.kind == "range_1d":
        if not is_real or op.kind != "while_loop":
            use.roles.add("size")
    elif op.kind in _COMPARISONS:
        known, other = _constant(_other(op, parameter)), _other(op, parameter)
        if known is not None and known.size > 2 and np.ptp(known) > 1 and (known == np.round(known)).all():
            use.roles.add("length")
            use.span = max(use.span, (float(known.max()) - path.least) / path.scale)
        elif other.op is not None and _counts(other):
            use.roles.add("length")
        elif plain and known is not None and np.isin(known, (0, 1)).all() and op.kind in ("equal", "not_equal"):
            use.roles.add("mask")
    elif (op.kind == "cast" and op.output.dtype == "bool") or (op.kind == "sub" and parameter == "y" and plain):
        known = np.ones(1) if op.kind == "cast" else _constant(op["x"])
        if known is not None and (known == 1).all():
            use.roles.add("mask")
    elif parameter == "attn_mask":
        use.roles.add("bias")
    elif parameter in ("iou_threshold", "confidence_threshold"):
        use.roles.add("overlap" if parameter == "iou_threshold" else "confidence")
    elif op.kind in ("acos", "asin", "atanh"):
        use.roles.add("unit")
    elif path.scale > 0 and _needs_positive(op, parameter):
        use.roles.add("positive")


def _counts(value: Value) -> bool:
    while value.op is not None and value.op.kind in _MOVES and "x" in value.op.inputs:
        value = value.op["x"]
    return value.op is not None and value.op.kind == "range_1d"


def _needs_positive(op: Op, parameter: str) -> bool:
    if op.kind == "pow" and parameter == "x":
        power = _constant(op["y"])
        return power is None or bool((power != np.round(power)).any() or (power < 0).any())
    if op.kind == "random_categorical":
        return bool(op.settings["mode"] == "probs")
    return (
        op.kind in _POSITIVE
        or parameter == "variance"
        or (op.kind in ("real_div", "floor_div", "mod") and parameter == "y")
    )
