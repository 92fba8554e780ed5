"""A decoder's work on one token, as a function of that token and its position. Attention is left outside."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..mil.dataflow import has_effect, remove_dead
from ..mil.infer import infer
from ..mil.ir import Block, Function, Op, Value
from ..mil.sizes import Dim, evaluated
from ..mil.types import TensorType, with_shape
from ..options import Options
from ..passes.attention.operands import operands_of
from ..passes.canonical import cleanup, shapes
from ..passes.core.axes import is_free, perm_of
from ..passes.core.builder import PassBuilder
from ..passes.core.driver import Rewriter, Rules
from ..runtime.decoder import Part
from .matching import Match, refusal

_ROTARY_WIDTH_UNIT = 16  # GroupQueryAttention's


@dataclass(frozen=True)
class Layer:
    """Where the step meets one attention op. Each value is [1, heads or groups * width]."""

    op: Op
    parts: list[Value]  # the query, the keys and the values
    result: Value  # an input of the step
    angles: tuple[Value, ...]  # cos and sin, each [1, pairs], unless the parts are already turned


@dataclass(frozen=True)
class Step:
    function: Function
    token: Value
    position: Value
    layers: list[Layer]
    logits: Value  # [1, vocabulary]


def one_step(function: Function, found: Match, options: Options) -> Step:
    """`function` is the one that was matched. It is used up."""
    builder = _StepBuilder(function, found, options)
    for op in function.body.ops:
        if op.kind == "attention":
            builder.cut_out(op)
        elif not has_effect(op):
            builder.keep(op)
    return builder.finished()


class _StepBuilder:
    def __init__(self, function: Function, found: Match, options: Options) -> None:
        self._function, self._found = function, found
        self._b = b = PassBuilder(options)
        self._token, self._given_position = (Value(name, TensorType("int32", (1,))) for name in ("token", "position"))
        # These bounds prove that a range or a slice from one position to the next has one element.
        self._position = b.binary("minimum", b.binary("maximum", self._given_position, 0), found.context - 1)
        self._sizes = [self._input_sizes(start) for start in (0, 1)]
        self._layers: list[Layer] = []
        self._replaced: dict[Value, Value] = {}
        self._wide_types = {value: value.type for op in function.body.ops for value in op.outputs}
        for value in function.body.inputs:
            self._wide_types[value] = value.type
            if stand_in := self._stand_in_for(value):
                self._replaced[value] = b.op("cast", x=stand_in, dtype=value.dtype)

    def _input_sizes(self, start: int) -> dict[Dim, int]:
        """The number that each symbol of an input stands for, when one token follows so many."""
        decoder = self._found.decoder
        arrays = decoder.inputs([0], start) | decoder.zero_caches(start)
        inputs = self._function.body.inputs
        return {size: own for x in inputs for size, own in zip(x.shape, arrays[x.name].shape, strict=True)}

    def _stand_in_for(self, value: Value) -> Value | None:
        """The other masks and the KV cache serve attention alone, but for their sizes."""
        b, part = self._b, self._found.decoder.parts.get(value.name)
        if part in (Part.TOKENS, Part.POSITIONS):
            # A batch may be padded with -1, which is no token.
            number = b.binary("maximum", self._token, 0) if part is Part.TOKENS else self._position
            return b.reshape(number, (1,) * value.rank)
        if part is Part.PADDING_MASK and value.tensor.is_static:
            return b.binary("less_equal", b.const(np.arange(value.tensor.size).reshape(value.shape)), self._position)
        if part is Part.PADDING_MASK:
            return b.op("fill", shape=self._shape_of(value), value=1, result_shape=value.outline)
        return None

    def _shape_of(self, value: Value) -> Value | None:
        """From the position, if each size is a sum of the inputs' sizes."""
        b, sizes = self._b, []
        for size in value.shape:
            first, second = (evaluated(size, numbers) for numbers in self._sizes)
            if first is None or second is None:
                return None
            grown = b.binary("add", b.binary("mul", self._position, second - first), first)
            sizes.append([first] if first == second else grown)
        return b.op("concat", values=sizes, axis=0) if sizes else None

    def keep(self, op: Op) -> None:
        if op.kind == "shape" and (sizes := self._shape_of(op["x"])):
            self._replaced[op.output] = sizes
            return
        wide_operand = self._wide_types.get(op["x"]) if op.kind == "reshape" else None
        for inner in Block([], [op], []).walk():
            inner.substitute(self._replaced)
        if self._found.decoder.tokens.type.shape[-1] not in (None, 1):
            self._narrow(op, wide_operand)
        self._b.ops.append(op)

    def _narrow(self, op: Op, wide_operand: object) -> None:
        """A function of a fixed number of tokens has that number in its types, and in the shapes of its reshapes."""
        if isinstance(wide_operand, TensorType) and wide_operand.is_static and wide_operand != op["x"].type:
            op.inputs["shape"] = self._b.const(np.array(_with_one_token(op, wide_operand.dims), np.int32))
        for value, shape in zip(op.outputs, infer(op), strict=True):
            if shape is not None:
                value.type = with_shape(value.type, shape)

    def cut_out(self, op: Op) -> None:
        b, found = self._b, self._found
        b.where, b.origin = op.where, op.output.source_name
        op.substitute(self._replaced)
        query, keys, angles = op["query"], op["keys"], tuple(op[name] for name in ("cos", "sin") if name in op.inputs)
        if found.width % _ROTARY_WIDTH_UNIT or not all(map(self._is_by_position, angles)):
            turned = operands_of(b, op)
            query, keys, angles = turned.query, turned.keys.new, ()
        parts = [self._flat(x) for x in (query, keys, op["values"])]
        result = b.value(TensorType("fp32", (1, found.heads * found.width)), "attention")
        self._layers.append(Layer(op, parts, result, tuple(map(self._flat, angles))))
        self._replaced[op.output] = b.reshape(result, (1, found.heads, 1, found.width))

    def _is_by_position(self, angles: Value) -> bool:
        return angles not in self._found.from_text and set(angles.shape[:-2]) <= {1}

    def _flat(self, x: Value) -> Value:
        return self._b.op("reshape", x=x, shape=[1, -1], result_shape=(1, None))

    def finished(self) -> Step:
        source, layers = self._function, self._layers
        logits = source.body.outputs[source.output_names.index(self._found.decoder.logits)]
        outputs = [self._flat(logits), *(value for layer in layers for value in (*layer.parts, *layer.angles))]
        inputs = [self._token, self._given_position, *(layer.result for layer in layers)]
        body = Block(inputs, self._b.ops, outputs)
        remove_dead(body)
        for op in body.walk():
            if stray := next((value for value in op.operands() if value in source.body.inputs), None):
                raise refusal(f"it uses '{stray.name}' for more than attention", op.where)
        function = Function(source.name, source.opset, body, [str(number) for number in range(len(outputs))])
        for run in (shapes.run, _rules.apply, cleanup.run):
            run(function, self._b.options)

        results = iter(body.outputs)
        logits = next(results)
        layers = [
            replace(
                layer, parts=[next(results) for _ in layer.parts], angles=tuple(next(results) for _ in layer.angles)
            )
            for layer in layers
        ]
        self._check_sizes(logits, layers)
        return Step(function, self._token, self._given_position, layers, logits)

    def _check_sizes(self, logits: Value, layers: list[Layer]) -> None:
        found = self._found
        wanted = [(logits, found.decoder.vocabulary)]
        for layer in layers:
            wanted += zip(layer.parts, (found.heads * found.width, *[found.groups * found.width] * 2), strict=True)
            wanted += [(angles, found.width // 2) for angles in layer.angles]
        for value, size in wanted:
            if value.shape != (1, size):
                raise refusal(f"the size of '{value.source_name}' for a single token is not known to be {size}")


def _with_one_token(reshape: Op, wide: tuple[int, ...]) -> list[int]:
    """Its result's shape, with 1 for the axis that has the tokens. `wide` is its operand's shape before."""
    sizes = list(reshape.output.tensor.dims)
    for axis, (old, new) in enumerate(zip(wide, reshape["x"].shape, strict=True)):
        places = [
            at for at, size in enumerate(sizes) if size == old and math.prod(sizes[:at]) == math.prod(wide[:axis])
        ]
        if old != new and not places:
            raise refusal(f"the reshape '{reshape.name}' mixes its tokens with another axis", reshape.where)
        if old != new:
            sizes[places[0]] = 1
    return sizes


_rules = Rules()


@_rules("transpose")
def _as_reshape(b: Rewriter, op: Op) -> Value | None:
    """With one token, putting the heads first moves nothing."""
    is_view = op.output.tensor.is_static and is_free(op["x"].shape, perm_of(op))
    return b.reshape(op["x"], op.output.shape) if is_view else None
