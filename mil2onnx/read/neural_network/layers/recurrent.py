"""Recurrent layers, on [sequence, batch, features, 1, 1]. A state that is not given starts as zeros."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....errors import UnsupportedError
from ....mil.constants import Immediate
from ....mil.ir import Value
from ....mil.sizes import product
from ....mil.traits import Role, Trait
from ..builder import LayerBuilder
from ..problems import need, need_count
from ..registry import translates
from ..weights import weight
from .activation import function_of

# MIL's name for each function, and the alpha and beta that it has there. Apple's builder leaves both at 0.
_ACTIVATIONS = {
    "sigmoid": ("sigmoid", ()),
    "tanh": ("tanh", ()),
    "ReLU": ("relu", ()),
    "linear": ("linear", (1.0, 0.0)),
    "scaledTanh": ("tanh", (1.0, 1.0)),
    "sigmoidHard": ("sigmoid_hard", (0.2, 0.5)),
}
_SPECIFIED_TANH = (1.71, 2 / 3)  # of a scaledTanh. The specification cuts LeCun's 1.7159 short.
_SIGMOIDS = ("sigmoid", "sigmoid_hard")
_UNBOUNDED = ("relu", "linear")
_GATE_LIMIT = 50.0
# In MIL's order.
_GRU_GATES = ("resetGate", "outputGate", "updateGate")
LSTM_GATES = ("inputGate", "forgetGate", "outputGate", "blockInput")
_EXPORT_AGAIN = "export the network again with the usual sigmoid and tanh"


@translates("simpleRecurrent")
def simple_recurrent(b: LayerBuilder, p: Any, x: Value, h: Value | None = None) -> list[Value]:
    steps, hidden = _steps(b, p, x), p.outputVectorSize
    results = b.results(
        "rnn",
        x=steps,
        initial_h=_state(b, p, steps, h),
        weight_ih=weight(b, p.weightMatrix, (hidden, p.inputVectorSize)),
        weight_hh=weight(b, p.recursionMatrix, (hidden, hidden)),
        bias=weight(b, p.biasVector, [hidden], name="bias") if p.hasBiasVector else None,
        direction=_direction(p),
        output_sequence=p.sequenceOutput,
        **_activations([p.activation], ["activation"]),
    )
    return _as_blobs(b, results)


@translates("gru")
def gru(b: LayerBuilder, p: Any, x: Value, h: Value | None = None) -> list[Value]:
    def stacked(part: str, *shape: int) -> Value:
        gates = [
            weight(b, getattr(p, gate + part), (p.outputVectorSize, *shape), name=gate + part) for gate in _GRU_GATES
        ]
        return b.op("concat", values=gates, axis=0)

    steps = _steps(b, p, x)
    results = b.results(
        "gru",
        x=steps,
        initial_h=_state(b, p, steps, h),
        weight_ih=stacked("WeightMatrix", p.inputVectorSize),
        weight_hh=stacked("RecursionMatrix", p.outputVectorSize),
        bias=stacked("BiasVector") if p.hasBiasVectors else None,
        direction=_direction(p),
        output_sequence=p.sequenceOutput,
        **_activations(p.activations, ["recurrent_activation", "activation"]),
    )
    return _as_blobs(b, results)


@translates("uniDirectionalLSTM")
def lstm(b: LayerBuilder, p: Any, x: Value, h: Value | None = None, c: Value | None = None) -> list[Value]:
    steps = _steps(b, p, x)
    states = _state(b, p, steps, h), _state(b, p, steps, c)
    weights = _lstm_weights(b, p, p.weightParams)
    activations = _lstm_activations(p.activations)
    return _as_blobs(b, _lstm(b, p, steps, states, activations, direction=_direction(p), **weights))


@translates("biDirectionalLSTM")
def bidirectional_lstm(b: LayerBuilder, p: Any, x: Value, *states: Value) -> list[Value]:
    """The states, in and out, are h and c going forward, then h and c going backward."""
    need(len(states) in (0, 4) and len(p.weightParams) == 2, "the layer needs weights and states for both directions")
    activations = _lstm_activations(p.activationsForwardLSTM)
    if p.activationsBackwardLSTM and _lstm_activations(p.activationsBackwardLSTM) != activations:
        raise UnsupportedError("the two directions have different activations", hint=_EXPORT_AGAIN)
    steps = _steps(b, p, x)
    h, c, h_back, c_back = (_state(b, p, steps, state) for state in states or [None] * 4)
    joined = b.op("concat", values=[h, h_back], axis=1), b.op("concat", values=[c, c_back], axis=1)
    forward, backward = (_lstm_weights(b, p, message) for message in p.weightParams)
    weights = forward | {f"{name}_back": value for name, value in backward.items()}
    sequence, *last = _lstm(b, p, steps, joined, activations, direction="bidirectional", **weights)
    (h, h_back), (c, c_back) = (b.results("split", x=state, num_splits=2, axis=1) for state in last)
    return _as_blobs(b, [sequence, h, c, h_back, c_back])


def _lstm_weights(b: LayerBuilder, p: Any, message: Any) -> dict[str, Value | None]:
    """`forgetBias` is not applied. The specification has it add 1, but Apple's own converters set it on biases that
    already hold that 1, and test the result against Keras and TensorFlow.
    """

    def stacked(part: str, *shape: int, gates: Sequence[str] = LSTM_GATES) -> Value:
        parts: list[Value] = []
        for gate in gates:
            if gate == "forgetGate" and p.params.coupledInputAndForgetGate:
                parts.append(b.binary("mul", parts[0], -1.0))  # 1 - sigmoid(x) is sigmoid(-x)
            else:
                parts.append(weight(b, getattr(message, gate + part), (p.outputVectorSize, *shape), name=gate + part))
        return b.op("concat", values=parts, axis=0)

    return {
        "weight_ih": stacked("WeightMatrix", p.inputVectorSize),
        "weight_hh": stacked("RecursionMatrix", p.outputVectorSize),
        "bias": stacked("BiasVector") if p.params.hasBiasVectors else None,
        "peephole": stacked("PeepholeVector", gates=LSTM_GATES[:3]) if p.params.hasPeepholeVectors else None,
    }


def _lstm(
    b: LayerBuilder, p: Any, steps: Value, states: tuple[Value, Value], activations: dict[str, Any], **arguments: Any
) -> list[Value]:
    (h, c), gate_activation = states, activations["recurrent_activation"]
    if p.params.coupledInputAndForgetGate and gate_activation not in _SIGMOIDS:
        raise UnsupportedError(f"coupled gates cannot have the activation {gate_activation}", hint=_EXPORT_AGAIN)
    clip = p.params.cellClipThreshold or 50.0
    # ONNX's LSTM cannot clip the cell, so a clip costs a loop. With these activations a step adds little to it.
    grows_slowly = gate_activation in _SIGMOIDS and activations["cell_activation"] not in _UNBOUNDED
    growth = activations.get("tanh_alpha", 1.0) * (steps.shape[0] or math.inf)
    is_out_of_reach = grows_slowly and _largest(c) + growth <= clip
    return b.results(
        "lstm",
        x=steps,
        initial_h=h,
        initial_c=c,
        output_sequence=p.params.sequenceOutput,
        clip=None if is_out_of_reach else clip,
        **activations,
        **arguments,
    )


def _largest(state: Value, depth: int = 8) -> float:
    """A bound on the magnitude of a state's elements."""
    op = state.op
    if isinstance(state.constant, Immediate):
        return float(np.abs(state.constant.array()).max(initial=0))
    if op is not None and op.kind == "fill":
        return float(abs(op.settings["value"]))
    if op is None or depth == 0 or not op.has(Trait.MOVES) or "constant_val" in op.settings:
        return math.inf
    sources = op.operands(Role.DATA)
    return max(_largest(source, depth - 1) for source in sources) if len(sources) <= 2 else math.inf


