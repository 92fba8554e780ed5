"""Recognises RoPE from its arithmetic, however the pairs are cut apart and put together again.

Each element along the last axis is traced back through slices, joins and reshapes, to a sum of two products.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...mil.ir import Op, Value
from ...mil.trace import operand_orders, scalar
from ...mil.traits import Trait
from ...mil.types import is_float
from ..core.axes import axes_of, perm_of
from ..core.driver import Rewriter, Rules
from ..core.patterns import integers, slice_mask

rules = Rules()
run = rules.apply

_WIDEST = 512
_DEEPEST = 5
_LARGEST_TABLE = 1 << 24  # elements


class _Column(NamedTuple):
    """sign * value[..., place]"""

    value: Value
    place: int
    sign: float = 1.0


class _Product(NamedTuple):
    left: _Column
    right: _Column


# One object for each place in a value's last axes: a _Column, a _Product, or a pair of products to add.
_Traced: TypeAlias = np.ndarray[Any, np.dtype[np.object_]]
# Takes a value, the number of its leading axes, which are not traced, and how many more ops it may pass.
_Trace: TypeAlias = Callable[[Rewriter, Value, int, int], _Traced | None]
_MOVING = (Trait.RESHAPES, "slice_by_index", "split", "concat", "stack")


def _each(function: Callable[..., Any], *arrays: _Traced) -> _Traced:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _moved(b: Rewriter, op: Op | None, value: Value, leading: int, depth: int, trace: _Trace) -> _Traced | None:
    """Through an op that only rearranges the last axes."""
    if op is None or not depth:
        return None
    sources = op.many("values") if "values" in op.inputs else [op["x"]]
    if any(None in x.outline[leading:] for x in (value, *sources)):
        return None
    if not op.has(Trait.JOINS) and op["x"].shape[:leading] != value.shape[:leading]:
        return None
    parts = [part for x in sources if (part := trace(b, x, leading, depth - 1)) is not None]
    if len(parts) < len(sources):
        return None
    if op.has(Trait.RESHAPES):
        return parts[0].reshape(_trailing(value, leading)) if parts[0].ndim else None
    if op.kind == "slice_by_index":
        return _sliced(op, parts[0], leading)
    axis = op.settings["axis"] % value.rank - leading
    if axis < 0 or op.settings.get("interleave"):
        return None
    if op.kind == "split":
        stops = np.cumsum([_trailing(output, leading)[axis] for output in op.outputs])
        return np.split(parts[0], stops[:-1], axis)[op.outputs.index(value)]
    return np.stack(parts, axis) if op.kind == "stack" else np.concatenate(parts, axis)


def _trailing(value: Value, leading: int) -> tuple[int, ...]:
    return tuple(size or 0 for size in value.shape[leading:])


def _sliced(op: Op, columns: _Traced, leading: int) -> _Traced | None:
    x, begins, ends = op["x"], integers(op["begin"]), integers(op["end"])
    strides = op.settings["stride"] or (1,) * x.rank
    from_first, to_last, squeezed = (slice_mask(op, name) for name in ("begin_mask", "end_mask", "squeeze_mask"))
    if begins is None or ends is None or any(squeezed[:leading]) or set(strides[:leading]) - {1}:
        return None
    index: list[int | slice] = []
    for axis in range(leading, x.rank):
        begin, end = None if from_first[axis] else begins[axis], None if to_last[axis] else ends[axis]
        index.append((begin or 0) if squeezed[axis] else slice(begin, end, strides[axis]))
    taken = np.asarray(columns[(*index, ...)])
    return taken if taken.shape == op.output.shape[leading:] else None


def _columns(b: Rewriter, value: Value, leading: int, depth: int = _DEEPEST) -> _Traced | None:
    negation = b.local(value, "mul") if depth else None
    for x, factor in operand_orders(negation) if negation else ():
        is_negated = scalar(factor) == -1 and x.shape == value.shape
        if is_negated and (columns := _columns(b, x, leading, depth - 1)) is not None:
            return _each(lambda column: column._replace(sign=-column.sign), columns)
    moved = _moved(b, b.local(value, *_MOVING), value, leading, depth, _columns)
    if moved is not None or value.rank != leading + 1 or not 0 < (value.shape[-1] or 0) <= _WIDEST:
        return moved
    return _each(lambda place: _Column(value, place), np.arange(value.shape[-1] or 0).astype(object))


def _product(b: Rewriter, value: Value, leading: int) -> _Traced | None:
    op = b.sole(value, "mul")
    if op is None or any(x.shape[leading - value.rank :] != value.shape[leading:] for x in op.operands()):
        return None
    left, right = (_columns(b, x, leading - value.rank + x.rank) for x in op.operands())
    return None if left is None or right is None else _each(_Product, left, right)


def _sums(b: Rewriter, value: Value, leading: int, depth: int) -> _Traced | None:
    return _sums_of(b, b.sole(value, "add", "sub", *_MOVING), value, leading, depth)


def _sums_of(b: Rewriter, op: Op | None, value: Value, leading: int, depth: int) -> _Traced | None:
    if op is None or not op.has(Trait.ARITHMETIC):
        return _moved(b, op, value, leading, depth, _sums)
    if value.rank <= leading or any(x.outline != value.outline or not b.sole(x, "mul") for x in op.operands()):
        return None
    first, second = (_product(b, x, leading) for x in op.operands())
    if first is None or second is None:
        return None
    sign = -1 if op.kind == "sub" else 1
    return _each(lambda a, c: (a, _Product(c.left._replace(sign=sign * c.left.sign), c.right)), first, second)


def _column_classes(value: Value, depth: int = 2 * _DEEPEST) -> list[Hashable]:
    """For each place in the last axis, something that is equal for two places only if their elements are."""
    op, width = value.op if depth else None, value.shape[-1] or 0
    if value.constant is not None and value.tensor.size <= _LARGEST_TABLE:
        return [column.tobytes() for column in value.constant.array().reshape(-1, width).T]
    sources = [x for x in op.operands() if x.rank and x.shape[-1] == width] if op else []
    if op and op.kind == "concat" and not op.settings["interleave"] and op.settings["axis"] in (-1, value.rank - 1):
        joined: list[Hashable] = [(x, place) for x in op.many("values") for place in range(x.shape[-1] or 0)]
        return joined if len(joined) == width else list(range(width))  # or a part's width is unknown
    if op and op.has(Trait.ELEMENTWISE) and all(x in sources or x.shape[-1:] in ((), (1,)) for x in op.operands()):
        return list(zip(*(_column_classes(x, depth - 1) for x in sources), strict=True))
    if op and "x" in op.inputs and op["x"] in sources and _keeps_columns(op):
        return _column_classes(op["x"], depth - 1)
    return list(range(width))


def _keeps_columns(op: Op) -> bool:
    """For an op whose result has a last axis as long as its operand's."""
    last = op["x"].rank - 1
    match op.kind:
        case "transpose":
            return perm_of(op)[-1] == last
        case "gather":
            return axes_of(op) != (last,)
        case "slice_by_index":
            return (op.settings["stride"] or (1,))[-1] == 1 and not slice_mask(op, "squeeze_mask")[-1]
    return op.has(Trait.RESHAPES) or op.kind in ("slice_by_size", "tile")


