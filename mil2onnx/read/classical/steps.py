"""The steps that prepare features."""

import math
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...mil.constants import Immediate
from ...mil.description import Column, dictionary_parts
from ...mil.ir import Value
from ..kinds import Kind
from ..neural_network.problems import chosen
from .stage import EXPORT_AGAIN, Stage, doubles, listed, need, need_room, reads


def _given(message: Any, *fields: str) -> Any:
    """The one of a choice of fields that is there, or None."""
    return next((getattr(message, field) for field in fields if message.HasField(field)), None)


def _for_each_column(numbers: Any, x: Value, what: str) -> Immediate:
    need(np.size(numbers) in (1, x.shape[1]), f"it has {np.size(numbers):,} {what} for {x.shape[1]:,} columns")
    return doubles(numbers)


@reads(Kind.identity)
def identity(stage: Stage, message: Any) -> None:
    outputs = stage.description.outputs
    need(len(outputs) <= len(stage.inputs), "it has more outputs than inputs")
    for name, in_its_place in zip(outputs, stage.inputs.values(), strict=False):
        parts = stage.inputs.get(name, in_its_place)
        is_dictionary = len(parts) == 2
        for part, value in zip(dictionary_parts(name) if is_dictionary else [name], parts, strict=True):
            stage.add_output(part, value, Column(dictionary=name if is_dictionary else ""))


@reads(Kind.scaler)
def scaler(stage: Stage, message: Any) -> None:
    x = stage.numbers()
    shift = _for_each_column(message.shiftValue or [0], x, "shifts")
    scale = _for_each_column(message.scaleValue or [1], x, "scales")
    stage.give(stage.b.op("scale_columns", x=x, shift=shift, scale=scale))


@reads(Kind.normalizer)
def normalizer(stage: Stage, message: Any) -> None:
    norm = chosen(message.normType, ["max", "l1", "l2"], "norm")
    stage.give(stage.b.op("normalize_rows", x=stage.numbers(), norm=norm))


@reads(Kind.imputer)
def imputer(stage: Stage, message: Any) -> None:
    (x,) = stage.only_input()
    marker = _given(message, "replaceDoubleValue", "replaceInt64Value", "replaceStringValue")
    fill = _given(message, "imputedDoubleValue", "imputedInt64Value", "imputedStringValue")
    if array := _given(message, "imputedDoubleArray", "imputedInt64Array"):
        fill = list(array.values)
    if fill is None or (marker is None and x.dtype in ("string", "int64")):
        raise UnsupportedError("it does not say what is missing, or what takes its place", hint=EXPORT_AGAIN)
    need(isinstance(marker, str) == isinstance(fill, str) == (x.dtype == "string"), f"its values do not suit {x!r}")
    if x.dtype == "string" or (x.dtype == "int64" and isinstance(marker, int) and isinstance(fill, int)):
        missing, filler = (Immediate(listed([value]).reshape(())) for value in (marker, fill))
    else:
        x = stage.numbers()
        missing, filler = doubles(math.nan if marker is None else marker), _for_each_column(fill, x, "values")
    stage.give(stage.b.op("impute", x=x, marker=missing, fill=filler))


@reads(Kind.oneHotEncoder)
def one_hot_encoder(stage: Stage, message: Any) -> None:
    (x,) = stage.only_input()
    need(x.tensor.size == 1, f"it takes one value, not {x!r}")
    categories = list(message.stringCategories.values or message.int64Categories.values)
    refuses_others = chosen(message.handleUnknown, [True, False], "handling of unknown values")
    keys = stage.joined([stage.index_of(x, categories, refuses_others=refuses_others)], "int64", (1,))
    values = stage.b.op("look_up", x=keys, entries=doubles([1] * len(categories) + [0]))
    stage.give_entries(keys, values, len(categories))


@reads(Kind.dictVectorizer)
def dict_vectorizer(stage: Stage, message: Any) -> None:
    keys, values = stage.only_input(dictionary=True)
    known = list(message.stringToIndex.values or message.int64ToIndex.values)
    stage.give_entries(stage.index_of(keys, known, refuses_others=False), values, len(known))


@reads(Kind.categoricalMapping)
def categorical_mapping(stage: Stage, message: Any) -> None:
    (x,) = stage.only_input()
    # A map's order is not kept by every writer, and its last entry for a key counts.
    pairs = {entry.key: entry.value for entry in message.stringToInt64Map.map or message.int64ToStringMap.map}
    categories, default = sorted(pairs), _given(message, "strValue", "int64Value")
    index = stage.index_of(x, categories, refuses_others=default is None)
    entries = [pairs[category] for category in categories] + ([] if default is None else [default])
    need(len(set(map(type, entries))) == 1, "its default is of another type than its values")
    stage.give(stage.b.op("look_up", x=index, entries=Immediate(listed(entries))))


@reads(Kind.featureVectorizer)
def feature_vectorizer(stage: Stage, message: Any) -> None:
    parts = []
    for entry in message.inputList:
        name, size = entry.inputColumn, entry.inputDimensions
        need(name in stage.inputs, f"it lists '{name}', which is none of its inputs")
        need_room(size)
        match stage.inputs[name]:
            case [keys, values]:
                need(keys.dtype == "int64" and size, f"the dictionary '{name}' needs integer keys, and a size")
                parts.append(stage.b.op("spread", keys=keys, values=values, size=size))
            case [x]:
                need(x.tensor.size == size, f"it lists {size:,} numbers for {x!r}")
                parts.append(x)
    need(parts, "it lists no inputs")
    stage.give(stage.numbers(parts))


@reads(Kind.arrayFeatureExtractor)
def array_feature_extractor(stage: Stage, message: Any) -> None:
    x, columns = stage.numbers(stage.only_input()), list(message.extractIndex)
    need(columns and max(columns) < x.tensor.size, f"it cannot take the columns {columns[:8]} from {x!r}")
    stage.give(stage.b.op("take_columns", x=x, columns=Immediate(listed(columns))))
