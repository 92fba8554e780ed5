"""Activations, arithmetic, softmaxes and reductions."""

from .layer import Layer, Step, activation, decompiles

_ACTIVATIONS = {0: "ReLU", 1: "tanh", 2: "leakyReLU", 3: "sigmoid", 6: "linear", 7: "sigmoidHard"}
_OF_SEVERAL = {0: "add", 1: "multiply", 23: "max", 33: "subtractBroadcastable", 102: "divideBroadcastable"}
_OF_ONE = {
    0: "add",
    1: "multiply",
    10: "reciprocal",
    11: "square root",
    12: "reciprocal root",
    13: "power",
    25: "threshold",
    27: "exponential",
}
# The numbers that the source's `unary` layer has for them.
_UNARY = {"square root": 0, "reciprocal root": 1, "reciprocal": 2, "power": 3, "exponential": 4, "threshold": 7}
_UNPROVEN = {
    "square root": "a square root",
    "reciprocal root": "a reciprocal root",
    "power": "a power",
    "max": "a maximum",
    "divideBroadcastable": "a division",
}
_SUM, _MEAN, _ARGMAX = 0, 1, 9
_WHOLE_IMAGE, _CHANNELS = 0, 2


@decompiles("activation")
def activation_layer(layer: Layer) -> list[Step]:
    function = layer.code("mode", _ACTIVATIONS)
    if function in ("linear", "sigmoidHard"):
        return [activation(function, alpha=layer.number("alpha", 1), beta=layer.number("beta", 0))]
    layer.usual(beta=0)
    if function == "leakyReLU":
        return [activation(function, alpha=layer.number("alpha", 1))]
    layer.usual(alpha=1)
    return [activation(function)]


@decompiles("elementwise")
def elementwise(layer: Layer) -> list[Step]:
    layer.usual(beta=0, fused_relu=0)
    layer.flag("nd_mode")  # inputs broadcast either way
    operation = layer.code("operation", _OF_SEVERAL if len(layer.inputs) > 1 else _OF_ONE)
    layer.inferred(_UNPROVEN.get(operation, ""), operation in _UNPROVEN)
    if len(layer.inputs) > 1:
        layer.usual(alpha=1)
        return [(operation, {})]
    alpha = layer.number("alpha", 1)
    if operation in ("add", "multiply"):
        layer.inferred("adding a number", operation == "add")
        return [(operation, {"alpha": alpha})]
    if operation not in ("power", "threshold"):
        layer.usual(alpha=1)
    return [("unary", {"type": _UNARY[operation], "alpha": alpha})]


@decompiles("softmax")
def softmax(layer: Layer) -> list[Step]:
    layer.usual(C=2)
    if layer.graph.stale.isdisjoint(layer.inputs) or layer.rank > 2:
        return [("softmax", {})]
    layer.inferred("a softmax after a computed reshape")
    return [("softmaxND", {"axis": -1})]


@decompiles("softmax_nd")
def softmax_nd(layer: Layer) -> list[Step]:
    return [("softmaxND", {"axis": layer.signed("nd_axis")})]


@decompiles("reduce")
def reduce(layer: Layer) -> list[Step]:
    layer.usual(use_version=1)
    mode = layer.code("mode", {0: _SUM, 1: _MEAN, 11: _ARGMAX})
    axis = layer.code("axis_mode", {4: _CHANNELS}) if "axis_mode" in layer else _WHOLE_IMAGE
    layer.inferred("a mean", mode == _MEAN)
    return [("reduce", {"mode": mode, "axis": axis})]
