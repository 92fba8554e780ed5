"""A classical model's values as callers have them: with no axis for rows, and dictionaries whole."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import UsageError
from ..mil.description import dictionary_parts
from ..mil.ops.classical import UNKNOWN
from ..mil.signature import Port, Signature
from ..mil.types import Array

_SHOWN_CATEGORIES = 12


def dictionaries_in(ports: Sequence[Port]) -> dict[str, Port]:
    """By its name, the port of each one's keys."""
    columns = ((port.feature.column.dictionary, port) for port in ports if port.feature.column)
    return {name: port for name, port in columns if port.name == dictionary_parts(name)[0]}


def with_dictionaries_apart(ports: Sequence[Port], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """A dictionary is one row, and a list of them several. Shorter ones are filled up with entries of 0."""
    apart = dict(inputs)
    for name, port in dictionaries_in(ports).items():
        if name not in inputs:
            continue
        given = apart.pop(name)
        rows = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(row, Mapping) for row in rows):
            raise UsageError(f"the input '{name}' must be a dictionary", hint=f"its keys are {port.type.dtype}")
        width, is_text = max([port.type.shape[1] or 1, *map(len, rows)]), port.type.dtype == "string"
        keys = [[*row, *["" if is_text else UNKNOWN] * (width - len(row))] for row in rows]
        values = [[*row.values(), *[0] * (width - len(row))] for row in rows]
        apart |= zip(dictionary_parts(name), (np.array(keys, object) if is_text else keys, values), strict=True)
    return apart


def with_row_axis(port: Port, array: Array) -> Array:
    if port.type.dtype == "string" and not all(isinstance(element, str) for element in array.flat):
        raise UsageError(f"the input '{port.name}' takes strings", hint="give a number as its text")
    return array[np.newaxis] if array.ndim == port.type.rank - 1 else array


def refuse_other_categories(port: Port, array: Array) -> None:
    column = port.feature.column
    if column and column.refuses_others and (others := set(array.ravel().tolist()).difference(column.categories)):
        problem = f"the model refuses the category {min(others)!r} in the input '{port.name}'"
        raise UsageError(problem, hint=f"it takes {categories_text(column.categories)}")


def categories_text(categories: Sequence[str | int]) -> str:
    more = len(categories) - _SHOWN_CATEGORIES
    return ", ".join(map(repr, categories[:_SHOWN_CATEGORIES])) + (f" and {more:,} more" if more > 0 else "")


def plain_outputs(signature: Signature, arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Of one row: numbers, strings, arrays and dictionaries. Of a batch, only the dictionaries change, to lists."""
    outputs: dict[str, Any] = dict(arrays)
    for name in dictionaries_in(signature.outputs):
        if all(part in outputs for part in dictionary_parts(name)):
            rows = joined_dictionaries(*map(outputs.pop, dictionary_parts(name)))
            outputs[name] = rows if signature.is_batched else rows[0]
    for port in () if signature.is_batched else signature.outputs:
        if port.feature.column and port.name in outputs:
            array = arrays[port.name]
            outputs[port.name] = array.item() if array.ndim == 1 else array[0]
    return outputs


def joined_dictionaries(keys: Array, values: Array) -> list[dict[Any, float]]:
    rows = zip(keys.tolist(), values.tolist(), strict=True)
    return [{key: value for key, value in zip(*row, strict=True) if value and key != UNKNOWN} for row in rows]
