"""CSV files: columns are matched to a model's inputs by name, and its outputs are written as columns.

An array has a column for each element, NAME[0] and so on. A dictionary is a JSON object in one cell.
"""

import csv
import io
import itertools
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from ..mil.description import Column, dictionary_parts
from ..mil.signature import Port, Signature
from ..mil.types import Array
from .arrays import reporting_damage
from .columns import categories_text, dictionaries_in, joined_dictionaries
from .rows import Rows

_SAVE_AS_CSV = "save the table as CSV in UTF-8"
_SEPARATORS = ",;\t"
_MOST_TITLE_LINES = 20
_NUMBER = re.compile(r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def _key(text: str) -> str:
    """What stays of a name or a category when a spreadsheet, or a person, writes it again."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _headings(port: Port) -> list[str]:
    if port.feature.column and port.feature.column.dictionary:
        return [port.feature.column.dictionary]
    sizes = port.default_shape[1:]
    return [f"{port.name}[{index}]" for index in range(math.prod(sizes))] if sizes else [port.name]


def read_table(path: Path, ports: Sequence[Port]) -> dict[str, Any]:
    """Each input's values, with an entry for each row. Other columns are left alone."""
    with reporting_damage(str(path), _SAVE_AS_CSV):
        text = path.read_text("utf-8-sig")
        table = _Table.find(path, text, list(dict.fromkeys(name for port in ports for name in _headings(port))))
    dictionaries = dictionaries_in(ports)
    plain = [port for port in ports if not (port.feature.column and port.feature.column.dictionary)]
    mark = table.decimal_mark([name for port in plain if port.type.dtype != "string" for name in _headings(port)])
    inputs: dict[str, Any] = {name: table.dictionaries(name, port) for name, port in dictionaries.items()}
    for port in plain:
        columns = [table.values(name, port, mark) for name in _headings(port)]
        array = np.array(columns, object if port.type.dtype == "string" else None)
        inputs[port.name] = array.T.reshape(-1, *port.default_shape[1:])
    return inputs


@dataclass(frozen=True)
class _Table:
    path: Path
    separator: str
    places: dict[str, int]  # of the wanted columns
    records: dict[int, list[str]]  # by the number of their line

    @staticmethod
    def find(path: Path, text: str, wanted: list[str]) -> "_Table":
        """The header is the line that names most of the wanted columns, with whichever separator makes it so."""
        keys, best = set(map(_key, wanted)), (-1, ",", 0, list[str]())
        for separator in _SEPARATORS:
            lines = itertools.islice(
                csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), _MOST_TITLE_LINES
            )
            for number, cells in enumerate(lines, 1):
                best = max(
                    best, (len(keys.intersection(map(_key, cells))), separator, number, cells), key=lambda one: one[0]
                )
        _, separator, number, header = best
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        numbered = ((reader.line_num, cells) for cells in itertools.islice(reader, number, None))
        blank = [""] if len(header) == 1 else None  # with one column, that is a missing value
        records = {line: cells for line, cells in numbered if "".join(cells).strip() or cells == blank}
        table = _Table(path, separator, _places(path, header, wanted), records)
        table._check_records(len(header))
        return table

    def _check_records(self, width: int) -> None:
        if not self.records:
            raise UsageError(f"{self.path} has no rows below its header", hint="add some")
        for line, cells in self.records.items():
            if len(cells) <= max(self.places.values()) or "".join(cells[width:]).strip():
                problem = f"the row has {len(cells)} cells, and the header {width}"
                hint = f"remove notes and totals, and put quotes around a cell that holds {self.separator!r}"
                raise UsageError(problem, where=f"{self.path}:{line}", hint=hint)

    def _cells(self, name: str) -> Iterable[tuple[int, str]]:
        return ((line, cells[self.places[name]]) for line, cells in self.records.items())

    def _refusal(self, line: int, name: str, cell: str, problem: str, hint: str) -> UsageError:
        return UsageError(f"'{name}' is {cell[:60]!r}, which {problem}", where=f"{self.path}:{line}", hint=hint)

    def decimal_mark(self, names: list[str]) -> str | None:
        """Of those columns. None if their numbers do not show it."""
        if self.separator == ",":
            return "."
        cells = (cell.strip() for name in names for _, cell in self._cells(name))
        sure = "".join(cell for cell in cells if _NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell))
        return next((mark for mark in ".," if mark in sure), None)

    def values(self, name: str, port: Port, mark: str | None) -> list[Any]:
        column = port.feature.column or Column()
        values: dict[int, Any]
        if port.type.dtype == "string":
            # A category that was only written another way is that category.
            known = {_key(str(category)): category for category in column.categories}
            known = known if len(known) == len(column.categories) else {}
            exact = set[Any](column.categories)
            values = {line: cell if cell in exact else known.get(_key(cell), cell) for line, cell in self._cells(name)}
        else:
            is_whole = port.type.dtype.startswith("int")
            values = {line: self._number(line, name, cell, mark, is_whole) for line, cell in self._cells(name)}
        self._check_categories(name, column, values)
        if missing := [line for line, value in values.items() if value != value]:
            warnings.warn(f"{self.path}:{missing[0]}: '{name}' is missing in {len(missing):,} rows", stacklevel=2)
        return list(values.values())

    def _check_categories(self, name: str, column: Column, values: Mapping[int, Any]) -> None:
        known = set(column.categories)
        others = [line for line, value in values.items() if value not in known] if known else []
        if others and column.refuses_others:
            hint = f"it takes {categories_text(column.categories)}"
            raise self._refusal(others[0], name, str(values[others[0]]), "the model refuses", hint)
        if others:
            problem = f"'{name}' is none of its categories in {len(others):,} rows, such as {values[others[0]]!r}"
            warnings.warn(f"{self.path}:{others[0]}: {problem}", stacklevel=2)

    def _number(self, line: int, name: str, cell: str, mark: str | None, is_whole: bool) -> float:
        text = cell.strip() or "nan"
        other_marks = ".,".replace(mark, "") if mark else ".,"
        if not _NUMBER.fullmatch(text) or any(other in text for other in other_marks):
            problem = "could be a decimal or thousands" if _MAYBE_THOUSANDS.fullmatch(text) else "is no plain number"
            hint = "save numbers with a decimal point and no unit or thousands separator, and a missing one as nothing"
            raise self._refusal(line, name, cell, problem, hint)
        number = float(text.replace(",", "."))
        if not is_whole:
            return number
        if not number.is_integer() or abs(number) >= 2**63:
            raise self._refusal(line, name, cell, "is no whole number of 64 bits", "give one in each row")
        return int(text) if text.lstrip("+-").isdecimal() else int(number)

    def dictionaries(self, name: str, keys: Port) -> list[dict[Any, Any]]:
        rows = []
        for line, cell in self._cells(name):
            try:
                pairs = json.loads(cell.strip() or "{}").items()
                rows.append({key if keys.type.dtype == "string" else int(key): float(value) for key, value in pairs})
            except (ValueError, TypeError, AttributeError, RecursionError, OverflowError):
                raise self._refusal(line, name, cell, "is no dictionary of numbers", 'write it as {"key": 1}') from None
        return rows


