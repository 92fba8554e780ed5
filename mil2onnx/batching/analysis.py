"""Finds the values that differ from example to example, and those whose shapes do."""

from collections.abc import Iterable

from ..mil.dataflow import passed_between_blocks
from ..mil.ir import Block, Op, Value
from ..mil.traits import Role, Trait
from .lists import is_list, list_versions
from .registry import RULES


class Analysis:
    def __init__(self, body: Block, inputs: Iterable[Value]) -> None:
        self.varying = set(inputs)
        # Their shapes vary too, so no one tensor holds their examples. They exist only within a loop over the examples.
        self.ragged: set[Value] = set()
        self._handovers, self._versions = passed_between_blocks(body), list_versions(body)
        count = -1
        while count != len(self.varying) + len(self.ragged):
            count = len(self.varying) + len(self.ragged)
            for op in body.walk():
                self._visit(op)

    def touches_examples(self, op: Op) -> bool:
        inner = [value for block in op.blocks for inner in block.walk() for value in inner.outputs]
        return not self.varying.isdisjoint(op.reads() + op.outputs + inner)

    def needs_loop(self, op: Op) -> bool:
        """Whether the op is sure to be run for one example at a time."""
        passed = [value for block in op.blocks for value in block.inputs + block.outputs]
        if not self.ragged.isdisjoint(op.operands() + op.outputs + passed) or self._examples_part_ways(op):
            return True
        if op.blocks:
            made_within = {value for block in op.blocks for inner in block.walk() for value in inner.outputs}
            return any(value in self.ragged and value not in made_within for value in op.reads())
        varying = {name for name in op.inputs if not self.varying.isdisjoint(op.many(name))}
        return bool(varying) and not (op.kind in RULES and RULES[op.kind].allows(varying))

    def _examples_part_ways(self, op: Op) -> bool:
        """Whether examples may take different branches, or different numbers of trips."""
        deciding = op.blocks[0].outputs if op.kind == "while_loop" else op.operands(Role.CONDITION)
        return op.has(Trait.BRANCHES) and not self.varying.isdisjoint(deciding)

    def _visit(self, op: Op) -> None:
        if op.blocks:
            for receiver in op.outputs + [value for block in op.blocks for value in block.inputs]:
                self._inherit(receiver, self._handovers.get(receiver, ()))
        elif self._varies(op):
            self.varying.update(op.outputs)
        if self._shape_varies(op):
            self.ragged.update(value for value in op.outputs if not value.tensor.is_static)
        if self.needs_loop(op):
            self.varying.update(op.outputs)
            # A list cannot pass into or out of a loop over the examples.
            self.ragged.update(value for value in op.reads() + op.outputs if is_list(value) and value in self.varying)
        for value in filter(is_list, op.outputs):
            for version in self._versions.get(value, ()):
                self._inherit(version, [value])

    def _inherit(self, value: Value, sources: Iterable[Value]) -> None:
        for source in sources:
            if source in self.varying:
                self.varying.add(value)
            if source in self.ragged and (is_list(value) or not value.tensor.is_static):
                self.ragged.add(value)

    def _varies(self, op: Op) -> bool:
        if op.kind == "list_length":
            return False
        measured = op.operands(Role.REFERENCE) if op.has(Trait.SIZES_ONLY) else []
        read = [value for value in op.operands() if value not in measured]
        return op.has(Trait.RANDOM) or not self.varying.isdisjoint(read)

    def _shape_varies(self, op: Op) -> bool:
        if op.blocks:
            return self.needs_loop(op)
        if op.has(Trait.SUPPRESSES) or op.kind == "non_zero":
            deciding = op.operands()
        else:
            deciding = op.operands(Role.SIZE) + (op.operands(Role.BOUND) if op.has(Trait.SLICES) else [])
        return not self.varying.isdisjoint(deciding) or not self.ragged.isdisjoint(op.operands())
