"""Layers that have weights."""

from typing import Any

import numpy as np

from ..neural_network.layers.recurrent import LSTM_GATES
from .layer import Layer, Step, activation, decompiles
from .windows import pair, window_padding

_NEGLIGIBLE = 1e-30  # as an epsilon: the source's reader takes 0 for its default
_STAND_IN_SCALE, _STAND_IN_BIAS = 2.0**-8, -0.5
_SIGMOID, _TANH = 3, 0
# The prefixes of the fields that describe an LSTM's three activations, in the source's order.
_LSTM_FUNCTIONS = {"internal_nonlinearity": _SIGMOID, "internal_nonlinearity_second": _TANH, "nonlinearity": _TANH}


def _matrix(layer: Layer, channels: int) -> dict[str, Any]:
    if "blob_weights_f16" in layer:
        return layer.blob("blob_weights_f16", "fp16").weights()
    if "W_U8" not in layer.weights:
        return layer.blob("blob_weights").weights()
    codes, scales, biases = layer.blob("W_U8", "uint8"), layer.blob("per_ch_qscale"), layer.blob("per_ch_qbias")
    layer.inferred("8-bit weights outside a convolution", layer.type != "convolution")
    if codes.blobs.are_missing:
        linear = {"scale": [_STAND_IN_SCALE], "bias": [_STAND_IN_BIAS]}
    else:
        linear = {"scale": scales.array([channels]).tolist(), "bias": biases.array([channels]).tolist()}
    return codes.weights() | {"quantization": {"numberOfBits": 8, "linearQuantization": linear}}


def _weights_and_bias(layer: Layer, channels: int) -> dict[str, Any]:
    parameters = {"outputChannels": channels, "weights": _matrix(layer, channels), "hasBias": layer.flag("has_biases")}
    return parameters | ({"bias": layer.blob("blob_biases").weights()} if parameters["hasBias"] else {})


def _fused(layer: Layer, prefix: str) -> list[Step]:
    steps = [activation(function) for function in ("ReLU", "tanh") if layer.flag(prefix + function.lower())]
    if len(steps) > 1:
        raise layer.unknown("it has two activations")
    return steps


@decompiles("convolution", "deconvolution")
def convolution(layer: Layer) -> list[Step]:
    layer.usual(has_batch_norm=0, n_parallel=1)
    if len(layer.inputs) > 1:
        raise layer.unknown("it takes a second input")
    inputs, groups = layer.integer("K"), layer.integer("n_groups", 1, least=1)
    parameters = _weights_and_bias(layer, layer.integer("C")) | window_padding(layer)
    parameters |= {
        "kernelChannels": inputs // groups,
        "nGroups": groups,
        "kernelSize": pair(layer, "N"),
        "stride": pair(layer, "stride_", 1),
        "dilationFactor": pair(layer, "dilation_", 1),
    }
    if layer.type == "deconvolution":
        layer.inferred("groups in a deconvolution", groups > 1)
        size = [layer.integer(f"deconv_out_{side}", 0) for side in ("height", "width")]
        parameters |= {"isDeconvolution": True, "kernelChannels": inputs, "outputShape": size if any(size) else []}
    return [("convolution", parameters), *_fused(layer, "fused_")]


@decompiles("inner_product")
def inner_product(layer: Layer) -> list[Step]:
    layer.usual(has_prelu=0)
    inputs, parameters = layer.integer("nB"), _weights_and_bias(layer, layer.integer("nC"))
    if not layer.flag("is_lookup"):
        return [("innerProduct", parameters | {"inputChannels": inputs}), *_fused(layer, "has_")]
    layer.inferred("an embedding")
    if layer.rank == 5:
        return [("embedding", parameters | {"inputDim": inputs}), *_fused(layer, "has_")]
    parameters["embeddingSize"] = parameters.pop("outputChannels")
    return [("embeddingND", parameters | {"vocabSize": inputs}), *_fused(layer, "has_")]


@decompiles("batchnorm")
def batchnorm(layer: Layer) -> list[Step]:
    """Each channel has gamma, beta, the mean, and the root of the variance with epsilon in it."""
    blob = layer.blob("blob_batchnorm_params")
    parameters = {"channels": layer.integer("C"), "gamma": blob.column(0, 4), "beta": blob.column(1, 4)}
    if not layer.flag("training"):
        layer.inferred("a batch norm that was not folded")
        statistics = {"mean": blob.column(2, 4), "variance": blob.column(3, 4, np.square), "epsilon": _NEGLIGIBLE}
        return [("batchnorm", parameters | statistics)]
    layer.code("training_instancenorm", {1: None}, 0)
    layer.ignore("training_momentum")
    computed = {"computeMeanVar": True, "instanceNormalization": True, "epsilon": layer.number("training_eps")}
    return [("batchnorm", parameters | computed)]


@decompiles("load_constant")
def load_constant(layer: Layer) -> list[Step]:
    kind, rank = ("loadConstantND", layer.integer("nd_rank")) if "nd_rank" in layer else ("loadConstant", 3)
    shape = layer.sizes(rank=rank)
    if min(shape) < 0:
        raise layer.damaged(f"a constant cannot have the shape {shape}")
    return [(kind, {"shape": shape, "data": layer.blob("constant_blob").weights()})]


@decompiles("rnn_arch")
def lstm(layer: Layer) -> list[Step]:
    layer.code("arch", {1: None})
    layer.usual(mode=0, alpha=1, beta=1, forget_bias=0, quantization_mode=0)
    layer.usual(coupled_input_forget=0, lstm_has_peepholes=0)
    layer.flag("lstm_forget_bias")  # the biases already hold it
    layer.ignore("max_batch_size")
    for prefix, function in _LSTM_FUNCTIONS.items():
        for name in (prefix, f"{prefix}_bidir"):
            layer.usual(**{f"{name}_type": function, f"{name}_alpha": 1, f"{name}_beta": 1})
    layer.inferred("an LSTM")

    inputs, hidden = layer.integer("input_size"), layer.integer("hidden_size")
    options = {
        "sequenceOutput": layer.flag("encoder_output_sequence"),
        "hasBiasVectors": layer.flag("bias_vector_flag"),
        "cellClipThreshold": layer.number("cell_clip_threshold"),
    }
    parts = {"WeightMatrix": ("W_x", inputs), "RecursionMatrix": ("W_h", hidden)}
    parts |= {"BiasVector": ("b", 1)} if options["hasBiasVectors"] else {}

    def weights(suffix: str) -> dict[str, Any]:
        return {
            gate + part: layer.blob(name + suffix).weights(skipped=index * hidden * width)
            for part, (name, width) in parts.items()
            for index, gate in enumerate(LSTM_GATES)
        }

    functions: list[dict[str, Any]] = [{"sigmoid": {}}, {"tanh": {}}, {"tanh": {}}]
    parameters = {"inputVectorSize": inputs, "outputVectorSize": hidden, "params": options}
    if not layer.flag("encoder_bidirectional_mode"):
        return [("uniDirectionalLSTM", parameters | {"activations": functions, "weightParams": weights("")})]
    both = [weights(""), weights("_reverse")]
    return [("biDirectionalLSTM", parameters | {"activationsForwardLSTM": functions, "weightParams": both})]