def _factor(total: tuple[_Product, _Product], x: Value, place: int) -> _Column | None:
    """What x[..., place] is multiplied by."""
    for product in total:
        for column, factor in (product, product[::-1]):
            if (column.value, column.place) == (x, place) and factor.value is not x:
                return factor._replace(sign=factor.sign * column.sign)
    return None


def _shared_factor(b: Rewriter, firsts: list[_Column | None], seconds: list[_Column | None], sign: int) -> Value | None:
    """One factor for each pair, if its first element's is `sign` times its second's."""
    pairs = [(first, second) for first, second in zip(firsts, seconds, strict=True) if first and second]
    if len(pairs) < len(firsts) or len({(second.value, second.sign) for _, second in pairs}) > 1:
        return None
    value, _, own_sign = pairs[0][1]
    if value not in b.memo:
        b.memo[value] = _column_classes(value)
    classes = b.memo[value]
    for first, second in pairs:
        if (first.value, first.sign) != (value, sign * own_sign) or classes[first.place] != classes[second.place]:
            return None
    places = [first.place for first, _ in pairs]
    if places != list(range(len(classes))):
        indices = b.memo.setdefault(tuple(places), b.const(np.array(places, np.int32)))  # so that layers share the op
        value = b.op("gather", x=value, indices=indices, axis=value.rank - 1)
    return value if own_sign == 1 else b.binary("mul", value, -1.0)


@rules("add", "sub", "concat", "reshape")
def fuse_rotary(b: Rewriter, op: Op) -> Value | None:
    result = op.output
    width = result.shape[-1] if result.rank > 1 and is_float(result.dtype) else None
    if not width or width % 2 or width > _WIDEST:
        return None
    sums = _sums_of(b, op, result, result.rank - 1, _DEEPEST)
    if sums is None:
        return None
    candidates = dict.fromkeys(column.value for product in sums[0] for column in product)
    turns = (_as_rotary(b, sums, x, interleaved) for x in candidates for interleaved in (False, True))
    return next((turned for turned in turns if turned and turned.outline == result.outline), None)


def _as_rotary(b: Rewriter, sums: _Traced, x: Value, interleaved: bool) -> Value | None:
    """The pairs may be a run of x's last axis."""
    first = min(column.place for total in sums for product in total for column in product if column.value is x)
    places = np.arange(len(sums))
    pairs = (places.reshape(-1, 2) if interleaved else places.reshape(2, -1).T).tolist()

    def factors(result_member: int, x_member: int) -> list[_Column | None]:
        return [_factor(sums[pair[result_member]], x, first + pair[x_member]) for pair in pairs]

    cos = _shared_factor(b, factors(0, 0), factors(1, 1), 1)
    sin = cos and _shared_factor(b, factors(0, 1), factors(1, 0), -1)
    if sin and x.shape[-1] != len(sums):
        others = x.rank - 1
        x = b.op("slice_by_size", x=x, begin=[0] * others + [first], size=[-1] * others + [len(sums)])
    return sin and b.op("rotary", x=x, cos=cos, sin=sin, interleaved=interleaved)
