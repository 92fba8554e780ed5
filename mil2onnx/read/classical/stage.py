"""One classical model as a function of one row. A number is [1], and an array [1, *shape]."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ...errors import Error, InvalidModelError, UnsupportedError
from ...mil import limits
from ...mil.build import Builder
from ...mil.constants import Immediate
from ...mil.description import Column, Feature, dictionary_parts
from ...mil.ir import Block, Function, Program, Value
from ...mil.types import DOUBLE, IOS17, Array, TensorType
from ..context import Context
from ..declared_types import checked_tensor_type
from ..kinds import Kind
from ..metadata import described_program
from ..metadata.description import ColumnType, FunctionDescription, ModelDescription

FORMAT = "classical model"
EXPORT_AGAIN = "export the model again, or export it to ONNX from the library that trained it"

Rule: TypeAlias = Callable[["Stage", Any], None]
READERS: dict[Kind, Callable[[Any, ModelDescription, Context], Program]] = {}


def reads(kind: Kind) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        def read(message: Any, description: ModelDescription, context: Context) -> Program:
            try:
                stage = Stage(description.main, f"{context.where}: {kind.name}")
                rule(stage, message)
                need(stage.function.output_names, "it has no outputs")
            except Error as error:
                error.where = error.where or f"{context.where}: {kind.name}"
                raise
            program = described_program({"main": stage.function}, description, context.where)
            program.format, program.unproven = FORMAT, stage.unproven
            return program

        READERS[kind] = read
        return rule

    return register


def need(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidModelError(problem, hint="the model is damaged or was edited; export it again")


def need_room(*sizes: int) -> None:
    if math.prod(sizes) > limits.MAX_TABLE_ELEMENTS:
        problem = f"a table of {list(sizes)} is over the limit of {limits.MAX_TABLE_ELEMENTS:,} numbers"
        raise UnsupportedError(problem, hint=EXPORT_AGAIN)


def doubles(numbers: Any) -> Immediate:
    return Immediate(np.array(numbers, np.float64), DOUBLE)


def listed(values: Sequence[str] | Sequence[int]) -> Array:
    return np.array(values, object if values and isinstance(values[0], str) else np.int64)


def _held(dtype: str) -> str:
    return DOUBLE if dtype == "fp64" else dtype


def column_inputs(name: str, description: FunctionDescription) -> dict[Value, Feature]:
    """One, or a dictionary's keys and its values."""
    type, about = description.input_types.get(name), description.inputs[name].description
    if type is None or type.shape is None or min(type.shape, default=1) < 1:
        problem = f"the input '{name}' is no number, string, dictionary or array with a shape"
        raise UnsupportedError(problem, hint=EXPORT_AGAIN)
    if type.is_dictionary:
        parts = zip(dictionary_parts(name), (type.dtype, DOUBLE), strict=True)
        feature = Feature(about, column=Column(dictionary=name))
        return {Value(part, TensorType.of(dtype, (1, None))): feature for part, dtype in parts}
    need_room(checked_tensor_type(type.dtype, (1, *type.shape)).size)
    return {Value(name, TensorType(_held(type.dtype), (1, *type.shape))): Feature(about, column=Column())}


