"""Rounds the elementwise arithmetic that leads to an operand, for the op that asks and for no other.

Each value on the way gets a twin, which is computed beside it with every step rounded. Two kinds get none, and are
rounded for all their readers: a state, which holds one value, and a variable that its loop tests.
"""

import collections
from collections.abc import Mapping, Sequence, Set

from ..build import Builder
from ..dataflow import leading_to, remove_dead
from ..ir import Block, Op, Origin, Value
from ..traits import Role, Trait
from ..types import BITS, NARROW_FLOATS, ListType, TensorType, is_float


class Chains:
    """`deciding` has the operands that each op wants rounded. The values in `always` are rounded for every reader."""

    def __init__(self, body: Block, deciding: Mapping[Op, Sequence[Value]], always: Set[Value]) -> None:
        self._body, self._deciding, self._always = body, deciding, always
        self._wanted = leading_to(body, [value for operands in deciding.values() for value in operands], _links)
        self._inexact = {value for value in self._wanted - always if _is_inexact(value)}
        self._twins: dict[Value, Value] = {}

    @property
    def rounds_anything(self) -> bool:
        return bool(self._always or self._inexact)

    def round(self) -> None:
        """Changes the function in place."""
        self._rewrite(self._body)
        remove_dead(self._body)
        self._pass_on_names()

    def _rewrite(self, block: Block) -> None:
        block.ops = [new for op in block.ops for new in self._rewritten(op)]

    def _rewritten(self, op: Op) -> list[Op]:
        self._read_twins(op, self._deciding.get(op, ()))
        if op.kind == "cond":
            self._rewrite_branches(op)
        elif op.kind == "while_loop":
            self._rewrite_loop(op)
        elif op.kind == "write_state" and op["input"] in self._wanted:
            self._read_twins(op, [op["data"]])
        twin_ops = self._twin_ops(op) if not op.blocks and not self._wanted.isdisjoint(op.outputs) else []
        return _with_rounding(op, self._always) + twin_ops

    def _twin(self, value: Value) -> Value:
        return self._twins.get(value, value)

    def _new_twin(self, value: Value) -> Value:
        self._twins[value] = _step_towards(value, "rounded")
        return self._twins[value]

    def _read_twins(self, op: Op, operands: Sequence[Value]) -> None:
        op.substitute({value: self._twin(value) for value in operands})

    def _twin_ops(self, op: Op) -> list[Op]:
        if self._twins.keys().isdisjoint(_links(op)):
            return [_rounding(op, value, self._new_twin(value)) for value in op.outputs if value in self._inexact]
        twins = [self._new_twin(value) for value in op.outputs]
        copy = op.copy(twins)
        self._read_twins(copy, _links(op))
        return _with_rounding(copy, {self._twins[value] for value in op.outputs if _is_inexact(value)})

    def _rewrite_branches(self, cond: Op) -> None:
        for branch in cond.blocks:
            self._rewrite(branch)
        for index, result in enumerate(list(cond.outputs)):
            if result in self._wanted and any(branch.outputs[index] in self._twins for branch in cond.blocks):
                for branch in cond.blocks:
                    branch.outputs.append(self._twin(branch.outputs[index]))
                cond.define([*cond.outputs, self._new_twin(result)])

    def _rewrite_loop(self, loop: Op) -> None:
        test, body = loop.blocks
        starts, holders = list(loop.many("loop_vars")), (test.inputs, body.inputs, loop.outputs)
        wanted = [index for index in range(len(starts)) if any(values[index] in self._wanted for values in holders)]
        doubled = [index for index in wanted if test.inputs[index] not in self._wanted]
        for values in holders:
            values += [self._new_twin(values[index]) for index in doubled]
        self._rewrite(test)
        self._rewrite(body)
        for sent in (starts, body.outputs):
            sent += [self._twin(sent[index]) for index in doubled]
            for index in set(wanted).difference(doubled):
                sent[index] = self._twin(sent[index])
        loop.inputs["loop_vars"] = tuple(starts)
        loop.define(loop.outputs)

    def _pass_on_names(self) -> None:
        """Where nothing else reads a value, its twin stands for the source's."""
        reads = collections.Counter(value for op in self._body.walk() for value in op.operands())
        reads.update(value for block in self._body.blocks() for value in block.outputs)
        for value, twin in self._twins.items():
            own_reads = twin.op.operands().count(value) if twin.op is not None else 0
            if reads[value] == own_reads:
                twin.name, value.name = value.name, f"{value.source_name}/unrounded"
                twin.origin, value.origin = value.origin, twin.origin


def _step_towards(value: Value, suffix: str) -> Value:
    return Value(f"{value.source_name}/{suffix}", value.type, origin=Origin(value.source_name))


def _rounding(op: Op, value: Value, result: Value) -> Op:
    return Builder(op.opset, op.where, result.source_name).define("round_to", [result], x=value, dtype=value.dtype)


def _with_rounding(op: Op, rounded: Set[Value]) -> list[Op]:
    ops = [op]
    for index, value in enumerate(op.outputs):
        if value in rounded:
            unrounded = _step_towards(value, "computed")
            op.outputs[index], unrounded.op = unrounded, op
            ops.append(_rounding(op, unrounded, value))
    return ops


def _links(op: Op) -> list[Value]:
    """The floats that an op works on element by element."""
    if not op.has(Trait.ELEMENTWISE) and not _passes_elements_on(op):
        return []
    return [value for value in op.operands(Role.DATA) if is_float(value.dtype)]


def _passes_elements_on(op: Op) -> bool:
    uses_a_list = not op.blocks and any(isinstance(value.type, ListType) for value in op.operands())
    # Rows of a compressed table are rounded once they are picked, so that the table stays compressed.
    reads_a_table = op.has(Trait.GATHERS) and op["x"].op is not None and op["x"].op.has(Trait.DECOMPRESSES)
    return uses_a_list or (op.has(Trait.MOVES | Trait.PICKS | Trait.STATEFUL) and not reads_a_table)


def _is_inexact(value: Value) -> bool:
    """Whether an op can give a value more precision than its declared type has, from operands that have no more."""
    op = value.op
    if op is None or value.dtype not in NARROW_FLOATS or not isinstance(value.type, TensorType):
        return False
    if op.kind == "cast":
        source = op["x"].dtype
        return source != value.dtype and (is_float(source) or BITS[source] > 8)
    if op.has(Trait.DECOMPRESSES):
        return "scale" in op.inputs
    is_already_rounded = op.kind == "round_to" or op.has(Trait.BRANCHES | Trait.SIZES_ONLY)
    return not is_already_rounded and not _passes_elements_on(op)
