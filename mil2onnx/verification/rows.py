"""Compares a classical model with its source, row by row.

A wrong branch changes one row, so each element is held to the limit, and not the whole output's distance.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import reference
from ..batching.interface import over_examples
from ..errors import RunError
from ..inputs.rows import RowMaker
from ..inputs.rows.steering import constant, flat
from ..mil.cost import elements, multiplications
from ..mil.ir import Function, Op, Value
from ..mil.ops.classical import UNKNOWN, Test
from ..mil.signature import Signature
from ..mil.types import Array, holds_floats
from ..reference.ops.classical import reached_leaves
from ..runtime.rows import Rows, as_rows, calls, picked, row_count, run_rows
from ..runtime.session import Session
from . import budgets, limits
from .compare.measure import Difference, WrongElement, WrongShape
from .judge.allowances import ROUNDED_LEAVES, TIED_LABELS
from .probe.subject import Subject
from .result import (
    Allowed,
    Case,
    Coverage,
    CrashFailure,
    Failure,
    OutputResult,
    OutputStatus,
    Result,
    RowCoverage,
    RowFailure,
)

_OF_ANY_MODEL = ("classify", "identity")


def is_classical(function: Function) -> bool:
    return Signature.of(function).has_columns or any(op.schema.family == "classical" for op in function.body.ops)


def verify_rows(subject: Subject, function: Function, users: Rows | None, seed: int) -> Result:
    """`users` are further rows."""
    source = _Source(function)
    tolerance = subject.tolerance
    if not tolerance.is_users and all(op.schema.family == "classical" or op.kind in _OF_ANY_MODEL for op in source.ops):
        tolerance = limits.IN_DOUBLE
    subject.progress("making rows")
    tables = list(RowMaker(source.function, source.values, source.most_rows, seed).tables(source.refusing))
    tables = [(label, rows) for label, rows in [*([("your rows", users)] if users else []), *tables] if row_count(rows)]

    comparison = _Comparison(
        source, Signature.of(function), Session(subject.model.path, subject.provider), tolerance.limit
    )
    failure = None
    try:
        for label, rows in tables:
            subject.progress(f"comparing on {label}")
            if failure := comparison.add(label, rows):
                break
        cases = () if failure else _cases(function, comparison.answered)
        failure = failure or comparison.add_cases(cases)
    finally:
        comparison.session.close()
    coverage = Coverage(len(tables), allowed=comparison.allowed, cases=cases, rows=comparison.coverage())
    labels = tuple(label for label, _ in tables)
    return Result(
        subject.provider.name, tolerance, failure, None if failure else coverage, labels, comparison.outputs()
    )


def _as_the_kernel_gives(value: Value, array: Array, lean: int = 0) -> Array | None:
    """A sum that is halfway between two fp32 numbers goes either way, by the order of its terms. `lean` picks one."""
    if value.op is None or value.op.kind != "sum_trees":
        return None
    sizes = np.abs(array) + np.abs(constant(value.op, "amounts")).max() if lean else 0
    return np.asarray(array + lean * limits.DOUBLE_SUM * sizes, np.float32)


def _cases(function: Function, rows: Rows) -> tuple[Case, ...]:
    """From the function as it was read, which shares no batching with the model."""
    feeds = itertools.islice(calls(Signature.of(function), rows), budgets.ROW_CASES)
    return tuple((one, reference.run(function, one, watch=_as_the_kernel_gives)[0]) for one in feeds)


class _Source:
    """The source for any number of rows. It answers those with a category that it should refuse, and marks them."""

    def __init__(self, function: Function) -> None:
        self._is_batched = function.unbatched is not None
        self.ops = (function.unbatched or function).body.ops
        self.function = over_examples(function.unbatched or function, None, ())
        self.refusing = [op for op in self.of_kind("category_index") if op.settings["refuses_others"]]
        for op in self.refusing:
            op.settings = op.settings | {"refuses_others": False}

    def of_kind(self, kind: str) -> list[Op]:
        return [op for op in self.function.body.ops if op.kind == kind]

    @property
    def most_rows(self) -> int:
        values = 1 if self._is_batched else len(self.ops) + len(self.function.body.inputs)
        work = budgets.WORK_OF_A_VALUE * values + sum(map(_work, self.ops))
        held = sum(elements(value.shape) for op in self.ops for value in op.outputs)
        return max(min(budgets.ROWS_WORK // work, budgets.ROWS_ELEMENTS // max(held, 1)), budgets.ROW_CASES)

    def values(self, rows: Rows, lean: int = 0) -> dict[Value, Array]:
        """Its inputs, and the result of each op."""
        seen = {value: rows[value.name] for value in self.function.body.inputs}

        def watch(value: Value, array: Array) -> Array:
            rounded = _as_the_kernel_gives(value, array, lean)
            seen[value] = array.copy() if rounded is None else rounded.astype(array.dtype)
            return seen[value]

        reference.run(self.function, rows, watch=watch)
        return seen

    def outputs(self, seen: Mapping[Value, Array]) -> Rows:
        return {
            name: seen[value]
            for name, value in zip(self.function.output_names, self.function.body.outputs, strict=True)
        }


def _work(op: Op) -> int:
    """For one row."""
    if op.kind == "sum_trees":
        trees = op["roots"].tensor.size
        return budgets.WORK_OF_A_BRANCH * trees * math.ceil(math.log2(1 + op["thresholds"].tensor.size / trees))
    if op.kind in ("weigh_columns", "kernel_values", "neighbour_votes"):
        return op.operands()[1].tensor.size * (1 if op.kind == "weigh_columns" else budgets.WORK_OF_A_DISTANCE)
    return multiplications(op)


@dataclass
class _Comparison:
    source: _Source
    signature: Signature
    session: Session
    limit: float

    def __post_init__(self) -> None:
        self.allowed: Allowed = {ROUNDED_LEAVES: ()} if self.source.of_kind("sum_trees") else {}
        self.answered: Rows = {}  # the first table, without its refused rows
        self._worst: dict[str, Difference] = {}
        self._rows = self._refusals = 0
        self._leaves = {op: np.zeros(op["thresholds"].tensor.size, bool) for op in self.source.of_kind("sum_trees")}
        self._categories = {op: set[int]() for op in self.source.of_kind("category_index")}

    def add(self, label: str, rows: Rows) -> Failure | None:
        seen, function = self.source.values(rows), self.source.function
        is_refused = np.zeros(row_count(rows), bool)
        for op in self.source.refusing:
            is_refused |= (flat(seen[op.output]) == UNKNOWN).any(1)
        if failure := self._check_refusals(label, picked(rows, is_refused)):
            return failure
        if is_refused.all():
            return None
        rows, seen = (
            picked(rows, ~is_refused),
            {value: array[~is_refused] for value, array in seen.items() if array.shape[:1] == is_refused.shape},
        )
        self.answered = self.answered or rows
        try:
            got = run_rows(self.session.run, self.signature, rows)
        except RunError as error:
            return CrashFailure(label, error.message)
        self._note_reach(seen, row_count(rows))
        want = self.source.outputs(seen)
        for name, value in zip(function.output_names, function.body.outputs, strict=True):
            if value.op is not None and value.op.kind == "classify" and value is value.op.outputs[0]:
                want[name] = self._with_ties(value.op, got[name], want[name], seen[value.op["probabilities"]])
        return self._compare(label, rows, got, self._with_halfway_sums(rows, got, want))

    def add_cases(self, cases: tuple[Case, ...]) -> Failure | None:
        """They must agree with the source for any number of rows, which the model was held to."""
        for case in cases:
            rows, want = ({name: as_rows(self.signature, array) for name, array in side.items()} for side in case)
            if failure := self._compare("single calls", rows, self.source.outputs(self.source.values(rows)), want):
                return failure
        return None

    def _with_halfway_sums(self, rows: Rows, got: Rows, want: Rows) -> Rows:
        """A row that differs takes the source's answer with its sums leaning one way, if that is the model's."""
        if not self._leaves or any(got[name].shape != want[name].shape for name in want):
            return want

        def agree(one: Rows, other: Rows) -> Array:
            return np.asarray(np.all([flat(_errors(one[name], other[name])).max(1) <= self.limit for name in other], 0))

        for lean in (-1, 1):
            if (places := np.flatnonzero(~agree(got, want))).size:
                leaning = self.source.outputs(self.source.values(picked(rows, places), lean))
                is_so = agree(picked(got, places), leaning)
                for name, array in leaning.items():
                    want[name][places[is_so]] = array[is_so]
        return want

    def _check_refusals(self, label: str, rows: Rows) -> Failure | None:
        for place in range(min(row_count(rows), len(self.source.refusing) + budgets.ROW_CASES)):
            row = picked(rows, slice(place, place + 1))
            try:
                run_rows(self.session.run, self.signature, row)
            except RunError:
                self._refusals += 1
            else:
                return RowFailure(label, _shown(row, 0), None, None)
        return None

    def _with_ties(self, op: Op, got: Array, want: Array, scores: Array) -> Array:
        """The model's label, where the source's score for it is within the limit of the best."""
        if got.shape != want.shape:
            return want
        want, scores, labels = want.copy(), flat(scores), np.array(op.settings["classes"], object)
        for row in np.flatnonzero(got != want):
            best = scores[row].max()
            if (best - scores[row, labels == got[row]] <= self.limit * abs(best)).any():
                want[row], self.allowed[TIED_LABELS] = got[row], ()
        return want

    def _compare(self, label: str, rows: Rows, got: Rows, want: Rows) -> Failure | None:
        for name, wanted in want.items():
            found = _worst_element(got[name], wanted)
            if name not in self._worst or found.error > self._worst[name].error:
                self._worst[name] = found
            if not found.within(self.limit):
                row = found.symptom.index[0] if isinstance(found.symptom, WrongElement) else 0
                return RowFailure(label, _shown(rows, row), name, found)
        return None

    def _note_reach(self, seen: Mapping[Value, Array], count: int) -> None:
        self._rows += count
        for op, is_reached in self._leaves.items():
            tables = (constant(op, name) for name in ("nodes", "thresholds", "roots"))
            is_reached[reached_leaves(seen[op["x"]], *tables)] = True
        for op, places in self._categories.items():
            places.update(np.unique(seen[op.output]).tolist())

    def coverage(self) -> RowCoverage:
        return RowCoverage(
            rows=self._rows,
            refused_rows=self._refusals,
            leaves=sum(int((constant(op, "nodes")[:, 0] == Test.LEAF).sum()) for op in self._leaves),
            leaves_reached=sum(int(is_reached.sum()) for is_reached in self._leaves.values()),
            categories=sum(len(op.settings["categories"]) for op in self._categories),
            categories_reached=sum(len(places - {UNKNOWN}) for places in self._categories.values()),
        )

    def outputs(self) -> tuple[OutputResult, ...]:
        return tuple(
            OutputResult(
                name,
                OutputStatus.OK if worst.within(self.limit) else OutputStatus.FAILED,
                worst,
                worst.allowed(self.limit),
            )
            for name, worst in self._worst.items()
        )


def _errors(got: Array, want: Array) -> Array:
    """A float's is relative to its own size plus the output's median size. A NaN must be one in both."""
    if not holds_floats(want):
        return np.asarray(got != want, np.float64)
    with np.errstate(all="ignore"):
        want = want.astype(got.dtype)
        sizes = np.abs(want, dtype=np.float64)
        usual = np.median(finite) if (finite := sizes[np.isfinite(sizes) & (sizes > 0)]).size else 1.0
        relative = np.abs(np.subtract(got, want, dtype=np.float64)) / (sizes + usual)
    is_equal = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(is_equal, 0, np.where(np.isnan(relative), np.inf, relative))


def _worst_element(got: Array, want: Array) -> Difference:
    must_be_exact = not holds_floats(want)
    if got.shape != want.shape:
        return Difference(math.inf, WrongShape(got.shape, want.shape), must_be_exact)
    errors = _errors(got, want)
    if not errors.any():
        return Difference(0.0, None, must_be_exact)
    index = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    return Difference(float(errors[index]), WrongElement(index, got[index], want[index]), must_be_exact)


def _shown(rows: Rows, place: int) -> dict[str, Any]:
    return {name: array[place : place + 1].tolist()[0] for name, array in rows.items()}
