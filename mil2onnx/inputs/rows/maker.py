"""Makes the rows: ordinary ones first, and from copies of those, some for each step that has something to show."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from ...mil.ir import Function, Op, Value
from ...mil.ops.classical import UNKNOWN
from ...mil.signature import Port, Signature
from ...mil.types import NUMPY, Array, is_float
from ...runtime.rows import Rows, picked, row_count
from .steering import Steering, constant, flat
from .trees import all_probes, probing_rows

Forward: TypeAlias = Callable[[Rows], Mapping[Value, Array]]

_LEAST_ROWS = 256
_DICTIONARY_ENTRIES = 32
_ATTEMPTS_AT_CATEGORIES = 4  # a path through one-hot codes is found by chance
_STEERED = ("sum_trees", "impute", "weigh_columns", "kernel_values", "neighbour_votes")


class RowMaker:
    """`function` takes any number of rows. `forward` gives each of its values for some."""

    def __init__(self, function: Function, forward: Forward, most_rows: int, seed: int) -> None:
        self._function, self._forward, self._most_rows = function, forward, most_rows
        self._random = np.random.default_rng(seed % 2**64)

    def tables(self, refusing: list[Op]) -> Iterator[tuple[str, Rows]]:
        """Each with a label. Those steps get one unknown category each, as it costs them the whole row."""
        with np.errstate(all="ignore"):
            ordinary = self._ordinary(refusing)
            yield "ordinary rows and each category", ordinary
            seen, ops = self._forward(ordinary), [op for op in self._function.body.ops if op.kind in _STEERED]
            for op in ops:
                yield self._steered(op, ordinary, seen, max(self._most_rows // len(ops), 1))

    def _ordinary(self, refusing: list[Op]) -> Rows:
        indexed = [op for op in self._function.body.ops if op.kind == "category_index"]
        widths = {op: op.output.outline[1] or _DICTIONARY_ENTRIES if op.output.rank > 1 else 1 for op in indexed}
        needed = max((math.ceil((len(op.settings["categories"]) + 1) / widths[op]) for op in indexed), default=0)
        count = min(max(needed, _LEAST_ROWS), self._most_rows)
        total = count + len(refusing)
        rows = {port.name: self._drawn(port, total) for port in Signature.of(self._function).inputs}
        steering = Steering(rows, {}, np.arange(total), self._random)
        for op in indexed:
            choices = np.arange(0 if op in refusing else UNKNOWN, len(op.settings["categories"]))
            places = np.resize(self._random.permutation(choices), (total, widths[op]))
            places[:count] = self._random.permutation(places[:count])
            if op in refusing:
                places[count + refusing.index(op)] = UNKNOWN
            steering.impose(op.output, places)
        return rows

    def _drawn(self, port: Port, count: int) -> Array:
        is_dictionary = bool(port.feature.column and port.feature.column.dictionary)
        shape = (
            (count, port.type.shape[1] or _DICTIONARY_ENTRIES) if is_dictionary else (count, *port.default_shape[1:])
        )
        if port.type.dtype == "string":
            return self._random.choice(np.array(["one", "two", "three"], object), shape)
        values: Array
        if port.feature.image:
            values = self._random.uniform(0, 255, shape).round()
        elif is_float(port.type.dtype):
            values = self._random.normal(size=shape) / (math.sqrt(shape[1]) if is_dictionary else 1)
        else:
            values = self._random.integers(0, _DICTIONARY_ENTRIES if is_dictionary else 8, shape)
        return values.astype(NUMPY[port.type.dtype])

    def _steered(self, op: Op, ordinary: Rows, seen: Mapping[Value, Array], most: int) -> tuple[str, Rows]:
        given = flat(seen[op["x"]])
        is_whole = (given == np.floor(given)).all(0) if given.dtype != object else np.ones(1, bool)
        probes = self._probes(op, bool(is_whole.any()), most) if op.kind == "sum_trees" else None
        picks = self._random.integers(
            row_count(ordinary), size=min(_LEAST_ROWS, most) if probes is None else len(probes)
        )
        steering = Steering(picked(ordinary, picks), seen, picks, self._random)
        current = given[picks]
        if probes is not None:
            label = "rows on and beside thresholds"
            wanted = probing_rows(constant(op, "nodes"), constant(op, "thresholds"), probes, current, is_whole)
        elif op.kind == "impute":
            label = "rows with missing values"
            wanted = np.where(self._random.random(current.shape) < 0.5, constant(op, "marker"), current)
        else:
            label, wanted = (
                "rows in the model's own range",
                np.where(is_whole, current, self._in_range(op, current.shape)),
            )
        if len(picks):  # every tree may be a single leaf
            steering.impose(op["x"], wanted)
        return label, steering.rows

    def _probes(self, op: Op, has_categories: bool, most: int) -> Array:
        probes = all_probes(constant(op, "nodes"))
        attempts = np.tile(probes, (_ATTEMPTS_AT_CATEGORIES - 1 if has_categories and len(probes) < most else 0, 1))
        return np.vstack([self._random.permutation(probes), self._random.permutation(attempts)])[:most]

    def _in_range(self, op: Op, shape: tuple[int, ...]) -> Array:
        """Each weight then counts as much as any other, and no kernel is 0."""
        noise, table = self._random.normal(size=shape), constant(op, list(op.inputs)[1])
        if op.kind == "weigh_columns":
            largest = np.abs(table).max(0)
            return np.asarray(noise / np.where(largest > 0, largest, 1) / math.sqrt(min(shape[1], _DICTIONARY_ENTRIES)))
        near = np.resize(self._random.permutation(table), shape)
        return np.asarray(near + noise * table.std(0) * self._random.uniform(0.01, 1, (shape[0], 1)))
