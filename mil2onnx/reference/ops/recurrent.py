"""Recurrent layers, over [time, batch, features]."""

from collections.abc import Callable

import numpy as np

from ...errors import InvalidModelError
from ...mil.ir import Op
from ...mil.types import Array
from ..registry import evaluates
from ..values import expect_shape
from .activation import relu, sigmoid, sigmoid_hard
from .linear import linear

States = tuple[Array, ...]  # the hidden state comes first

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": relu,
    "linear": lambda x: x,
    # It takes the defaults of the op of the same name. Apple spells it both ways.
    "hard_sigmoid": lambda x: sigmoid_hard(x, 0.2, 0.5),
    "sigmoid_hard": lambda x: sigmoid_hard(x, 0.2, 0.5),
}


def _activation(op: Op, setting: str) -> Callable[[Array], Array]:
    name, alpha, beta = op.settings[setting], op.settings["tanh_alpha"], op.settings["tanh_beta"]
    if name == "scaled_tanh":
        return lambda x: alpha * np.tanh(beta * x)
    return _ACTIVATIONS[name]


def _gate(op: Op, setting: str) -> Callable[[Array], Array]:
    """The activation of a sum, which may be limited first."""
    activate, limit = _activation(op, setting), op.settings["gate_limit"]
    if limit is None:
        return activate
    return lambda x: activate(np.clip(x, -limit, limit))


def _unrolled(step: Callable[..., States], projected: Array, states: States, output_sequence: bool) -> list[Array]:
    """The hidden states in the order they were computed, then the last of each state."""
    batch = projected.shape[1]
    # For PyTorch's packed sequences coremltools makes states with too many rows, and Core ML uses the first.
    states = tuple(expect_shape("initial state", state[:batch], batch, states[0].shape[1]) for state in states)
    sequence = np.empty((len(projected), *states[0].shape), projected.dtype)
    for time, inputs in enumerate(projected):
        states = step(inputs, *states)
        sequence[time] = states[0]
    return [sequence if output_sequence else states[0][None], *states]


def _ordered(x: Array, direction: str) -> Array:
    # Apple's tests expect a reverse layer's sequence as computed, not turned back into the input's order.
    return x[:: {"forward": 1, "reverse": -1}[direction]]


@evaluates("rnn")
def rnn(
    op: Op,
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None,
    direction: str,
    output_sequence: bool,
) -> list[Array]:
    activate = _gate(op, "activation")

    def step(inputs: Array, h: Array) -> States:
        return (activate(inputs + h @ weight_hh.T),)

    return _unrolled(step, linear(_ordered(x, direction), weight_ih, bias), (initial_h,), output_sequence)


@evaluates("gru")
def gru(
    op: Op,
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None,
    input_bias: Array | None,
    reset_after: bool,
    direction: str,
    output_sequence: bool,
) -> list[Array]:
    gate = _gate(op, "recurrent_activation")
    activate = _gate(op, "activation")
    w_reset, w_new, w_update = np.split(weight_hh.T, 3, 1)
    b_reset, b_new, b_update = np.split(np.zeros(len(weight_hh), np.float32) if bias is None else bias, 3)

    def step(inputs: Array, h: Array) -> States:
        x_reset, x_new, x_update = np.split(inputs, 3, 1)
        reset, update = gate(x_reset + h @ w_reset + b_reset), gate(x_update + h @ w_update + b_update)
        # The documentation has the two orders the other way round. This is what the tests compute.
        recurrent = reset * (h @ w_new + b_new) if reset_after else (reset * h) @ w_new + b_new
        return ((1 - update) * activate(x_new + recurrent) + update * h,)

    return _unrolled(step, linear(_ordered(x, direction), weight_ih, input_bias), (initial_h,), output_sequence)


@evaluates("lstm")
def lstm(
    op: Op,
    x: Array,
    initial_h: Array,
    initial_c: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | None,
    peephole: Array | None,
    weight_ih_back: Array | None,
    weight_hh_back: Array | None,
    bias_back: Array | None,
    peephole_back: Array | None,
    direction: str,
    output_sequence: bool,
    clip: float | None,
) -> list[Array]:
    gate = _gate(op, "recurrent_activation")
    activate_cell = _gate(op, "cell_activation")
    activate = _activation(op, "activation")

    def layer(projected: Array, states: States, recurrent: Array, peepholes: Array | None) -> list[Array]:
        def step(inputs: Array, h: Array, c: Array) -> States:
            i, f, o, z = np.split(inputs + h @ recurrent.T, 4, 1)
            if peepholes is not None:
                p_i, p_f, p_o = peepholes.reshape(3, -1)
                i, f = i + p_i * c, f + p_f * c
            c = gate(f) * c + gate(i) * activate_cell(z)
            if clip is not None:  # the documentation clips the cell gate; the tests clip the cell state
                c = np.clip(c, -clip, clip)
            if peepholes is not None:
                o = o + p_o * c
            return gate(o) * activate(c), c

        return _unrolled(step, projected, states, output_sequence)

    if direction != "bidirectional":
        return layer(linear(_ordered(x, direction), weight_ih, bias), (initial_h, initial_c), weight_hh, peephole)
    if weight_ih_back is None or weight_hh_back is None:
        raise InvalidModelError("is bidirectional, and needs weight_ih_back and weight_hh_back")
    (h, h_back), (c, c_back) = np.split(initial_h, 2, 1), np.split(initial_c, 2, 1)
    forward = layer(linear(x, weight_ih, bias), (h, c), weight_hh, peephole)
    sequence, *last = layer(linear(x[::-1], weight_ih_back, bias_back), (h_back, c_back), weight_hh_back, peephole_back)
    return [np.concatenate(pair, -1) for pair in zip(forward, [sequence[::-1], *last], strict=True)]
