"""Gives a decoder genai's inputs and outputs, by running its step for every token of a batch at once.

One kernel stands in for each attention layer. After the last, only the last token of each text goes on.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import reference
from ..batching.analysis import Analysis
from ..batching.builder import Examples
from ..batching.driver import Batcher
from ..batching.interface import name_examples, over_examples
from ..mil.dataflow import remove_dead
from ..mil.ir import Block, Function, Value
from ..mil.sizes import unknown
from ..mil.trace import producer, source_of
from ..mil.traits import Trait
from ..mil.types import TensorType
from ..options import Options
from ..passes import with_declared_outputs
from ..passes.canonical import cleanup
from . import LOGITS, MASK, PAST, PRESENT, TOKENS
from .matching import Match, refusal
from .step import Layer, Step, one_step


def in_genai_form(function: Function, found: Match, windows: Sequence[int | None], options: Options) -> Function:
    """`function` is the one that was matched, and is used up. `windows` has each layer's sliding window."""
    step = one_step(function, found, options)
    widener = _Widener(step, found, options.precision)
    for layer, window in zip(step.layers, windows, strict=True):
        widener.attend(layer, window)
    body = widener.finished()
    names = [value.name for value in body.outputs]
    result = replace(function, body=body, output_names=names, input_features={}, output_features={})
    return with_declared_outputs(_cleaned(result, options), result)


def _cleaned(function: Function, options: Options) -> Function:
    function = function.copy()
    cleanup.share_constants(function, options)
    cleanup.run(function, options)
    return function


class _Widener:
    """Texts are padded at the right, and only in a first call. Their masks may go on with zeros, for graph capture."""

    def __init__(self, step: Step, found: Match, dtype: str) -> None:
        self._step, self._found, self._dtype = step, found, dtype
        body = step.function.body
        analysis = Analysis(body, body.inputs)
        if ragged := next((value for value in body.outputs if value in analysis.ragged), None):
            raise refusal(f"the size of '{ragged.source_name}' depends on its position")
        self._b = b = Batcher(step.function.opset, unknown(1), analysis)
        self._places = {op: place for place, op in enumerate(body.ops)}
        self._done = 0  # of the step's ops
        self._tables: dict[tuple[Value, ...], list[Value]] = {}
        self._inputs = [Value(name, TensorType.of("int64", (None, None))) for name in (TOKENS, MASK)]
        self._presents: list[Value] = []

        tokens, mask = (b.op("cast", x=value, dtype="int32") for value in self._inputs)
        self._sizes = b.op("shape", x=tokens)
        self._texts, count = (b.op("slice_by_size", x=self._sizes, begin=[axis], size=[1]) for axis in (0, 1))
        self._totals = b.op("reduce_sum", x=mask, axes=[1], keep_dims=False)
        self._longest = b.scalar(b.op("maximum", x=b.op("reduce_max", x=self._totals, keep_dims=True), y=count))
        starts = b.op("maximum", x=b.op("sub", x=self._totals, y=count), y=0)
        b.count = b.op("mul", x=self._texts, y=count)
        firsts = b.op("range_1d", start=0, end=b.scalar(b.count), step=b.scalar(count))
        self._lasts = b.op("add", x=firsts, y=b.op("sub", x=b.op("sub", x=self._totals, y=starts), y=1))
        offsets = b.op("range_1d", start=0, end=b.scalar(count), step=1)
        positions = b.op("add", x=b.op("expand_dims", x=starts, axes=[1]), y=offsets)
        for value, numbers in ((step.token, tokens), (step.position, positions)):
            b.examples[value] = Examples(b.op("reshape", x=numbers, shape=[-1], result_shape=(b.size,)), ())

    def _compute(self, wanted: Sequence[Value]) -> None:
        """Every op of the step up to those that make these values."""
        body = self._step.function.body
        stop = max(self._done, *(self._places[value.op] + 1 for value in wanted if value.op), 0)
        read_later = [value for op in body.ops[stop:] for value in op.reads()]
        self._b.block(Block([], body.ops[self._done : stop], body.outputs + read_later))
        self._done = stop

    def attend(self, layer: Layer, window: int | None) -> None:
        b, found, parts = self._b, self._found, layer.parts
        self._compute(parts)
        if joined := _joined(parts):
            parts = [joined]
        b.start(layer.op)
        number, shape = len(self._presents) // 2, (None, found.groups, None, found.width)
        pasts = [Value(name % number, TensorType.of(self._dtype, shape)) for name in PAST.values()]
        presents = [Value(name % number, TensorType.of(self._dtype, shape)) for name in PRESENT.values()]
        mixed = b.value(TensorType.of("fp32", (None, None, found.heads * found.width)), "attention")
        b.define(
            "cached_attention",
            [mixed, *presents],
            parts=[self._by_text(part) for part in parts],
            past_keys=pasts[0],
            past_values=pasts[1],
            totals=self._totals,
            longest=self._longest,
            heads=found.heads,
            scale=layer.op.settings["scale"],
            window=window or 0,
            **self._rope(layer),
        )
        width = mixed.shape[-1]
        b.examples[layer.result] = Examples(
            b.op("reshape", x=mixed, shape=[-1, width], result_shape=(b.size, width)), (1,)
        )
        self._inputs += pasts
        self._presents += presents

    def _by_text(self, part: Value) -> Value:
        """[texts, tokens, width]"""
        b, width = self._b, part.tensor.size
        shape = b.op("concat", values=[self._sizes, [width]], axis=0)
        return b.op("reshape", x=b.held(part, (part.rank - 1,)), shape=shape, result_shape=(None, None, width))

    def _rope(self, layer: Layer) -> dict[str, object]:
        """The kernel looks angles up by position, so they are worked out here for the whole context."""
        if not layer.angles:
            return {}
        if layer.angles not in self._tables:
            step, context = self._step, self._found.context
            body = Block([step.position], list(step.function.body.ops), list(layer.angles))
            remove_dead(body)
            angles = over_examples(replace(step.function, body=body, output_names=["cos", "sin"]), context, ())
            tables, _ = reference.run(angles, {step.position.name: np.arange(context, dtype=np.int32)}, rounded=False)
            self._tables[layer.angles] = [self._b.const(table) for table in tables.values()]
        cos, sin = self._tables[layer.angles]
        return {"cos": cos, "sin": sin, "interleaved": layer.op.settings["interleaved"]}

    def finished(self) -> Block:
        b, step = self._b, self._step
        name_examples(b, step.function)
        b.size, b.count, b.origin = unknown(1), self._texts, LOGITS
        for value, held in b.examples.items():
            lasts = b.op("gather", x=held.tensor, indices=self._lasts, result_shape=(b.size, *held.tensor.shape[1:]))
            b.examples[value] = replace(held, tensor=lasts)
        self._compute([step.logits])
        by_text = b.op("expand_dims", x=b.held(step.logits, (1,)), axes=[1])
        logits = Value(LOGITS, TensorType(self._dtype, by_text.shape))
        b.define("cast", [logits], x=by_text, dtype=self._dtype)
        body = Block(self._inputs, b.ops, [logits, *self._presents])
        remove_dead(body)
        return body


def _joined(parts: list[Value]) -> Value | None:
    """The vector that the query, the keys and the values are cut from, in that order."""
    sources = [source_of(part, Trait.RESHAPES) for part in parts]
    split = producer(sources[0], "split")
    is_vector = split is not None and split["x"].tensor.is_static and set(split["x"].shape[:-1]) <= {1}
    return split["x"] if split and is_vector and split.outputs == sources else None
