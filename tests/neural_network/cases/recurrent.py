"""The lists of numbers are from PyTorch. What it lacks is the specification's formulas, in NumPy."""

import numpy as np

from ..networks import floats
from .case import case, wave

STEPS, H, C = wave(3, 1, 2, 1, 1), wave(1, 1, 2, 1, 1, seed=9), wave(1, 1, 2, 1, 1, seed=10)
SIZES = {"inputVectorSize": 2, "outputVectorSize": 2}
SIGMOID, TANH, HARD_SIGMOID = {"sigmoid": {}}, {"tanh": {}}, {"sigmoidHard": {}}
PARTS = {"WeightMatrix": (2,), "RecursionMatrix": (2,), "BiasVector": ()}
LSTM_GATES = ["inputGate", "forgetGate", "blockInput", "outputGate"]  # in PyTorch's order


def blob(values, width=2):
    return np.reshape(values, (-1, 1, width, 1, 1))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gate_weights(gates, seed=1):
    weights = {}
    for number, (part, shape) in enumerate(PARTS.items()):
        stacked = wave(len(gates), 2, *shape, seed=seed + number)
        weights |= {gate + part: values for gate, values in zip(gates, stacked, strict=True)}
    return weights


def stored(weights):
    return {name: floats(values) for name, values in weights.items()}


def driven(weights, gate, x, h):
    return weights[f"{gate}WeightMatrix"] @ x + weights[f"{gate}RecursionMatrix"] @ h + weights[f"{gate}BiasVector"]


def simple():
    weights = {"weightMatrix": wave(2, 2, seed=1), "recursionMatrix": wave(2, 2, seed=2), "biasVector": wave(2, seed=3)}
    common = {"activation": TANH, "hasBiasVector": True, "sequenceOutput": True, **SIZES, **weights}
    y = blob([0.89501, -0.97557, 0.69684, -0.96338, 0.96689, -0.99341])
    yield case("simpleRecurrent", (STEPS, H), (y, y[-1:]), **common)
    y = blob([0.7154, -0.92398, 0.5853, -0.94829, 0.92161, -0.98103])
    yield case("simpleRecurrent-reverse", STEPS, y, reverseInput=True, **common)


def gru():
    weights, h = gate_weights(["updateGate", "resetGate", "outputGate"]), H.ravel()
    for x in STEPS.reshape(3, 2):
        update, reset = (np.clip(0.2 * driven(weights, gate, x, h) + 0.5, 0, 1) for gate in ("updateGate", "resetGate"))
        h = (1 - update) * np.tanh(driven(weights, "outputGate", x, h * reset)) + update * h
    yield case(
        "gru", (STEPS, H), (blob(h), blob(h)), activations=[HARD_SIGMOID, TANH], hasBiasVectors=True, **SIZES, **weights
    )


def lstm_by_formula(weights, peepholes, is_coupled, clip):
    h, c = H.ravel(), C.ravel()
    for x in STEPS.reshape(3, 2):
        enter = sigmoid(driven(weights, "inputGate", x, h) + peepholes[0] * c)
        keep = 1 - enter if is_coupled else sigmoid(driven(weights, "forgetGate", x, h) + peepholes[1] * c)
        c = np.clip(keep * c + enter * np.tanh(driven(weights, "blockInput", x, h)), -clip, clip)
        h = sigmoid(driven(weights, "outputGate", x, h) + peepholes[2] * c) * c
    return blob(h), blob(h), blob(c)


def lstms():
    weights, usual = gate_weights(LSTM_GATES), [SIGMOID, TANH, TANH]
    options = {"sequenceOutput": True, "hasBiasVectors": True}
    y = blob([-0.19582, -0.3603, -0.07156, -0.21636, -0.10075, -0.35852])
    results = y, y[-1:], blob([-0.17224, -0.513])
    common = {"activations": usual, "weightParams": stored(weights), **SIZES}
    yield case("uniDirectionalLSTM", (STEPS, H, C), results, params=options, **common)
    yield case(
        "uniDirectionalLSTM-forget_bias", (STEPS, H, C), results, params=options | {"forgetBias": True}, **common
    )

    peepholes = wave(3, 2, seed=5)
    names = [f"{gate}GatePeepholeVector" for gate in ("input", "forget", "output")]
    common["weightParams"] = stored(weights | dict(zip(names, peepholes, strict=True)))
    common["activations"] = [SIGMOID, TANH, {"linear": {}}]
    for is_coupled, clip in [(False, 0.25), (True, 50)]:
        params = {"hasBiasVectors": True, "hasPeepholeVectors": True, "coupledInputAndForgetGate": is_coupled}
        results = lstm_by_formula(weights, peepholes, is_coupled, clip)
        name = "uniDirectionalLSTM-coupled" if is_coupled else "uniDirectionalLSTM-clipped"
        yield case(name, (STEPS, H, C), results, params=params | {"cellClipThreshold": clip}, **common)

    y = [
        -0.18445,
        -0.02568,
        0.35187,
        -0.08198,
        -0.18709,
        -0.15507,
        0.03363,
        0.23442,
        -0.17846,
        -0.25826,
        0.24317,
        -0.09935,
    ]
    states = [[-0.17846, -0.25826], [-0.31275, -0.35702], [0.35187, -0.08198], [0.88129, -0.26133]]
    both = {"weightParams": [stored(weights), stored(gate_weights(LSTM_GATES, seed=5))], "params": options}
    both |= {"activationsForwardLSTM": usual, "activationsBackwardLSTM": usual}
    yield case("biDirectionalLSTM", STEPS, (blob(y, 4), *map(blob, states)), **both, **SIZES)


