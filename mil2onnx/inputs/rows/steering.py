"""Changes a table's inputs so that a later value holds what is wanted, by going back through the steps before it."""

from collections.abc import Mapping

import numpy as np

from ...mil.cost import elements
from ...mil.ir import Op, Value
from ...mil.ops.classical import UNKNOWN
from ...mil.types import Array
from ...runtime.rows import Rows

_PASSED_THROUGH = ("impute", "normalize_rows", "identity", "cast", "reshape")
_LARGEST_INTEGER = 2.0**62


def constant(op: Op, name: str) -> Array:
    stored = op[name].constant
    assert stored is not None
    return stored.array()


def flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


class Steering:
    """`rows` is changed in place. `seen` has the values that the steps gave for the ordinary rows, of which these are
    copies of the `picks`. A step that cannot be undone, such as a network, ends the attempt.
    """

    def __init__(self, rows: Rows, seen: Mapping[Value, Array], picks: Array, random: np.random.Generator) -> None:
        self.rows, self._seen, self._picks, self._random = rows, seen, picks, random

    def current(self, value: Value) -> Array:
        return flat(self._seen[value])[self._picks]

    def impose(self, value: Value, wanted: Array, columns: Array | None = None) -> None:
        """`wanted` has a column for each of `columns`, which by default are the first of the value's."""
        columns, op = np.arange(wanted.shape[1]) if columns is None else columns, value.op
        if op is None:
            self._write(value, wanted, columns)
        elif op.kind in _PASSED_THROUGH:
            self.impose(op["x"], wanted, columns)
        elif op.kind == "join_columns":
            start = 0
            for part in op.many("values"):
                width = elements(part.shape[1:])
                if (is_its := (columns >= start) & (columns < start + width)).any():
                    self.impose(part, wanted[:, is_its], columns[is_its] - start)
                start += width
        elif op.kind == "take_columns":
            self.impose(op["x"], wanted, constant(op, "columns")[columns])
        elif op.kind == "scale_columns":
            shift, scale = (
                np.broadcast_to(constant(op, name), value.tensor.outline[1] or 1) for name in ("shift", "scale")
            )
            self.impose(op["x"], wanted / np.where(scale == 0, 1, scale)[columns] - shift[columns], columns)
        elif op.kind == "category_index":
            self.impose(op["x"], _with_a_stranger(op.settings["categories"])[wanted], columns)
        elif op.kind == "look_up" and wanted.dtype != object:
            self.impose(op["x"], _nearest(constant(op, "entries"), wanted, op["x"].op), columns)
        elif op.kind == "spread" and value in self._seen:
            self._spread(op, wanted, columns)

    def _write(self, value: Value, wanted: Array, columns: Array) -> None:
        if value.name not in self.rows or value.constant is not None:
            return
        table = flat(self.rows[value.name])
        if table.dtype.kind == "i" and wanted.dtype.kind == "f":
            wanted = np.where(np.abs(wanted) < _LARGEST_INTEGER, np.rint(wanted), table[:, columns])
        table[:, columns] = wanted

    def _spread(self, op: Op, wanted: Array, columns: Array) -> None:
        """A row has only a few entries. Those that the wish has raised come first, and those it has lowered last."""
        before, entries = self.current(op.output), self.current(op["keys"]).shape[1]
        after = before.copy()
        after[:, columns] = wanted
        merits = (after != 0) + 2.0 * (after > before) - ((after < before) & (after == 0))
        if entries == 1:  # a one-hot code, in which nothing can be missing
            merits = np.where(np.isnan(after), before, merits - 4.0 * (after < before))
        chosen = np.argsort(-merits - self._random.random(merits.shape) / 2, axis=1)[:, :entries]
        self.impose(op["keys"], chosen)
        if entries > 1:
            values = np.take_along_axis(after, chosen, 1)
            self.impose(op["values"], np.pad(values, [(0, 0), (0, entries - values.shape[1])]))


def _with_a_stranger(categories: tuple[str, ...] | tuple[int, ...]) -> Array:
    """The last, which is at UNKNOWN, is none of them."""
    known, numbers = set[str | int](categories), range(len(categories) + 1)
    if isinstance(categories[0], str):
        return np.array([*categories, next(f"other {n}" for n in numbers if f"other {n}" not in known)], object)
    return np.array([*categories, next(n for n in numbers if n not in known)], np.int64)


def _nearest(entries: Array, wanted: Array, index: Op | None) -> Array:
    order = np.argsort(entries, kind="stable")
    places = order[entries[order].searchsorted(wanted).clip(max=len(entries) - 1)]
    count = len(index.settings.get("categories", entries)) if index else len(entries)
    return np.where(places < count, places, UNKNOWN)
