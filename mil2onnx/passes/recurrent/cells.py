"""Recognises one step of an LSTM or a GRU, however its gates are packed, and builds the op for a run of steps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...mil.ir import Op, Value
from ...mil.trace import operand_orders, producer, scalar
from ...mil.traits import Trait
from ...mil.types import TensorType, is_float
from ..core.builder import PassBuilder
from ..core.patterns import start_in_last_axis

_DEEPEST = 8  # ops in the sum that feeds a gate
_STATES = ("initial_h", "initial_c")


@dataclass(frozen=True)
class Rows:
    """Part of a constant weight or bias."""

    tensor: Value
    rows: range


@dataclass(frozen=True)
class Gate:
    input_weight: Rows
    state_weight: Rows
    input_biases: tuple[Rows, ...]
    state_biases: tuple[Rows, ...]


@dataclass(frozen=True)
class Layer:
    """What the steps of one layer have in common. Spelled-out cells have `gates`, and recurrent ops `arguments`."""

    kind: str
    gates: tuple[Gate, ...] = ()  # in MIL's order
    arguments: tuple[tuple[str, object], ...] = ()


@dataclass(frozen=True)
class Cell:
    layer: Layer
    x: Value  # [batch, features], or [1, batch, features]
    before: tuple[Value, ...]  # the hidden state, and an LSTM's cell state
    after: tuple[Value, ...]
    sequence: Value | None = None  # the hidden state again, as [1, batch, features]


@dataclass(frozen=True)
class _Sum:
    """A sum of products with constant weights, and of biases."""

    operands: tuple[Value, ...] = ()
    weights: tuple[Rows, ...] = ()  # one for each operand
    biases: tuple[Rows, ...] = ()

    def __add__(self, other: "_Sum") -> "_Sum":
        return _Sum(self.operands + other.operands, self.weights + other.weights, self.biases + other.biases)


def _as_sum(value: Value, columns: range, depth: int = _DEEPEST) -> _Sum | None:
    """Some columns of `value`."""
    op = value.op
    if value.constant is not None:
        return _Sum(biases=(Rows(value, columns),)) if value.shape[-1:] == (value.tensor.size,) else None
    if op is None or value.rank != 2 or depth == 0:
        return None
    if op.kind == "linear" and all(op[name].constant is not None for name in op.inputs if name != "x"):
        biases = (Rows(op["bias"], columns),) if "bias" in op.inputs else ()
        return _Sum((op["x"],), (Rows(op["weight"], columns),), biases)
    if op.kind == "add" and all(term.shape[-1:] == value.shape[-1:] for term in op.operands()):
        left, right = (_as_sum(term, columns, depth - 1) for term in op.operands())
        return left + right if left and right else None
    if (start := start_in_last_axis(value)) is not None:
        return _as_sum(op["x"], range(start + columns.start, start + columns.stop), depth - 1)
    return None


def _all_columns(value: Value) -> _Sum | None:
    return _as_sum(value, range(value.shape[-1] or 0))


def _pairs(value: Value, kind: str) -> Iterator[tuple[Value, Value]]:
    """The operands of the op that makes a value, in both orders, if at most an unknown batch is broadcast."""
    op = producer(value, kind)
    if op and all(operand.outline == value.outline for operand in op.operands()):
        yield from operand_orders(op)


def _under(value: Value, activation: str) -> _Sum | None:
    op = producer(value, activation)
    return _all_columns(op["x"]) if op else None


def _gate(total: _Sum | None, x: Value, h: Value) -> Gate | None:
    if total is None or x is h or len(total.operands) != 2 or set(total.operands) != {x, h}:
        return None
    weights = dict(zip(total.operands, total.weights, strict=True))
    return Gate(weights[x], weights[h], (), total.biases)


def spelled_out(result: Value) -> Iterator[Cell]:
    """The ways to read `result` as a cell's new hidden state. An LSTM's input and state look alike, so it has two."""
    if result.rank == 2 and result.shape[-1] and is_float(result.dtype):
        yield from _lstm_cells(result)
        yield from _gru_cells(result)


def _cell_updates(new_c: Value) -> Iterator[tuple[Value, Value, Value, Value]]:
    """f, c, i and z, where new_c is f c + i z."""
    for kept, added in _pairs(new_c, "add"):
        for forget, c in _pairs(kept, "mul"):
            for admit, candidate in _pairs(added, "mul"):
                yield forget, c, admit, candidate


def _lstm_cells(new_h: Value) -> Iterator[Cell]:
    """new_h = sigmoid(o) tanh(new_c), and new_c = sigmoid(f) c + sigmoid(i) tanh(z)"""
    for output_gate, squashed in _pairs(new_h, "mul"):
        tanh, output = producer(squashed, "tanh"), _under(output_gate, "sigmoid")
        if not tanh or not output or len(output.operands) != 2:
            continue
        new_c = tanh["x"]
        for forget, c, admit, candidate in _cell_updates(new_c):
            sums = [_under(admit, "sigmoid"), _under(forget, "sigmoid"), output, _under(candidate, "tanh")]
            for x, h in (output.operands, output.operands[::-1]):
                gates = tuple(gate for total in sums if (gate := _gate(total, x, h)))
                if len(gates) == 4 and h.outline == new_h.outline and x.outline[0] == h.outline[0]:
                    yield Cell(Layer("lstm", gates), x, (h, c), (new_h, new_c))


def _interpolations(result: Value) -> Iterator[tuple[Value, Value, Value]]:
    """z, n and h, where result is (1 - z) n + z h, or n + z (h - n)."""
    for first, second in _pairs(result, "add"):
        for z, other in _pairs(second, "mul"):
            if (difference := producer(other, "sub")) and difference["y"] is first:
                yield z, first, difference["x"]
            for share, n in _pairs(first, "mul"):
                if (complement := producer(share, "sub")) and complement["y"] is z and scalar(complement["x"]) == 1:
                    yield z, n, other


def _candidates(candidate: Value) -> Iterator[tuple[_Sum, Value, _Sum]]:
    """a, r and b, where candidate is tanh(a + r b)."""
    tanh = producer(candidate, "tanh")
    if tanh is None:
        return
    for plain, gated in _pairs(tanh["x"], "add"):
        for reset, recurrent in _pairs(gated, "mul"):
            if (of_input := _all_columns(plain)) and (of_state := _all_columns(recurrent)):
                yield of_input, reset, of_state


def _gru_cells(new_h: Value) -> Iterator[Cell]:
    """new_h = (1 - sigmoid(z)) n + sigmoid(z) h, and n = tanh(W x + sigmoid(r) U h)"""
    for update, candidate, h in _interpolations(new_h):
        for of_input, reset, of_state in _candidates(candidate):
            if h.outline != new_h.outline or len(of_input.operands) != 1 or of_state.operands != (h,):
                continue
            (x,), (input_weight,), (state_weight,) = of_input.operands, of_input.weights, of_state.weights
            reset_gate, update_gate = _gate(_under(reset, "sigmoid"), x, h), _gate(_under(update, "sigmoid"), x, h)
            if reset_gate and update_gate and x.outline[0] == h.outline[0]:
                new_gate = Gate(input_weight, state_weight, of_input.biases, of_state.biases)
                yield Cell(Layer("gru", (reset_gate, new_gate, update_gate)), x, (h,), (new_h,))


def single_step(op: Op) -> Cell | None:
    """A recurrent op that takes one step."""
    if not op.has(Trait.RECURRENT) or op["x"].shape[0] != 1 or op.settings["direction"] != "forward":
        return None
    sequence, *after = op.outputs
    before = tuple(op[name] for name in _STATES if name in op.inputs)
    weights = {name: op[name] for name in op.inputs if name != "x" and name not in _STATES}
    if any(weight.constant is None for weight in weights.values()) or before[0].outline != after[0].outline:
        return None
    arguments = weights | op.settings | {"output_sequence": True}
    return Cell(Layer(op.kind, arguments=tuple(arguments.items())), op["x"], before, tuple(after), sequence)


def over_steps(b: PassBuilder, cell: Cell, steps: Value, states: tuple[Value, ...]) -> list[Value]:
    """`cell` applied along `steps`: every hidden state, then the last of each state."""
    layer, hidden = cell.layer, TensorType.of(cell.after[0].dtype, cell.after[0].outline)
    arguments = _packed_gates(b, layer) if layer.gates else dict(layer.arguments)
    if layer.gates and hidden.outline[0] is None:
        steps, *broadcast = _with_one_batch(b, steps, states)
        states = tuple(broadcast)
    sequence = b.value(TensorType(hidden.dtype, (steps.shape[0], *hidden.shape)), layer.kind)
    last_states = [b.value(hidden, layer.kind) for _ in states]
    initial = dict(zip(_STATES, states, strict=False))
    return b.define(layer.kind, [sequence, *last_states], x=steps, **initial, **arguments).outputs


def _with_one_batch(b: PassBuilder, steps: Value, states: tuple[Value, ...]) -> list[Value]:
    """A spelled-out cell broadcasts an unknown batch of 1 against a larger one. A recurrent op does not."""
    batches = [b.size_of(steps, 1), *(b.size_of(state, 0) for state in states)]
    shapes = (b.op("concat", values=[batch, [1]], axis=0) for batch in batches)
    column, *others = (b.op("fill", shape=shape, value=0.0, result_shape=(None, 1)) for shape in shapes)
    for other in others:
        column = b.binary("add", column, other)
    return [b.binary("add", value, column) for value in (steps, *states)]


def _packed_gates(b: PassBuilder, layer: Layer) -> dict[str, object]:
    """The weights are cut and joined by ops on constants, which are folded at load and leave the file small."""
    size = len(layer.gates[0].state_weight.rows)

    def cut(tensor: Value, rows: range) -> Value:
        if len(rows) == tensor.shape[0]:
            return tensor
        begin = [rows.start] + [0] * (tensor.rank - 1)
        return b.op("slice_by_size", x=tensor, begin=begin, size=[size, *tensor.shape[1:]])

    def joined_weights(parts: list[Rows]) -> Value:
        return b.op("concat", values=[cut(part.tensor, part.rows) for part in parts], axis=0)

    def total(biases: tuple[Rows, ...]) -> Value:
        if not biases:
            return b.const(np.zeros(size, np.float32))
        first, *rest = biases
        vector = cut(b.reshape(first.tensor, first.tensor.shape[-1:]), first.rows)
        return b.binary("add", vector, total(tuple(rest))) if rest else vector

    arguments: dict[str, object] = {
        "weight_ih": joined_weights([gate.input_weight for gate in layer.gates]),
        "weight_hh": joined_weights([gate.state_weight for gate in layer.gates]),
        "bias": b.op("concat", values=[total(gate.state_biases) for gate in layer.gates], axis=0),
        "output_sequence": True,
    }
    if layer.kind == "gru":
        arguments["input_bias"] = b.op("concat", values=[total(gate.input_biases) for gate in layer.gates], axis=0)
        arguments["reset_after"] = True
    return arguments