def _direction(p: Any) -> str:
    return "reverse" if p.reverseInput else "forward"


def _activation(message: Any) -> tuple[str, tuple[float, ...]]:
    """MIL's name, and the scales if they are not MIL's."""
    name, parameters = function_of(message)
    mil_name, usual = _ACTIVATIONS.get(name, (None, ()))
    scales = (parameters.alpha, parameters.beta) if usual else ()
    if name == "scaledTanh" and np.allclose(scales, _SPECIFIED_TANH, rtol=0, atol=0.011):
        return "scaled_tanh", scales
    if mil_name is None or (any(scales) and not np.allclose(scales, usual)):
        described = f"{name} with alpha {scales[0]:g} and beta {scales[1]:g}" if scales else name
        raise UnsupportedError(f"a recurrent layer cannot have the activation {described}", hint=_EXPORT_AGAIN)
    return mil_name, ()


def _activations(messages: Sequence[Any], roles: Sequence[str], gates: int | None = None) -> dict[str, Any]:
    """The op's settings. `gates` is how many of the activations take a limited sum, if not all do."""
    need(len(messages) == len(roles), f"the layer needs {len(roles)} activations, not {len(messages)}")
    names, scales = zip(*map(_activation, messages), strict=True)
    settings: dict[str, Any] = dict(zip(roles, names, strict=True))
    if given := set(scales) - {()}:
        if len(given) > 1:
            raise UnsupportedError("the layer's scaledTanh activations have different scales", hint=_EXPORT_AGAIN)
        settings["tanh_alpha"], settings["tanh_beta"] = given.pop()
    if any(name in _UNBOUNDED for name in names[:gates]):  # the others are flat long before the limit
        settings["gate_limit"] = _GATE_LIMIT
    return settings


def _lstm_activations(messages: Sequence[Any]) -> dict[str, Any]:
    return _activations(messages, ["recurrent_activation", "cell_activation", "activation"], gates=2)


def _steps(b: LayerBuilder, p: Any, x: Value) -> Value:
    """[sequence, batch, features]."""
    need(x.rank in (4, 5) and p.inputVectorSize and p.outputVectorSize, f"{x!r} is no sequence of vectors")
    need_count(product(x.shape[-3:]), p.inputVectorSize, "each step")
    length = b.size(x, 0) if x.rank == 5 else 1
    return b.reshape(x, [length, b.size(x, -4), p.inputVectorSize])


def _state(b: LayerBuilder, p: Any, steps: Value, state: Value | None) -> Value:
    """[batch, hidden]."""
    if state is None:
        return b.fill([b.size(steps, 1), p.outputVectorSize], 0)
    return b.reshape(state, [-1, p.outputVectorSize])


def _as_blobs(b: LayerBuilder, results: Sequence[Value]) -> list[Value]:
    sequence, *states = results
    first = b.squeeze(sequence, [0]) if sequence.shape[0] == 1 else sequence
    return [b.expand(value, [-2, -1]) for value in (first, *states)]
