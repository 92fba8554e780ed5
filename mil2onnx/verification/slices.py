"""Parts of a MIL function, and what depends on what."""

from collections.abc import Collection, Container, Iterable
from dataclasses import replace

from ..mil.build import Builder
from ..mil.ir import Block, Function, Op, Origin, Value
from ..mil.signature import Signature
from ..mil.types import StateType, is_float

_SHAPE_READERS = frozenset({"shape", "fill", "fill_like"})


def exposed(function: Function) -> Function:
    """A copy in which each output and each final state is a value of its own, under the model's name for it.

    So what leaves the model, perhaps rounded, is told apart from the value that later ops use.
    """
    signature, body = Signature.of(function), function.body.copy()
    states = {value.name: value for value in body.inputs}
    named = dict(zip(function.output_names, body.outputs, strict=True))
    ends = [("identity", "x", name, value) for name, value in named.items()]
    ends += [("read_state", "input", port.result, states[port.name]) for port in signature.states]
    body.outputs = []
    for kind, parameter, name, value in ends:
        body.outputs.append(Value(f"{name}/output", value.tensor, origin=Origin(name)))
        body.ops.append(Builder(function.opset).define(kind, body.outputs[-1:], **{parameter: value}))
    return replace(function, body=body, output_names=[name for _, _, name, _ in ends])


class Flow:
    """The order and the dependencies of a function's top-level ops."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.index = {op: number for number, op in enumerate(function.body.ops)}
        self.users: dict[Value, list[Op]] = {}
        self._inputs = set(function.body.inputs)
        self._writers: dict[Op, list[Op]] = {}  # the last op to change each state that an op touches
        last: dict[Value, Op] = {}
        for op in function.body.ops:
            for value in dict.fromkeys(op.reads()):
                self.users.setdefault(value, []).append(op)
                if isinstance(value.type, StateType):
                    if value in last:
                        self._writers.setdefault(op, []).append(last[value])
                    if op.kind != "read_state":
                        last[value] = op

    def ancestors(self, targets: Iterable[Value], known: Container[Value]) -> list[Op]:
        """The ops that compute the targets from the known values and the inputs, in order."""
        found: set[Op] = set()
        waiting = [value.op for value in targets]
        while waiting:
            op = waiting.pop()
            if op is not None and op in self.index and op not in found:
                found.add(op)
                waiting += [value.op for value in op.reads() if value not in known]
                waiting += self._writers.get(op, ())
        return sorted(found, key=self.index.__getitem__)

    def cut(self, target: Value, known: Container[Value]) -> Function:
        """`ancestors` as a function. It shares its ops with the whole: copy it before changing it."""
        ops = self.ancestors([target], known)
        inside = set(ops)
        read = dict.fromkeys(value for op in ops for value in op.reads())
        inputs = [v for v in read if v in self._inputs or (v.op in self.index and v.op not in inside)]
        inputs.sort(key=lambda value: isinstance(value.type, StateType))
        name = target.name.replace("/", "_")
        return Function("main", self.function.opset, Block(inputs, ops, [target]), [name])

    def descendants(self, sources: Iterable[Value], stops: Container[Value] = ()) -> set[Value]:
        """The sources, and every value whose elements depend on them by a path that passes none of `stops`."""
        reached = set(sources)
        touched: set[Op] = set()
        for op in self.function.body.ops:
            if op.kind not in _SHAPE_READERS and (
                any(value in reached and value not in stops for value in op.reads())
                or not touched.isdisjoint(self._writers.get(op, ()))
            ):
                touched.add(op)
                reached.update(op.outputs)
        return reached

    def nearest(self, sources: Iterable[Value], among: Collection[Value]) -> list[Value]:
        """The first of `among` on each path that starts at a source."""
        reached = self.descendants(sources, among)
        return [value for value in among if value in reached]


def principal(part: Function) -> Op:
    """The op that makes a slice's result, looking through those that only pass it on."""
    op = part.body.ops[-1]
    while (source := _source(op, part.body.ops)) is not None:
        op = source
    return op


def _source(op: Op, ops: list[Op]) -> Op | None:
    if op.kind == "read_state":
        writes = [o for o in ops[: ops.index(op)] if o.kind == "write_state" and o["input"] is op["input"]]
        return writes[-1] if writes else None
    is_float_cast = op.kind == "cast" and is_float(op["x"].dtype) and is_float(op.output.dtype)
    if op.kind not in ("identity", "write_state") and not is_float_cast:
        return None
    maker = op["data" if op.kind == "write_state" else "x"].op
    return maker if maker in ops else None
