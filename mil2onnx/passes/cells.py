"""Recognises one step of an LSTM or a GRU, however its gates are packed, and builds the op for a run of steps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..mil.ir import Op, Value
from ..mil.types import TensorType, is_float
from .builder import Builder
from .patterns import cut_along_last, either_way, scalar

_DEEPEST = 8  # ops in the sum that feeds a gate


@dataclass(frozen=True)
class Rows:
    """Part of a constant weight or bias."""

    of: Value
    rows: range


@dataclass(frozen=True)
class Gate:
    of_input: Rows
    of_state: Rows
    input_biases: tuple[Rows, ...]
    state_biases: tuple[Rows, ...]


@dataclass(frozen=True)
class Cell:
    """Two cells with equal `kind` and `weights` are steps of one layer."""

    kind: str
    x: Value  # [batch, features], or [1, batch, features]
    before: tuple[Value, ...]  # the hidden state, and an LSTM's cell state
    after: tuple[Value, ...]
    weights: tuple[Gate, ...] | tuple[tuple[str, object], ...]  # gates in MIL's order, or the arguments of an op
    sequence: Value | None = None  # the hidden state again, as [1, batch, features]


_Terms = tuple[list[tuple[Value, Rows]], list[Rows]]


def _terms(value: Value, rows: range, depth: int = _DEEPEST) -> _Terms | None:
    """Some columns of `value`, as a sum of products with constant weights, and of biases."""
    op = value.op
    if value.constant is not None:
        return ([], [Rows(value, rows)]) if value.shape[-1:] == (value.tensor.size,) else None
    if op is None or value.rank != 2 or depth == 0:
        return None
    if op.kind == "linear" and all(op[name].constant is not None for name in op.inputs if name != "x"):
        return [(op["x"], Rows(op["weight"], rows))], [Rows(op["bias"], rows)] if "bias" in op.inputs else []
    if op.kind == "add" and all(term.shape[-1:] == value.shape[-1:] for term in op.operands()):
        left, right = (_terms(term, rows, depth - 1) for term in op.operands())
        return left and right and (left[0] + right[0], left[1] + right[1])
    if (start := cut_along_last(value)) is not None:
        return _terms(op["x"], range(start + rows.start, start + rows.stop), depth - 1)
    return None


def _made(value: Value, kind: str) -> Op | None:
    return value.op if value.op is not None and value.op.kind == kind else None


def _pairs(value: Value, kind: str) -> Iterator[tuple[Value, Value]]:
    op = _made(value, kind)
    return either_way(op) if op and all(v.shape == value.shape for v in op.operands()) else iter(())


def _activated(value: Value, activation: str) -> _Terms | None:
    op = _made(value, activation)
    return _terms(op["x"], range(value.shape[-1] or 0)) if op else None


def _gate(terms: _Terms | None, x: Value, h: Value) -> Gate | None:
    products = dict(terms[0]) if terms else {}
    if not terms or len(terms[0]) != 2 or products.keys() != {x, h}:
        return None
    return Gate(products[x], products[h], (), tuple(terms[1]))


def spelled_out(result: Value) -> Iterator[Cell]:
    """The ways to read `result` as a cell's new hidden state. An LSTM's input and state look alike, so it has two."""
    if result.rank == 2 and result.shape[-1] and is_float(result.dtype):
        yield from _lstm(result)
        yield from _gru(result)


def _lstm(result: Value) -> Iterator[Cell]:
    for output, squashed in _pairs(result, "mul"):
        tanh, first = _made(squashed, "tanh"), _activated(output, "sigmoid")
        if not tanh or not first or len(first[0]) != 2:
            continue
        for kept, added in _pairs(tanh["x"], "add"):
            for forget, c in _pairs(kept, "mul"):
                for admit, new in _pairs(added, "mul"):
                    sums = [_activated(admit, "sigmoid"), _activated(forget, "sigmoid"), first, _activated(new, "tanh")]
                    for (x, _), (h, _) in (first[0], first[0][::-1]):
                        gates = tuple(gate for terms in sums if (gate := _gate(terms, x, h)))
                        if len(gates) == 4 and h.shape == result.shape and x.shape[0] == h.shape[0]:
                            yield Cell("lstm", x, (h, c), (result, tanh["x"]), gates)


def _blends(result: Value) -> Iterator[tuple[Value, Value, Value]]:
    """z, n and h, where result is (1 - z) n + z h, or n + z (h - n)."""
    for first, second in _pairs(result, "add"):
        for z, other in _pairs(second, "mul"):
            if (difference := _made(other, "sub")) and difference["y"] is first:
                yield z, first, difference["x"]
            for rest, new in _pairs(first, "mul"):
                if (complement := _made(rest, "sub")) and complement["y"] is z and scalar(complement["x"]) == 1:
                    yield z, new, other


def _gru(result: Value) -> Iterator[Cell]:
    rows = range(result.shape[-1] or 0)
    for update, new, h in _blends(result):
        tanh = _made(new, "tanh")
        for plain, gated in _pairs(tanh["x"], "add") if tanh and h.shape == result.shape else ():
            for reset, recurrent in _pairs(gated, "mul"):
                of_x, of_h = _terms(plain, rows), _terms(recurrent, rows)
                if not of_x or not of_h or len(of_x[0]) != 1 or [source for source, _ in of_h[0]] != [h]:
                    continue
                x = of_x[0][0][0]
                r, z = (_gate(_activated(gate, "sigmoid"), x, h) for gate in (reset, update))
                if r and z and x.shape[0] == h.shape[0]:
                    n = Gate(of_x[0][0][1], of_h[0][0][1], tuple(of_x[1]), tuple(of_h[1]))
                    yield Cell("gru", x, (h,), (result,), (r, n, z))


def single_step(op: Op) -> Cell | None:
    """A recurrent op that takes one step."""
    if op.kind not in ("lstm", "gru", "rnn") or op["x"].shape[0] != 1 or op.settings["direction"] != "forward":
        return None
    states = tuple(op[name] for name in ("initial_h", "initial_c") if name in op.inputs)
    given = {name: op[name] for name in op.inputs if name not in ("x", "initial_h", "initial_c")}
    if any(value.constant is None for value in given.values()) or states[0].shape != op.outputs[1].shape:
        return None
    arguments = tuple({**given, **op.settings, "output_sequence": True}.items())
    return Cell(op.kind, op["x"], states, tuple(op.outputs[1:]), arguments, op.output)


def layer(b: Builder, cell: Cell, steps: Value, states: tuple[Value, ...]) -> list[Value]:
    """`cell` applied along `steps`: every hidden state, then the last of each state."""
    gates = [gate for gate in cell.weights if isinstance(gate, Gate)]
    arguments = (
        _arguments(b, cell.kind, gates) if gates else dict(pair for pair in cell.weights if isinstance(pair, tuple))
    )
    hidden = cell.after[0].tensor
    types = [TensorType(hidden.dtype, (steps.shape[0], *hidden.shape)), *[hidden] * len(states)]
    return b.ops(cell.kind, types, x=steps, **dict(zip(("initial_h", "initial_c"), states, strict=False)), **arguments)


def _arguments(b: Builder, kind: str, gates: list[Gate]) -> dict[str, object]:
    """The weights are cut and joined by ops on constants, which are folded at load and leave the file small."""
    size = len(gates[0].of_state.rows)

    def part(given: Rows, rank: int) -> Value:
        whole = given.of if rank == 2 else b.reshape(given.of, given.of.shape[-1:])
        rest = whole.tensor.dims[1:]
        if len(given.rows) == whole.shape[0]:
            return whole
        return b.op(
            "slice_by_size", whole, (size, *rest), x=whole, begin=[given.rows.start, 0][:rank], size=[size, *rest]
        )

    def joined(parts: list[Value]) -> Value:
        return b.op("concat", parts[0], (size * len(parts), *parts[0].shape[1:]), values=parts, axis=0)

    def total(biases: tuple[Rows, ...]) -> Value:
        result = part(biases[0], 1) if biases else b.const(np.zeros(size, np.float32))
        return b.binary("add", result, total(biases[1:])) if biases[1:] else result

    arguments: dict[str, object] = {
        "weight_ih": joined([part(gate.of_input, 2) for gate in gates]),
        "weight_hh": joined([part(gate.of_state, 2) for gate in gates]),
        "bias": joined([total(gate.state_biases) for gate in gates]),
        "output_sequence": True,
    }
    if kind == "gru":
        arguments |= {"input_bias": joined([total(gate.input_biases) for gate in gates]), "reset_after": True}
    return arguments
