"""What depends on what in a function, and its slices: the ops that compute one value from some others."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import replace

from ..mil.build import Builder
from ..mil.ir import Block, Function, Op, Value
from ..mil.signature import Signature
from ..mil.traits import Trait
from ..mil.types import StateType, is_float


def with_output_ops(function: Function) -> Function:
    """A copy in which each output and each final state is a value of its own, under the model's name for it.

    So what leaves the model, perhaps rounded, is told apart from the value that later ops use.
    """
    body = function.body.copy()
    outputs: dict[str, Value] = {}

    def add_output(name: str, kind: str, parameter: str, operand: Value) -> None:
        builder = Builder(function.opset, origin=name)
        outputs[name] = builder.value(operand.tensor, "output")
        body.ops.append(builder.define(kind, [outputs[name]], **{parameter: operand}))

    for name, value in dict(zip(function.output_names, body.outputs, strict=True)).items():
        add_output(name, "identity", "x", value)
    inputs = {value.name: value for value in body.inputs}
    for state in Signature.of(function).states:
        add_output(state.result, "read_state", "input", inputs[state.name])
    body.outputs = list(outputs.values())
    return replace(function, body=body, output_names=list(outputs))


class Flow:
    """The order and the dependencies of a function's top-level ops."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.position = {op: number for number, op in enumerate(function.body.ops)}
        self.users: dict[Value, list[Op]] = {}
        self._inputs = set(function.body.inputs)
        self._writers: dict[Op, list[Op]] = {}  # the last op to change each state that an op touches
        last_writer: dict[Value, Op] = {}
        for op in function.body.ops:
            for value in dict.fromkeys(op.reads()):
                self.users.setdefault(value, []).append(op)
                if isinstance(value.type, StateType):
                    if value in last_writer:
                        self._writers.setdefault(op, []).append(last_writer[value])
                    if op.kind != "read_state":
                        last_writer[value] = op

    def _ancestors(self, targets: Iterable[Value], known: Container[Value]) -> list[Op]:
        """The ops that compute the targets from the known values and the inputs, in order."""
        needed: set[Op] = set()
        waiting = [target.op for target in targets]
        while waiting:
            op = waiting.pop()
            if op is not None and op in self.position and op not in needed:
                needed.add(op)
                waiting += [value.op for value in op.reads() if value not in known]
                waiting += self._writers.get(op, ())
        return sorted(needed, key=lambda op: self.position[op])

    def cut(self, target: Value, known: Container[Value]) -> Function:
        """The slice that computes the target. It shares its ops with the whole: copy it before changing it."""
        return self.cut_all({target.name: target}, known)

    def cut_all(self, targets: Mapping[str, Value], known: Container[Value]) -> Function:
        """The same for several targets, by the names that they get as outputs."""
        ops = self._ancestors(targets.values(), known)
        inside = set(ops)

        def comes_from_outside(value: Value) -> bool:
            return value in self._inputs or (value.op in self.position and value.op not in inside)

        operands = dict.fromkeys(value for op in ops for value in op.reads())
        inputs = sorted(filter(comes_from_outside, operands), key=lambda value: isinstance(value.type, StateType))
        return Function("main", self.function.opset, Block(inputs, ops, list(targets.values())), list(targets))

    def descendants(self, sources: Iterable[Value], stops: Container[Value] = ()) -> set[Value]:
        """The sources, and every value whose elements depend on them by a path that passes none of `stops`."""
        reached = set(sources)
        dependent_ops: set[Op] = set()
        for op in self.function.body.ops:
            if op.has(Trait.SIZES_ONLY):
                continue
            reads_reached = any(value in reached and value not in stops for value in op.reads())
            if reads_reached or not dependent_ops.isdisjoint(self._writers.get(op, ())):
                dependent_ops.add(op)
                reached.update(op.outputs)
        return reached

    def nearest(self, sources: Iterable[Value], among: Collection[Value]) -> list[Value]:
        """The first of `among` on each path that starts at a source."""
        reached = self.descendants(sources, among)
        return [value for value in among if value in reached]


def computing_op(part: Function) -> Op:
    """The op that computes a slice's result, looking through those that only pass it on."""
    op = part.body.ops[-1]
    while (earlier := _passed_on_from(op, part.body.ops)) is not None:
        op = earlier
    return op


def _passed_on_from(op: Op, ops: list[Op]) -> Op | None:
    """The one of `ops` whose result this op only passes on."""
    match op.kind:
        case "read_state":
            writes = [other for other in ops[: ops.index(op)] if other.kind == "write_state"]
            return next((write for write in reversed(writes) if write["input"] is op["input"]), None)
        case "write_state":
            earlier = op["data"].op
        case "identity":
            earlier = op["x"].op
        case "cast" if is_float(op["x"].dtype) and is_float(op.output.dtype):
            earlier = op["x"].op
        case _:
            return None
    return earlier if earlier in ops else None
