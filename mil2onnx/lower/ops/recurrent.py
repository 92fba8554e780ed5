"""Recurrent layers. In the direction "reverse" MIL gives the steps in the order that it took them; ONNX does not."""

from collections.abc import Sequence
from typing import Any

from ...errors import InvalidModelError
from ...mil.ir import Op
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.arithmetic import scaled
from ..helpers.sizes import larger, size_of, sizes_of, vector
from ..helpers.views import filled, flipped, padded, reshaped, transposed, unsqueezed
from ..registry import lowers

# ONNX's name, with its alpha and beta. Apple's tests have scaled_tanh leave both scales at 1.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "tanh": ("Tanh", ()),
    "scaled_tanh": ("Tanh", ()),
    "hard_sigmoid": ("HardSigmoid", (0.2, 0.5)),
    "sigmoid_hard": ("HardSigmoid", (0.2, 0.5)),
    "sigmoid": ("Sigmoid", ()),
    "relu": ("Relu", ()),
    "linear": ("Affine", (1.0, 0.0)),
}
# For each of ONNX's gates, its place in MIL's weights.
_LSTM_GATES, _GRU_GATES = (0, 2, 1, 3), (2, 0, 1)
_LSTM_ACTIVATIONS = ("recurrent_activation", "cell_activation", "activation")


def _activation(op: Op, parameter: str) -> tuple[str, tuple[float, ...]]:
    name, scales = op.settings[parameter], (op.settings["tanh_alpha"], op.settings["tanh_beta"])
    return ("ScaledTanh", scales) if name == "scaled_tanh" and scales != (1, 1) else _ACTIVATIONS[name]


def _attributes(op: Op, parameters: Sequence[str], directions: int = 1) -> dict[str, Any]:
    chosen = [_activation(op, name) for name in parameters] * directions
    return {
        "clip": op.settings["gate_limit"],
        "hidden_size": op["weight_hh"].shape[-1],
        "activations": [name for name, _ in chosen],
        "activation_alpha": [scales[0] for _, scales in chosen if scales] or None,
        "activation_beta": [scales[1] for _, scales in chosen if scales] or None,
    }


def _gates(g: Graph, op: Op, weights: Sequence[Tensor | None], order: Sequence[int]) -> Tensor:
    """Weights or biases with their gates reordered, and stacked by direction. One left out is zeros."""
    rows = len(order) * op["weight_hh"].tensor.dims[-1]
    parts = []
    for weight in weights:
        if weight is None:
            parts.append(filled(g, [1, rows], 0))
            continue
        gates = g.Gather(g.Reshape(weight, [len(order), -1]), order) if len(order) > 1 else weight
        parts.append(reshaped(g, gates, [1, *sizes_of(g, weight)]))
    return g.Concat(*parts, axis=0) if len(parts) > 1 else parts[0]


def _biases(
    g: Graph, op: Op, of_input: Sequence[Tensor | None], of_state: Sequence[Tensor | None], order: Sequence[int]
) -> Tensor | None:
    if not any((*of_input, *of_state)):
        return None
    return g.Concat(_gates(g, op, of_input, order), _gates(g, op, of_state, order), axis=1)


def _in_order(g: Graph, x: Tensor, direction: str) -> Tensor:
    return flipped(g, x, [0]) if direction == "reverse" else x


def _initial(g: Graph, state: Tensor, x: Tensor) -> Tensor:
    """For PyTorch's packed sequences coremltools makes states with too many rows, and Core ML uses the first."""
    if state.sizes[0] is not None and state.sizes[0] == x.sizes[1]:
        return state
    return g.Slice(state, [0], vector(g, [size_of(g, x, 1)]), [0]).shaped((x.sizes[1], state.sizes[1]))


