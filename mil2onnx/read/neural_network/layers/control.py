"""Branches and loops. Layers write blobs, where MIL's blocks return values."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ....errors import UnsupportedError
from ....mil.ir import Block, Value
from ....mil.sizes import Outline
from ....mil.types import TensorType, with_new_sizes
from ..builder import LayerBuilder
from ..problems import need
from ..registry import kind_of, translates, walk
from ..scope import Blob, Flag, Name, Scope, reads_of

Layers = Sequence[Any]

_LEAST_TRUE = 1e-6


def _truth(b: LayerBuilder, blob: Value) -> Value:
    """A boolean scalar."""
    return b.reshape(b.comparison_of(blob) or b.binary("greater", b.op("abs", x=blob), _LEAST_TRUE), [])


def _is_read_elsewhere(scope: Scope, name: str, own_reads: Counter[str]) -> bool:
    return scope.network.reads[name] > own_reads[name]


def _stand_in(b: LayerBuilder, shape: Outline) -> Value:
    """Zeros, for a blob on a path that does not write it."""
    return b.fill([1 if size is None else size for size in shape], 0)


def _either_shape(name: Name, first: Outline, second: Outline) -> Outline:
    if len(first) != len(second):
        problem = f"'{name}' has rank {len(first)} on one path and rank {len(second)} on another"
        raise UnsupportedError(problem, hint="export the network again with one rank for each blob")
    return tuple(m if m == n else None for m, n in zip(first, second, strict=True))


# Branches


@translates("branch", controls=True)
def branch(scope: Scope, layer: Any) -> None:
    need(len(layer.input) == 1, f"a branch cannot take {len(layer.input)} inputs")
    condition = _truth(scope.b, scope.read(layer.input[0]))
    _choose(scope, condition, layer.branch.ifBranch.layers, layer.branch.elseBranch.layers, _run_until_jump)


def _choose(
    scope: Scope, condition: Value, if_true: Layers, if_false: Layers, run: Callable[[Scope, Layers], None]
) -> None:
    outcome = scope.b.known.fully(condition)
    if outcome is not None:
        run(scope, if_true if outcome else if_false)
        return
    first, second = scope.nested(), scope.nested()
    run(first, if_true)
    run(second, if_false)
    own_reads = reads_of([*if_true, *if_false])
    names = [
        name
        for name in first.blobs | second.blobs
        if first.blobs.get(name) is not second.blobs.get(name)
        and (name in scope.blobs or _is_read_elsewhere(scope, str(name), own_reads))
    ]
    if not names:
        return
    blocks = [_side(first, second, names), _side(second, first, names)]
    results = []
    for name, one, other in zip(names, blocks[0].outputs, blocks[1].outputs, strict=True):
        results.append(scope.b.value(TensorType.of("fp32", _either_shape(name, one.outline, other.outline)), "cond"))
    scope.b.define("cond", results, blocks, pred=condition)
    for name, result in zip(names, results, strict=True):
        scope.write(name, result)


def _side(scope: Scope, other: Scope, names: Sequence[Name]) -> Block:
    outputs = [
        scope.read(name) if name in scope.blobs else _stand_in(scope.b, other.blob(name).outline) for name in names
    ]
    return Block([], scope.b.ops, outputs)


# Leaving a trip of a loop early


@translates("loopBreak", "loopContinue", controls=True)
def jump(scope: Scope, layer: Any) -> None:
    need(Flag.SKIPPING in scope.blobs, f"a {kind_of(layer)} layer stands outside the body of any loop")
    scope.write(Flag.SKIPPING, scope.b.const([1.0]))
    if layer.HasField("loopBreak"):
        scope.write(Flag.BROKEN, scope.b.const([1.0]))


def _may_jump(layer: Any) -> bool:
    """A jump inside an inner loop ends there."""
    if layer.HasField("branch"):
        return any(map(_may_jump, [*layer.branch.ifBranch.layers, *layer.branch.elseBranch.layers]))
    return bool(layer.HasField("loopBreak") or layer.HasField("loopContinue"))


def _run_until_jump(scope: Scope, layers: Layers) -> None:
    """What follows a layer that may jump runs only if it did not."""
    stretches: list[list[Any]] = [[]]
    for layer in layers:
        stretches[-1].append(layer)
        if _may_jump(layer):
            stretches.append([])
    scope.run(stretches[0])
    for stretch in filter(None, stretches[1:]):
        _run_unless(scope, Flag.SKIPPING, stretch)


def _run_unless(scope: Scope, flag: Flag, layers: Layers) -> None:
    is_set = scope.b.reshape(scope.b.booleans(scope.read(flag)), [])
    _choose(scope, is_set, [], layers, Scope.run)


# Loops


@translates("loop", controls=True)
def loop(scope: Scope, layer: Any) -> None:
    """The loop carries whether it goes on, the number of its trips, and the blobs that outlive a trip."""
    b, p = scope.b, layer.loop
    need(len(layer.input) <= 1, f"a loop cannot take {len(layer.input)} inputs")
    limit = None
    if layer.input or p.maxLoopIterations or not p.conditionVar:
        limit = b.reshape(b.vector([b.single(scope.read(layer.input[0])) if layer.input else p.maxLoopIterations]), [])
    names = _carried_names(scope, p)
    scope.run(p.conditionNetwork.layers)
    no_trips = b.const(0)
    goes_on = _goes_on(scope, p, no_trips, limit)

    shapes: dict[Name, Outline] = {name: scope.blob(name).outline for name in names if name in scope.blobs}
    taken_names = set(scope.network.taken_names)
    while True:
        body, new_shapes = _trip(scope, p, limit, shapes, names)
        if new_shapes == shapes:
            break
        shapes, scope.network.taken_names = new_shapes, set(taken_names)

    starts = [scope.read(name) if name in scope.blobs else _stand_in(b, shape) for name, shape in shapes.items()]
    test_inputs = [b.value(with_new_sizes(value.type), "carried") for value in body.inputs]
    results = [b.value(with_new_sizes(value.type), "while_loop") for value in body.inputs]
    test = Block(test_inputs, [], test_inputs[:1])
    b.define("while_loop", results, [test, body], loop_vars=[goes_on, no_trips, *starts])
    for name, result in zip(shapes, results[2:], strict=True):
        scope.write(name, result)


def _carried_names(scope: Scope, p: Any) -> list[str]:
    """Those that a trip writes, if they were there before the loop or are read outside the part that writes them."""
    names: dict[str, None] = {}
    for layers in (p.conditionNetwork.layers, p.bodyNetwork.layers):
        own_reads = reads_of(layers)
        for name in (name for layer in walk(layers) for name in layer.output):
            if name in scope.blobs or _is_read_elsewhere(scope, name, own_reads):
                names[name] = None
    return list(names)


def _goes_on(scope: Scope, p: Any, trips: Value, limit: Value | None) -> Value:
    b = scope.b
    is_within_limit = None if limit is None else b.binary("less", trips, limit)
    if not p.conditionVar:
        assert is_within_limit is not None
        return is_within_limit
    holds = _truth(b, scope.read(p.conditionVar))
    return holds if is_within_limit is None else b.binary("logical_and", holds, is_within_limit)


def _trip(
    outer: Scope, p: Any, limit: Value | None, shapes: dict[Name, Outline], names: Sequence[str]
) -> tuple[Block, dict[Name, Outline]]:
    """The body for blobs of these shapes, and the shapes that also cover what it writes."""
    scope = outer.nested()
    b = scope.b
    went_on, trips = b.value(TensorType("bool", ()), "goes_on"), b.value(TensorType("int32", ()), "trips")
    carried = {name: b.value(TensorType.of("fp32", shape), "carried") for name, shape in shapes.items()}
    scope.blobs |= {name: Blob(value, value.rank) for name, value in carried.items()}
    for flag in Flag:
        scope.write(flag, b.const([0.0]))

    _run_until_jump(scope, p.bodyNetwork.layers)
    _run_unless(scope, Flag.BROKEN, p.conditionNetwork.layers)
    next_trips = b.binary("add", trips, 1)
    goes_on = _goes_on(scope, p, next_trips, limit)
    if any(map(_may_jump, p.bodyNetwork.layers)):
        goes_on = b.binary("logical_and", goes_on, b.reshape(b.binary("equal", scope.read(Flag.BROKEN), 0.0), []))

    written: dict[Name, Value] = {name: scope.read(name) for name in [*shapes, *names] if name in scope.blobs}
    new_shapes = {
        name: _either_shape(name, shapes.get(name, value.outline), value.outline) for name, value in written.items()
    }
    return Block([went_on, trips, *carried.values()], b.ops, [goes_on, next_trips, *written.values()]), new_shapes
