from math import exp, tanh

from .case import const, given, op, rand, shaped, want, weight


def _sigmoid(x):
    return 1 / (1 + exp(-x))


def _column(*values):
    return const([[value] for value in values])


def cases():
    yield from _by_hand()
    steps = {"x": rand(4, 2, 3), "output_sequence": True}
    for direction in ("forward", "reverse"):
        results = (shaped(4, 2, 5), shaped(2, 5))
        common = steps | {"initial_h": rand(2, 5), "direction": direction}
        yield op(f"rnn-{direction}", results, **common, **_weights(5), activation="relu")
        yield op(
            f"gru-{direction}", results, **common, **_weights(15), recurrent_activation="tanh", activation="sigmoid"
        )
        yield op(
            f"gru-{direction}_reset_after", results, **common, **_weights(15), reset_after=True, input_bias=weight(15)
        )
        cell = {**common, "initial_c": rand(2, 5), **_weights(20)}
        yield op(f"lstm-{direction}", (*results, results[1]), **cell)
        yield op(f"lstm-{direction}_peephole", (*results, results[1]), **cell, peephole=weight(15))
    for name in ("relu", "scaled_tanh", "hard_sigmoid", "linear"):
        states = {"initial_h": rand(2, 5), "initial_c": rand(2, 5), "x": rand(2, 2, 3, bounds=(-0.5, 0.5))}
        activations = dict.fromkeys(("recurrent_activation", "cell_activation", "activation"), name)
        results = (shaped(1, 2, 5), shaped(2, 5), shaped(2, 5))
        yield op(f"lstm-{name}", results, **states, **_weights(20), **activations, flexible=False)
    spare = {"x": rand(4, 2, 3), "initial_h": rand(4, 5), "initial_c": rand(4, 5)}
    yield op("lstm-spare_state_rows", results, **spare, **_weights(20))[1:]  # coremltools allows it for unknown sizes
    both = {"initial_h": rand(2, 10), "initial_c": rand(2, 10), "direction": "bidirectional"}
    both |= _weights(20) | _weights(20, "_back")
    peepholes = {"peephole": weight(15), "peephole_back": weight(15)}
    last = (shaped(2, 10), shaped(2, 10))
    for name, more in {"bidirectional": {}, "peepholes": peepholes, "clipped": {"clip": 0.5, **peepholes}}.items():
        yield op(f"lstm-{name}", (shaped(4, 2, 10), *last), **steps, **both, **more)
        yield op(f"lstm-{name}_last", (shaped(1, 2, 10), *last), x=steps["x"], **both, **more)


def _weights(rows, end=""):
    return {f"weight_ih{end}": weight(rows, 3), f"weight_hh{end}": weight(rows, 5), f"bias{end}": weight(rows)}


def _by_hand():
    """One unit, with a different weight for each gate, which pins their order."""
    one = {"x": given([[[1]]]), "initial_h": given([[0.5]])}
    h = tanh(0.25 + 0.5 * 2)
    yield op(
        "rnn-default", (want([[[h]]]), want([[h]])), **one, weight_ih=_column(0.25), weight_hh=_column(2), opset=15
    )

    weights = {"weight_ih": _column(0.1, 0.2, 0.3), "weight_hh": _column(1, 2, 3), "bias": [0.0, 0.5, 0.0]}
    reset, update = _sigmoid(0.6), _sigmoid(1.8)
    h = (1 - update) * tanh(0.2 + reset * 1 + 0.5) + update * 0.5
    yield op("gru-default", (want([[[h]]]), want([[h]])), **one, **weights, opset=15)
    h = (1 - update) * tanh(0.2 + reset * (1 + 0.5)) + update * 0.5
    yield op("gru-reset_after", (want([[[h]]]), want([[h]])), **one, **weights, reset_after=True)

    weights = {"initial_c": given([[2]]), "weight_ih": _column(0.1, 0.2, 0.3, 0.4), "weight_hh": _column(0, 0, 0, 1)}
    c = _sigmoid(0.2) * 2 + _sigmoid(0.1) * tanh(0.9)
    for name, cell, clip in (("default", c, {}), ("clip", 1.0, {"clip": 1.0})):
        h = _sigmoid(0.3) * tanh(cell)
        yield op(f"lstm-{name}", (want([[[h]]]), want([[h]]), want([[cell]])), **one, **weights, **clip, opset=15)
    c = _sigmoid(0.2 - 2) * 2 + _sigmoid(0.1 + 1) * tanh(0.9)
    h = _sigmoid(0.3 + 2 * c) * tanh(c)
    yield op("lstm-peephole", (want([[[h]]]), want([[h]]), want([[c]])), **one, **weights, peephole=[0.5, -1.0, 2.0])
