"""Walks the blocks, and gives each op that touches the examples to its rule or to the loop."""

import collections
from collections.abc import Sequence

from ..mil.ir import Block, Op
from ..mil.sizes import Dim
from . import rules  # noqa: F401 - fills the table
from .analysis import Analysis
from .builder import BatchBuilder, Examples
from .groups import split_around
from .loop import loop_over_examples
from .registry import RULES


class Batcher(BatchBuilder):
    """An op that all examples share is kept as it is, with its values."""

    def __init__(self, opset: int, size: Dim, analysis: Analysis) -> None:
        super().__init__(opset, size, analysis.varying)
        self._analysis = analysis

    def block(self, block: Block) -> None:
        pending = collections.deque(block.ops)
        while pending:
            if self._analysis.ragged.isdisjoint(pending[0].outputs):
                self._batch(pending.popleft())
                continue
            before, group, after = split_around(list(pending), self._analysis.ragged)
            if before:
                pending = collections.deque(before + group + after)
            else:
                self._loop(group, Block([], after, block.outputs))
                pending = collections.deque(after)

    def _batch(self, op: Op) -> None:
        if not self._analysis.touches_examples(op):
            self.ops.append(op)
            return
        self.start(op)
        results = None if self._analysis.needs_loop(op) else RULES[op.kind].function(self, op)
        if results is None:
            self._loop([op], Block([], [], op.outputs))
        else:
            varying = [value for value in op.outputs if value in self.varying]
            self.examples.update(zip(varying, [results] if isinstance(results, Examples) else results, strict=True))

    def _loop(self, ops: Sequence[Op], rest: Block) -> None:
        """`rest` is all that may read their results."""
        needed = {value for op in rest.ops for value in op.reads()}.union(rest.outputs)
        results = [value for op in ops for value in op.outputs if value in needed]
        self.start(ops[0])
        for value, examples in zip(results, loop_over_examples(self, ops, results, self._analysis.ragged), strict=True):
            if value in self.varying:
                self.examples[value] = examples
            else:  # such as a size, which was measured within the loop
                self.define("gather", [value], x=examples.tensor, indices=0)