class Stage:
    def __init__(self, description: FunctionDescription, where: str) -> None:
        self.description, self.unproven = description, list[str]()
        self.b = Builder(IOS17, where, next(iter(description.outputs), "value"))
        self.function = Function("main", IOS17, Block([], self.b.ops, []), [])
        self.inputs: dict[str, list[Value]] = {}
        for name in description.inputs:
            features = column_inputs(name, description)
            self.inputs[name] = list(features)
            self.function.body.inputs += features
            self.function.input_features |= {value.name: feature for value, feature in features.items()}
        need(self.inputs, "it has no inputs")

    # Inputs

    def only_input(self, *, dictionary: bool = False) -> list[Value]:
        need(len(self.inputs) == 1, f"it takes one input, and has {len(self.inputs)}")
        ((name, parts),) = self.inputs.items()
        if (len(parts) == 2) != dictionary:
            raise UnsupportedError(f"its input '{name}' is {'no' if dictionary else 'a'} dictionary", hint=EXPORT_AGAIN)
        return parts

    def numbers(self, values: Sequence[Value] | None = None) -> Value:
        """Side by side, as doubles. By default, all the inputs."""
        values = self.function.body.inputs if values is None else values
        for value in values:
            need(value.dtype != "string" and value.tensor.is_static, f"the input '{value.name}' must hold numbers")
        width = sum(value.tensor.size for value in values)
        need_room(width)
        return self.joined(values, DOUBLE, (width,))

    def joined(self, values: Sequence[Value], dtype: str, sizes: tuple[int, ...]) -> Value:
        if len(values) == 1 and values[0].type == TensorType(dtype, (1, *sizes)):
            return values[0]
        return self.b.op("join_columns", values=values, dtype=dtype, sizes=sizes)

    def index_of(self, x: Value, categories: Sequence[str] | Sequence[int], *, refuses_others: bool) -> Value:
        need(categories and len(set(categories)) == len(categories), "its categories are missing, or repeat")
        feature = self.function.input_features[x.name]
        if feature.column == Column():  # a dictionary's thousands of keys are not repeated in the metadata
            column = Column(tuple(listed(categories).tolist()), refuses_others)
            self.function.input_features[x.name] = replace(feature, column=column)
        if isinstance(categories[0], int) and x.dtype != "string" and x.tensor.is_static:
            x = self.joined([x], "int64", x.tensor.dims[1:])
        need((x.dtype == "string") == isinstance(categories[0], str), f"its categories are of another type than {x!r}")
        return self.b.op("category_index", x=x, categories=listed(categories), refuses_others=refuses_others)

    def transformed(self, scores: Value, *transforms: str) -> Value:
        for transform in transforms:
            scores = self.b.op("transform_scores", x=scores, transform=transform)
        return scores

    # Outputs

    def only_output(self) -> tuple[str, ColumnType]:
        types = self.description.output_types
        need(len(types) == len(self.description.outputs) == 1, "it must give one number, string, array or dictionary")
        return next(iter(types.items()))

    def give(self, value: Value) -> None:
        """As the only output, in its declared type."""
        name, type = self.only_output()
        count = value.tensor.size
        fits = not type.is_dictionary and (type.dtype == "string") == (value.dtype == "string")
        need(fits, f"the output '{name}' cannot hold a {value.type}")
        sizes = type.shape if type.shape is not None and math.prod(type.shape) == count else (count,)
        self.add_output(name, self.joined([value], _held(type.dtype), sizes), Column())

    def give_entries(self, keys: Value, values: Value, size: int) -> None:
        """As a dictionary from index to value, or as an array if that is what the output is."""
        name, type = self.only_output()
        if not type.is_dictionary:
            self.give(self.b.op("spread", keys=keys, values=values, size=size))
            return
        for part, value in zip(dictionary_parts(name), (keys, values), strict=True):
            self.add_output(part, value, Column(dictionary=name))

    def give_classes(self, scores: Value, labels: Sequence[str] | Sequence[int]) -> None:
        """The label with the highest score, and the scores if the model has a dictionary for them."""
        need(scores.shape[1] == len(labels), f"it has {scores.shape[1]} scores for {len(labels)} labels")
        types = self.description.output_types
        names = [[name for name in types if types[name].is_dictionary == wanted] for wanted in (False, True)]
        need(len(names[0]) == 1 and len(names[1]) <= 1, "a classifier gives a label, and at most one dictionary")
        dtype = "string" if isinstance(labels[0], str) else "int64"
        results = [self.b.value(TensorType(dtype, (1,)), "label"), self.b.value(scores.type, "scores")]
        self.b.define("classify", results, probabilities=scores, classes=listed(labels))
        for name, value in zip((*names[0], *names[1]), results, strict=False):
            self.add_output(name, value, Column())

    def add_output(self, name: str, value: Value, column: Column) -> None:
        if value.origin is not None:
            value.name, value.origin = name, None
        self.function.output_names.append(name)
        self.function.body.outputs.append(value)
        self.function.output_features[name] = Feature(column=column)


def labels_of(message: Any, count: int) -> list[Any]:
    """Where a classifier lists none, they are 0, 1 and so on."""
    return list(message.stringClassLabels.values or message.int64ClassLabels.values or range(count))