def _places(path: Path, header: list[str], wanted: list[str]) -> dict[str, int]:
    """A heading with the very name wins over one that differs in case or spaces."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, heading in enumerate(header):
        exact.setdefault(heading, []).append(place)
        if heading not in wanted:
            loose.setdefault(_key(heading), []).append(place)
    found = {name: exact.get(name) or loose.get(_key(name), []) for name in wanted}
    if lacking := [name for name in wanted if not found[name]]:
        hint = f"name the columns in its first line, and {_SAVE_AS_CSV}"
        raise UsageError(f"{path} has no column {categories_text(lacking)}", hint=hint)
    if repeated := [name for name in wanted if len(found[name]) > 1]:
        raise UsageError(f"{path} has the column {repeated[0]!r} twice", hint="remove or rename one")
    return {name: places[0] for name, places in found.items()}


def output_columns(signature: Signature, outputs: Rows) -> dict[str, list[Any]]:
    """By heading. A classifier's probabilities have their labels in the brackets. NaN ones get no label."""
    columns: dict[str, list[Any]] = {}
    dictionaries, classifier = dictionaries_in(signature.outputs), signature.classifier
    in_dictionaries = {part for name in dictionaries for part in dictionary_parts(name)}
    for name, array in outputs.items():
        if name in in_dictionaries and in_dictionaries <= outputs.keys():
            continue
        table: Array = array.reshape(len(array), -1)
        is_by_label = classifier is not None and name == classifier.probabilities_output
        indices = classifier.labels if classifier and is_by_label else range(table.shape[1])
        headings = [name] if array.ndim == 1 else [f"{name}[{index}]" for index in indices]
        columns |= zip(headings, table.T.tolist(), strict=True)
    for name in dictionaries if in_dictionaries <= outputs.keys() else ():
        columns[name] = list(map(json.dumps, joined_dictionaries(*(outputs[part] for part in dictionary_parts(name)))))
    if classifier and (label := classifier.label_output) in columns and classifier.probabilities_output in outputs:
        are_lost = [np.isnan(row).any() for row in outputs[classifier.probabilities_output]]
        columns[label] = ["" if is_lost else one for one, is_lost in zip(columns[label], are_lost, strict=True)]
    return columns


def write_table(path: Path, columns: Mapping[str, list[Any]]) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            cells = (f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)
            csv.writer(file).writerow(cells)
