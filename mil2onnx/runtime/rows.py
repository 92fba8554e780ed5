"""Takes a table of rows through a model, in calls of the size that it wants."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from ..mil.signature import Port, Signature
from ..mil.types import Array

Rows: TypeAlias = dict[str, Array]  # each array has the rows on its first axis

_ROWS_IN_A_CALL = 1024


def row_count(rows: Mapping[str, Array]) -> int:
    return len(next(iter(rows.values())))


def picked(rows: Mapping[str, Array], places: Array | slice) -> Rows:
    return {name: array[places] for name, array in rows.items()}


def calls(signature: Signature, rows: Rows) -> Iterator[dict[str, Array]]:
    """A model with a fixed batch gets the last row again, until its last call is full."""
    count, size = row_count(rows), signature.inputs[0].type.shape[0] if signature.is_batched else 1
    for start in range(0, count, size or _ROWS_IN_A_CALL):
        places = np.arange(start, start + size if size else min(start + _ROWS_IN_A_CALL, count)).clip(max=count - 1)
        yield {port.name: _fed(port, rows[port.name][places]) for port in signature.inputs}


def _fed(port: Port, rows: Array) -> Array:
    """A network's input may have no axis for its one row."""
    return rows if rows.ndim == port.type.rank else np.asarray(rows[0])


def as_rows(signature: Signature, array: Array) -> Array:
    """An input or an output of one call."""
    return array if signature.is_batched or array.shape[:1] == (1,) else array[np.newaxis]


def run_rows(run: Callable[[dict[str, Array]], Mapping[str, Array]], signature: Signature, rows: Rows) -> Rows:
    results = [run(feeds) for feeds in calls(signature, rows)]
    joined = {name: np.concatenate([as_rows(signature, one[name]) for one in results]) for name in results[0]}
    return picked(joined, slice(row_count(rows)))
