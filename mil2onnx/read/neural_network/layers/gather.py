"""Gathers and scatters."""

from typing import Any

from ....errors import UnsupportedError
from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import chosen, need
from ..registry import translates, translates_each

_MODES = ["update", "add", "sub", "mul", "div", "max", "min"]


def gather(kind: str, b: LayerBuilder, p: Any, x: Value, indices: Value) -> Value:
    return b.op(kind, x=x, indices=b.integers(indices), axis=p.axis)


def scatter(kind: str, b: LayerBuilder, p: Any, x: Value, indices: Value, updates: Value) -> Value:
    mode = chosen(p.mode, _MODES, "mode")
    return b.op(kind, data=x, indices=b.integers(indices), updates=updates, axis=p.axis, mode=mode)


translates_each({"gather": "gather", "gatherAlongAxis": "gather_along_axis"}, gather)
translates_each({"scatter": "scatter", "scatterAlongAxis": "scatter_along_axis"}, scatter)


@translates("gatherND")
def gather_nd(b: LayerBuilder, p: Any, x: Value, indices: Value) -> Value:
    if indices.outline[-1] is None:
        problem = f"the rank of the result depends on the last size of {indices!r}, which is unknown until run time"
        raise UnsupportedError(problem, hint="export the network again with that size fixed")
    return b.op("gather_nd", x=x, indices=b.integers(indices))


@translates("scatterND")
def scatter_nd(b: LayerBuilder, p: Any, x: Value, indices: Value, updates: Value) -> Value:
    if indices.rank == 1 and indices.shape[0] == x.rank:  # one element, which Core ML holds as a vector
        updates = b.reshape(updates, [])
    depth = x.rank + indices.rank - 1 - updates.rank
    need(
        0 < depth <= x.rank and indices.outline[-1] in (depth, None), f"{updates!r} does not fit {x!r} and {indices!r}"
    )
    return b.op("scatter_nd", data=x, indices=b.integers(indices), updates=updates, mode=chosen(p.mode, _MODES, "mode"))