def _recurrence(
    g: Graph, op_type: str, x: Tensor, weights: Sequence[Tensor | None], states: Sequence[Tensor], **attributes: Any
) -> list[Tensor]:
    """ONNX's op, on states of shape [directions, batch, hidden].

    On an empty `x`, ONNX Runtime loses the states or ends the process. So one that may be empty is given a step and a
    row, which are then cut off.
    """
    count = 1 + len(states)
    if all(x.sizes[:2]):
        return g.node(op_type, [x, *weights, None, *states], ["fp32"] * count, **attributes)
    steps, batch = sizes_of(g, x, (0, 1))
    extra_step, extra_row = larger(1 - steps, 0), larger(1 - batch, 0)
    grown = [padded(g, state, [0, 0], [extra_row, 0]) for state in states]
    operands = [padded(g, x, [0, 0, 0], [extra_step, extra_row, 0]), *weights, None, *grown]
    sequence, *last = g.node(op_type, operands, ["fp32"] * count, **attributes)
    if extra_row != 0:
        last = [g.Slice(state, [0], vector(g, [batch]), [1]) for state in last]
    if extra_step != 0:
        is_empty = g.Equal(vector(g, [steps]), 0)
        last = [g.Where(is_empty, initial, state) for initial, state in zip(states, last, strict=True)]
    return [g.Slice(sequence, [0, 0], vector(g, [steps, batch]), [0, 2]), *last]


def _one_way(
    g: Graph, op: Op, op_type: str, x: Tensor, weights: Sequence[Tensor | None], *states: Tensor, **attributes: Any
) -> list[Tensor]:
    initial = [unsqueezed(g, _initial(g, state, x), [0]) for state in states]
    sequence, *last = _recurrence(g, op_type, _in_order(g, x, op.settings["direction"]), weights, initial, **attributes)
    first = g.Squeeze(sequence, [1]) if op.settings["output_sequence"] else last[0]
    return [first, *(g.Squeeze(state, [0]) for state in last)]


@lowers("rnn")
def rnn(
    g: Graph, op: Op, x: Tensor, initial_h: Tensor, weight_ih: Tensor, weight_hh: Tensor, bias: Tensor | None, **_: Any
) -> list[Tensor]:
    weights = [_gates(g, op, [weight_ih], [0]), _gates(g, op, [weight_hh], [0]), _biases(g, op, [bias], [None], [0])]
    return _one_way(g, op, "RNN", x, weights, initial_h, **_attributes(op, ["activation"]))


@lowers("gru")
def gru(g: Graph, op: Op, x: Tensor, initial_h: Tensor, reset_after: bool, **arguments: Any) -> list[Tensor]:
    weights = [
        _gates(g, op, [arguments["weight_ih"]], _GRU_GATES),
        _gates(g, op, [arguments["weight_hh"]], _GRU_GATES),
        _biases(g, op, [arguments["input_bias"]], [arguments["bias"]], _GRU_GATES),
    ]
    attributes = _attributes(op, ["recurrent_activation", "activation"])
    return _one_way(g, op, "GRU", x, weights, initial_h, linear_before_reset=int(reset_after), **attributes)


@lowers("lstm")
def lstm(
    g: Graph, op: Op, x: Tensor, initial_h: Tensor, initial_c: Tensor, direction: str, **arguments: Any
) -> list[Tensor]:
    both_ways = direction == "bidirectional"
    if both_ways and not (arguments["weight_ih_back"] and arguments["weight_hh_back"]):
        raise InvalidModelError("a bidirectional lstm needs weight_ih_back and weight_hh_back")
    suffixes = ("", "_back") if both_ways else ("",)
    names = ("weight_ih", "weight_hh", "bias", "peephole")
    by_direction = [[arguments[name + suffix] for name in names] for suffix in suffixes]
    weight_ih, weight_hh, biases, peepholes = zip(*by_direction, strict=True)
    is_clipped = arguments["clip"] is not None or arguments["gate_limit"] is not None
    if is_clipped or workarounds.lstm_needs_a_loop(peepholes):
        x = _in_order(g, x, direction)
        return _stepwise(g, op, x, _initial(g, initial_h, x), _initial(g, initial_c, x), by_direction)
    weights = [
        _gates(g, op, weight_ih, _LSTM_GATES),
        _gates(g, op, weight_hh, _LSTM_GATES),
        _biases(g, op, biases, [None] * len(biases), _LSTM_GATES),
    ]
    attributes = _attributes(op, _LSTM_ACTIVATIONS, len(suffixes))
    if not both_ways:
        return _one_way(g, op, "LSTM", x, weights, initial_h, initial_c, **attributes)
    hidden, (steps, batch) = op["weight_hh"].tensor.dims[-1], sizes_of(g, x, (0, 1))
    halves = (reshaped(g, _initial(g, state, x), [batch, 2, hidden]) for state in (initial_h, initial_c))
    states = [transposed(g, state, [1, 0, 2]) for state in halves]
    sequence, *last = _recurrence(g, "LSTM", x, weights, states, direction="bidirectional", **attributes)
    h, c = (g.Flatten(transposed(g, state.shaped((2, x.sizes[1], hidden)), [1, 0, 2])) for state in last)
    if not op.settings["output_sequence"]:
        return [g.Unsqueeze(h, [0]), h, c]
    sequence = transposed(g, sequence.shaped((x.sizes[0], 2, x.sizes[1], hidden)), [0, 2, 1, 3])
    return [reshaped(g, sequence, [steps, batch, 2 * hidden]), h, c]


