import math

import numpy as np

from ..networks import floats
from .case import case, wave

X, Y = 3 * wave(2, 3, 4), wave(3, 1, seed=1)
UNIT, POSITIVE = 0.9 * wave(2, 5), 1.5 + wave(2, 5)
TIES = np.array([[-1.0, 0, 1, 2]]), np.array([[0.0], [1]])


def activations():
    slopes = np.array([0.5, -2]).reshape(2, 1, 1)
    formulas = {
        "linear": ({"alpha": 2, "beta": -1}, 2 * X - 1),
        "ReLU": ({}, np.maximum(X, 0)),
        "leakyReLU": ({"alpha": 0.1}, np.where(X < 0, 0.1 * X, X)),
        "thresholdedReLU": ({"alpha": 1}, np.where(X < 1, 0, X)),
        "PReLU": ({"alpha": floats(slopes)}, np.where(X < 0, slopes * X, X)),
        "PReLU-shared": ({"alpha": floats([0.3])}, np.where(X < 0, 0.3 * X, X)),
        "tanh": ({}, np.tanh(X)),
        "scaledTanh": ({"alpha": 2, "beta": 0.5}, 2 * np.tanh(X / 2)),
        "sigmoid": ({}, 1 / (1 + np.exp(-X))),
        "sigmoidHard": ({"alpha": 0.25, "beta": 0.4}, np.clip(X / 4 + 0.4, 0, 1)),
        "ELU": ({"alpha": 2}, np.where(X < 0, 2 * np.expm1(X), X)),
        "softsign": ({}, X / (1 + abs(X))),
        "softplus": ({}, np.log1p(np.exp(X))),
        "parametricSoftplus": ({"alpha": floats(slopes), "beta": floats([2])}, slopes * np.log1p(np.exp(2 * X))),
    }
    for name, (parameters, y) in formulas.items():
        yield case(f"activation-{name}", X, y, **{name.partition("-")[0]: parameters})
    yield case("clampedReLU", [-10, 1, 7], [-1, 1, 6], alpha=0.1, beta=6)
    yield case("gelu", [-2, -0.5, 0, 1.5], [-0.0455, -0.15427, 0, 1.39979])
    yield case("gelu-tanh", [-2, -0.5, 0, 1.5], [-0.0454, -0.15429, 0, 1.39957], mode=1)
    yield case("gelu-sigmoid", X, X / (1 + np.exp(-1.702 * X)), mode=2)
    yield case("softmax", X, np.exp(X) / np.exp(X).sum(0))
    yield case("softmaxND", X, np.exp(X) / np.exp(X).sum(1, keepdims=True), axis=-2)


def functions():
    for kind in "ceil floor round sign exp2 sin cos sinh cosh tanh".split():
        yield case(kind, X, getattr(np, kind)(X))
    yield case("tan", UNIT, np.tan(UNIT))
    for kind in "asin acos atan atanh".split():
        yield case(kind, UNIT, getattr(np, f"arc{kind[1:]}")(UNIT))
    yield case("asinh", [-3000, -1, 0, 0.01, 7], np.arcsinh([-3000, -1, 0, 0.01, 7]))
    yield case("acosh", [1, 1.5, 3000], np.arccosh([1, 1.5, 3000]))
    yield case("erf", X, np.vectorize(math.erf)(X))
    yield case("clip", [-3, 0, 3], [-1, 0, 2], minVal=-1, maxVal=2)
    z = 2 * POSITIVE + 1
    results = [z**0.5, (z + 0.5) ** -0.5, 1 / (z + 0.5), z**3, np.exp(z), np.log(z + 0.5), z, np.maximum(z, 3)]
    for number, y in enumerate(results):
        yield case(f"unary-{number}", POSITIVE, y, type=number, alpha=3, epsilon=0.5, scale=2, shift=1)
    yield case("unary-defaults", [0, 1], [1e6, 1], type=2)
    yield case("unary-abs", [-2, 1], [2, 1], type=6)


def arithmetic():
    results = {"add": X + Y, "subtract": X - Y, "multiply": X * Y, "divide": X / Y, "floorDiv": X // Y}
    for name, y in (results | {"max": np.maximum(X, Y), "min": np.minimum(X, Y)}).items():
        yield case(f"{name}Broadcastable", (X, Y), y)
    yield case("modBroadcastable", ([7, 5.5], [[2], [3]]), [[1, 1.5], [1, 2.5]])
    yield case("powBroadcastable", (abs(X) + 1, Y), (abs(X) + 1) ** Y)
    three = X, Y, wave(2, 1, 1, seed=2)
    yield case("add", three, sum(three))
    yield case("add-alpha", X, X + 2, alpha=2)
    yield case("multiply", three, math.prod(three))
    yield case("multiply-alpha", X, X * 2, alpha=2)
    yield case("average", three, sum(three) / 3)
    yield case("max", three, np.max(np.broadcast_arrays(*three), 0))
    yield case("min", three, np.min(np.broadcast_arrays(*three), 0))
    plane, channels = wave(1, 3, 4, seed=3), np.array([2.0, -3])
    bias = {"hasBias": True, "shapeBias": [1, 3, 4], "bias": plane}
    yield case("scale", X, X * channels[:, None, None] + plane, shapeScale=[2], scale=channels, **bias)
    yield case("bias", X, X + channels[:, None, None], shape=[2], bias=channels)


def logic():
    comparisons = {
        "equal": np.equal,
        "notEqual": np.not_equal,
        "lessThan": np.less,
        "lessEqual": np.less_equal,
        "greaterThan": np.greater,
        "greaterEqual": np.greater_equal,
    }
    for kind, compare in comparisons.items():
        yield case(kind, TIES, compare(*TIES))
        yield case(f"{kind}-alpha", TIES[0], compare(TIES[0], 1), alpha=1)
    for name in ("And", "Or", "Xor"):
        yield case(f"logical{name}", TIES, getattr(np, f"logical_{name.lower()}")(*TIES))
    yield case("logicalNot", [-1, 0, 0.5], [0, 1, 0])
    yield case("whereBroadcastable", (TIES[0], X, Y), np.where(TIES[0], X, Y))


def cases():
    for group in (activations, functions, arithmetic, logic):
        yield from group()