FUNCTIONS = {
    "sigmoid": (SIGMOID, sigmoid),
    "relu": ({"ReLU": {}}, lambda x: np.maximum(x, 0)),
    "linear": ({"linear": {}}, lambda x: x),
    "hard": (HARD_SIGMOID, lambda x: np.clip(0.2 * x + 0.5, 0, 1)),
    "lecun": ({"scaledTanh": {"alpha": 1.7159, "beta": 2 / 3}}, lambda x: 1.7159 * np.tanh(x * 2 / 3)),
    "unscaled": ({"scaledTanh": {}}, np.tanh),  # as Apple's builder writes it, and its tests expect
}


def gated(name, weights, gate, x, h):
    return FUNCTIONS[name][1](np.clip(driven(weights, gate, x, h), -50, 50))


def steps_for(names):
    """Large enough to reach the limit of 50, where that matters."""
    return STEPS * (200 if {"relu", "linear"} & set(names) else 1)


def messages(names):
    return [FUNCTIONS[name][0] for name in names]


def simple_activations():
    weights = gate_weights([""])
    fields = {part[0].lower() + part[1:]: values for part, values in weights.items()}
    for name in ("relu", "linear", "lecun", "unscaled"):
        steps, states = steps_for([name]), [H.ravel()]
        for x in steps.reshape(3, 2):
            states.append(gated(name, weights, "", x, states[-1]))
        options = {"activation": FUNCTIONS[name][0], "hasBiasVector": True, "sequenceOutput": True}
        yield case(f"simpleRecurrent-{name}", (steps, H), blob(states[1:]), **options, **SIZES, **fields)


def gru_activations():
    weights = gate_weights(["updateGate", "resetGate", "outputGate"])
    for f, g in (("sigmoid", "relu"), ("sigmoid", "linear"), ("hard", "lecun")):
        steps, states = steps_for([f, g]), [H.ravel()]
        for x in steps.reshape(3, 2):
            h = states[-1]
            update, reset = (gated(f, weights, gate, x, h) for gate in ("updateGate", "resetGate"))
            states.append((1 - update) * gated(g, weights, "outputGate", x, h * reset) + update * h)
        options = {"activations": messages([f, g]), "hasBiasVectors": True, "sequenceOutput": True}
        yield case(f"gru-{g}", (steps, H), blob(states[1:]), **options, **SIZES, **weights)


def lstm_activations():
    weights = gate_weights(LSTM_GATES)
    for name, functions, clip in [
        ("relu", ("sigmoid", "relu", "linear"), 1000),
        ("lecun", ("hard", "lecun", "lecun"), 50),
        ("lecun_clipped", ("hard", "lecun", "lecun"), 0.25),
    ]:
        (f, g, last), steps = functions, steps_for(functions)
        states, c = [np.zeros(2)], np.zeros(2)
        for x in steps.reshape(3, 2):
            enter, keep, leave = (gated(f, weights, f"{n}Gate", x, states[-1]) for n in ("input", "forget", "output"))
            c = np.clip(keep * c + enter * gated(g, weights, "blockInput", x, states[-1]), -clip, clip)
            states.append(leave * FUNCTIONS[last][1](c))
        params = {"hasBiasVectors": True, "sequenceOutput": True, "cellClipThreshold": clip}
        options = {"activations": messages(functions), "weightParams": stored(weights), "params": params}
        yield case(f"uniDirectionalLSTM-{name}", steps, blob(states[1:]), **options, **SIZES)


def cases():
    for group in (simple, gru, lstms, simple_activations, gru_activations, lstm_activations):
        yield from group()