def _stepwise(
    g: Graph, op: Op, x: Tensor, initial_h: Tensor, initial_c: Tensor, weights: list[list[Any]]
) -> list[Tensor]:
    """An lstm as a loop. MIL clips the cell's state, where ONNX's `clip` limits what goes into each gate."""
    if len(weights) == 1:
        steps, h, c = _loop(g, op, x, initial_h, initial_c, *weights[0])
    else:
        hs, cs = (g.node("Split", [s], ["fp32"] * 2, axis=1, num_outputs=2) for s in (initial_h, initial_c))
        forward = _loop(g, op, x, hs[0], cs[0], *weights[0])
        backward = _loop(g, op, flipped(g, x, [0]), hs[1], cs[1], *weights[1])
        backward[0] = flipped(g, backward[0].shaped((None,) * 3), [0])
        steps, h, c = (g.Concat(*pair, axis=-1) for pair in zip(forward, backward, strict=True))
    return [steps if op.settings["output_sequence"] else g.Unsqueeze(h, [0]), h, c]


def _loop(
    g: Graph,
    op: Op,
    x: Tensor,
    initial_h: Tensor,
    initial_c: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias: Tensor | None,
    peephole: Tensor | None,
) -> list[Tensor]:
    driven = g.MatMul(x, transposed(g, weight_ih, [1, 0]))
    driven = driven if bias is None else g.Add(driven, bias)
    recurrent = transposed(g, weight_hh, [1, 0])
    peepholes = peephole and g.node("Split", [peephole], ["fp32"] * 3, num_outputs=3)
    step, going = g.variable("int64", ()), g.variable("bool", ())
    h, c = (g.variable("fp32", (None, weight_hh.sizes[-1])) for _ in range(2))

    def body(b: Graph) -> list[Tensor]:
        def activated(parameter: str, value: Tensor) -> Tensor:
            op_type, scales = _activation(op, parameter)
            if op_type == "ScaledTanh":
                return scaled(b, b.Tanh(scaled(b, value, scales[1])), scales[0])
            return value if op_type == "Affine" else b.node(op_type, [value], ["fp32"])[0]

        def limited(setting: str, value: Tensor) -> Tensor:
            limit = op.settings[setting]
            return value if limit is None else b.Clip(value, b.like(value, -limit), b.like(value, limit))

        def gate(index: int, cell: Tensor) -> Tensor:
            total = b.Add(gates[index], b.Mul(cell, peepholes[index])) if peepholes else gates[index]
            return activated("recurrent_activation", limited("gate_limit", total))

        totals = b.Add(b.Gather(driven, step), b.MatMul(h, recurrent))
        gates = b.node("Split", [totals], ["fp32"] * 4, axis=1, num_outputs=4)
        kept = b.Mul(gate(1, c), c)
        added = b.Mul(gate(0, c), activated("cell_activation", limited("gate_limit", gates[3])))
        cell = limited("clip", b.Add(kept, added))
        output = b.Mul(gate(2, cell), activated("activation", cell)).shaped(h.shape)
        return [going, output, cell.shaped(c.shape), output]

    operands = [workarounds.trip_count(g, x), g.const(True, "bool"), initial_h, initial_c]
    last_h, last_c, steps = workarounds.loop(g, operands, [step, going, h, c], body)
    # A Loop that makes no pass does not know the shape of what it would have gathered.
    sequence = reshaped(g, steps, [*sizes_of(g, x, (0, 1)), size_of(g, weight_hh, -1)])
    return [sequence, last_h, last_c]
