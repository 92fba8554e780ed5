"""Gives a decoder genai's inputs and outputs, and one kernel for each attention layer."""

from dataclasses import replace

from ..analysis.decoder import Part
from ..mil.dataflow import has_effect, remove_dead
from ..mil.infer.moves import is_by_position
from ..mil.ir import Function, Op, Value
from ..mil.trace import producer
from ..mil.types import TensorType
from ..options import Options
from ..passes.attention.operands import operands_of
from ..passes.canonical import cleanup
from ..passes.core.builder import PassBuilder
from .matching import Match, refusal

TOKENS, MASK, LOGITS = "input_ids", "attention_mask", "logits"
PAST = {"key": "past_key_values.%d.key", "value": "past_key_values.%d.value"}
PRESENT = {"key": "present.%d.key", "value": "present.%d.value"}

_HEADS_FIRST = (0, 2, 1, 3)  # and back again
_ROTARY_WIDTH_UNIT = 16  # GroupQueryAttention's


def in_genai_form(function: Function, found: Match, options: Options) -> Function:
    """`function` is the one that was matched. It is used up."""
    rewriter = _Rewriter(function, found, options)
    for op in function.body.ops:
        if op.kind == "attention":
            rewriter.attend(op)
        elif not has_effect(op):
            rewriter.keep(op)
    result = rewriter.finished()
    cleanup.run(result, options)
    return result


class _Rewriter:
    def __init__(self, function: Function, found: Match, options: Options) -> None:
        self._function, self._found = function, found
        self._b = b = PassBuilder(options)
        self._inputs = [Value(name, TensorType.of("int64", (1, None))) for name in (TOKENS, MASK)]
        self._outputs: dict[str, Value] = {}
        self._replaced: dict[Value, Value] = {}
        self._shapes: dict[Value, Value] = {}  # of the source's masks, which are not made
        self._tables: dict[Value, Value] = {}
        tokens, mask = self._inputs
        self._count = b.size_of(tokens, 1)
        # For graph capture, genai makes the mask as wide as the cache, with zeros after the text.
        self._total = b.op("reduce_sum", x=b.op("cast", x=mask, dtype="int32"), axes=[1], keep_dims=False)
        self._start = b.binary("sub", self._total, self._count)
        for value in function.body.inputs:
            if value.name in found.decoder.parts:
                self._stand_in_for(value, found.decoder.parts[value.name])

    def _stand_in_for(self, value: Value, part: Part) -> None:
        b, (tokens, mask) = self._b, self._inputs
        if part is Part.ATTENTION_MASK or (part is Part.PADDING_MASK and value.tensor.is_static):
            flexible = [*[[1]] * value.rank, self._count, self._total][-value.rank :]
            sizes = [own if size is None else [size] for size, own in zip(value.outline, flexible, strict=True)]
            self._shapes[value] = b.op("concat", values=sizes, axis=0)
            return
        if part is Part.TOKENS:
            numbers = tokens
        elif part is Part.PADDING_MASK:
            numbers = b.op(
                "slice_by_size", x=mask, begin=[0, 0], size=b.op("concat", values=[[1], self._total], axis=0)
            )
        elif value.tensor.is_static:
            numbers = self._start
        else:
            numbers = b.op("range_1d", start=b.reshape(self._start, ()), end=b.reshape(self._total, ()), step=1)
        self._replaced[value] = b.reshape(b.op("cast", x=numbers, dtype=value.dtype), value.shape)

    def keep(self, op: Op) -> None:
        if op.kind == "shape" and op["x"] in self._shapes:
            self._replaced[op.output] = self._shapes[op["x"]]
            return
        for inner in (op, *(inner for block in op.blocks for inner in block.walk())):
            inner.substitute(self._replaced)
        self._b.ops.append(op)

    def attend(self, op: Op) -> None:
        b, found = self._b, self._found
        b.where, b.origin = op.where, op.output.source_name
        number = len(self._outputs) // 2
        shape = (1, found.groups, None, found.width)
        pasts = [Value(name % number, TensorType.of("fp32", shape)) for name in PAST.values()]
        presents = [Value(name % number, TensorType.of("fp32", shape)) for name in PRESENT.values()]
        query, keys, rope = self._before_kernel(op)
        parts = [self._by_token(x) for x in (query, keys, op["values"])]
        mixed = b.value(TensorType("fp32", parts[0].shape), "attention")
        split = producer(parts[0], "split")
        if split is not None and split.outputs == parts and split.settings["axis"] in (-1, 2):
            parts = [split["x"]]
        b.define(
            "cached_attention",
            [mixed, *presents],
            parts=parts,
            past_keys=pasts[0],
            past_values=pasts[1],
            total=self._total,
            heads=found.heads,
            scale=op.settings["scale"],
            **rope,
        )
        by_head = b.transpose(b.reshape(mixed, (1, None, found.heads, found.width)), _HEADS_FIRST)
        self._replaced[op.output] = by_head
        self._inputs += pasts
        self._outputs.update({value.name: value for value in presents})

    def _by_token(self, x: Value) -> Value:
        """[1, heads, tokens, width] as [1, tokens, heads * width]"""
        return self._b.reshape(self._b.transpose(x, _HEADS_FIRST), (1, None, (x.shape[1] or 0) * self._found.width))

    def _before_kernel(self, op: Op) -> tuple[Value, Value, dict[str, object]]:
        """The query and the keys, and the arguments of their RoPE if the kernel can apply that itself."""
        tables: dict[str, Value] = {name: op[name] for name in ("cos", "sin") if name in op.inputs}
        fits = all(is_by_position(op["query"].outline, angles.outline) for angles in tables.values())
        if tables and fits and self._found.width % _ROTARY_WIDTH_UNIT == 0:
            rope = {name: self._table(angles) for name, angles in tables.items()}
            return op["query"], op["keys"], {**rope, "interleaved": op.settings["interleaved"]}
        turned = operands_of(self._b, op)
        return turned.query, turned.keys.new, {}

    def _table(self, angles: Value) -> Value:
        """The kernel looks angles up by position. Those of earlier tokens are never read."""
        if angles not in self._tables:
            b, shape = self._b, (None, angles.shape[-1])
            amounts = b.op("concat", values=[self._start, [0, 0, 0]], axis=0)
            self._tables[angles] = b.op("pad", x=b.reshape(angles, shape), pad=amounts, result_shape=shape)
        return self._tables[angles]

    def finished(self) -> Function:
        function, b = self._function.copy(), self._b
        (logits,) = self._function.body.outputs
        output = Value(LOGITS, TensorType("fp32", logits.shape))
        b.define("cast", [output], x=logits, dtype="fp32")
        body = replace(function.body, inputs=self._inputs, ops=b.ops, outputs=[output, *self._outputs.values()])
        remove_dead(body)
        for op in body.walk():
            if stray := next((value for value in op.operands() if value in self._function.body.inputs), None):
                raise refusal(f"it uses '{stray.name}' for more than attention", op.where)
        names = [LOGITS, *self._outputs]
        return replace(function, body=body, output_names=names, input_features={}, output_features={})
