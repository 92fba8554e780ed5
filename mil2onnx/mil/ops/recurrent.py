"""Recurrent layers, over [time, batch, features]."""

from ..schema import Family, choice, flag, number, operand, optional
from ..traits import APPROXIMATED, RECURRENT
from ..types import IOS18

op = Family("recurrent")

# Apple spells the hard sigmoid both ways.
_ACTIVATIONS = "tanh sigmoid relu linear scaled_tanh hard_sigmoid sigmoid_hard"
_WEIGHTS = [operand("weight_ih"), operand("weight_hh"), optional("bias")]
_ONE_WAY = choice("direction", "forward reverse", "forward")
_RESULT = [flag("output_sequence", False), choice("activation", _ACTIVATIONS, "tanh")]
_GATES = choice("recurrent_activation", _ACTIVATIONS, "sigmoid")

op("rnn", ["x", "initial_h", *_WEIGHTS, _ONE_WAY, *_RESULT], RECURRENT, APPROXIMATED)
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
    ],
    RECURRENT,
    APPROXIMATED,
)
