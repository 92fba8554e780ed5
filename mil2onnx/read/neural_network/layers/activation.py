"""Activation functions."""

from typing import Any

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import chosen, need
from ..registry import translates
from ..weights import weight, weight_count

# These have the same parameters as MIL's ops.
_ACTIVATIONS = {
    "linear": "linear_activation",
    "ReLU": "relu",
    "leakyReLU": "leaky_relu",
    "thresholdedReLU": "thresholded_relu",
    "tanh": "tanh",
    "scaledTanh": "scaled_tanh",
    "sigmoid": "sigmoid",
    "sigmoidHard": "sigmoid_hard",
    "ELU": "elu",
    "softsign": "softsign",
    "softplus": "softplus",
}


def function_of(activation: Any) -> tuple[str, Any]:
    """The name of the function in an `Activation` message, and its parameters."""
    fields = activation.ListFields()
    need(len(fields) == 1, "the activation is of no known kind")
    field, parameters = fields[0]
    return field.name, parameters


@translates("activation")
def activation(b: LayerBuilder, p: Any, x: Value) -> Value:
    name, parameters = function_of(p)
    if name == "PReLU":
        return _prelu(b, x, _per_channel(b, parameters.alpha, x))
    if name == "parametricSoftplus":
        inner = b.binary("mul", x, _as_planes(b, _per_channel(b, parameters.beta, x)))
        return b.binary("mul", b.op("softplus", x=inner), _as_planes(b, _per_channel(b, parameters.alpha, x)))
    settings = {field: getattr(parameters, field) for field in parameters.DESCRIPTOR.fields_by_name}
    return b.op(_ACTIVATIONS[name], x=x, **settings)


def _per_channel(b: LayerBuilder, message: Any, x: Value) -> Value:
    """A number for each channel, or one for all."""
    channels = x.outline[-3] if x.rank >= 3 else 1
    count = weight_count(message, channels)
    need(channels in (count, None) or count == 1, f"{x!r} cannot take parameters for {count:,} channels")
    return weight(b, message, [count])


def _as_planes(b: LayerBuilder, vector: Value) -> Value:
    return vector if vector.shape == (1,) else b.expand(vector, [1, 2])


def _prelu(b: LayerBuilder, x: Value, alpha: Value) -> Value:
    if alpha.shape != (1,):
        return b.on_images(x, lambda images: b.op("prelu", x=images, alpha=alpha))
    if alpha.constant is not None:
        return b.op("leaky_relu", x=x, alpha=alpha)
    return b.op("select", cond=b.binary("less", x, 0.0), a=b.binary("mul", x, alpha), b=x)


@translates("clampedReLU")
def clamped_relu(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("clamped_relu", x=x, alpha=p.alpha, beta=p.beta)


@translates("gelu")
def gelu(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("gelu", x=x, mode=chosen(p.mode, ["EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"], "mode"))


@translates("softmax")
def softmax(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("softmax", x=x, axis=-3)


@translates("softmaxND")
def softmax_nd(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("softmax", x=x, axis=p.axis)
