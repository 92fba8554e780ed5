"""Recurrent layers, over [time, batch, features]."""

from ..schema import NO_OPSET, Family, choice, flag, number, operand, optional
from ..traits import APPROXIMATED, RECURRENT
from ..types import IOS18

op = Family("recurrent")

# Apple spells the hard sigmoid both ways.
_ACTIVATIONS = "tanh sigmoid relu linear scaled_tanh hard_sigmoid sigmoid_hard"
_WEIGHTS = [operand("weight_ih"), operand("weight_hh"), optional("bias")]
_ONE_WAY = choice("direction", "forward reverse", "forward")
_RESULT = [flag("output_sequence", False), choice("activation", _ACTIVATIONS, "tanh")]
_GATES = choice("recurrent_activation", _ACTIVATIONS, "sigmoid")
# A NeuralNetwork's layers limit the sum that goes into each gate, and scale their scaled_tanh: alpha tanh(beta x).
_OF_LAYERS = [
    number("gate_limit", None, since=NO_OPSET),
    number("tanh_alpha", 1.0, since=NO_OPSET),
    number("tanh_beta", 1.0, since=NO_OPSET),
]

op("rnn", ["x", "initial_h", *_WEIGHTS, _ONE_WAY, *_RESULT, *_OF_LAYERS], RECURRENT, APPROXIMATED)
op(
    "gru",
    [
        "x",
        "initial_h",
        *_WEIGHTS,
        _ONE_WAY,
        *_RESULT,
        _GATES,
        flag("reset_after", False, since=IOS18),
        optional("input_bias", since=IOS18),
        *_OF_LAYERS,
    ],
    RECURRENT,
    APPROXIMATED,
)
op(
    "lstm",
    [
        "x",
        "initial_h",
        "initial_c",
        *_WEIGHTS,
        optional("peephole"),
        optional("weight_ih_back"),
        optional("weight_hh_back"),
        optional("bias_back"),
        optional("peephole_back"),
        choice("direction", "forward reverse bidirectional", "forward"),
        *_RESULT,
        _GATES,
        choice("cell_activation", _ACTIVATIONS, "tanh"),
        number("clip", None),
        *_OF_LAYERS,
    ],
    RECURRENT,
    APPROXIMATED,
)
