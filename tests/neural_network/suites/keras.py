"""Evaluates a Keras file in PyTorch and NumPy. It has only the layers of BlazeFace, with channels last."""

import functools
import json

import h5py
import numpy as np
import torch
import torch.nn.functional as F

_TENSORFLOW_OPS = {
    "AddV2": np.add,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Pad": np.pad,
    "RealDiv": np.divide,
    "Sigmoid": lambda x: torch.sigmoid(torch.tensor(x)).numpy(),
}


def predict(path, x):
    with h5py.File(path) as file:
        first, *layers = json.loads(file.attrs["model_config"])["config"]["layers"]
        values = {first["name"]: x}
        for layer in layers:
            stored = file["model_weights"][layer["name"]]
            weights = [torch.tensor(stored[name][()]).double() for name in stored.attrs["weight_names"]]
            inputs = [values[name] for name, *_ in layer["inbound_nodes"][0]]
            values[layer["name"]] = _evaluated(layer["class_name"], layer["config"], weights, inputs)
    return values[layers[-1]["name"]]


def _evaluated(kind, config, weights, inputs):
    x = inputs[0]
    match kind:
        case "Conv2D":
            return _convolved(x, config, weights[0].permute(3, 2, 0, 1), weights[1], groups=1)
        case "DepthwiseConv2D":
            return _convolved(x, config, weights[0].permute(2, 3, 0, 1), weights[1], groups=x.shape[-1])
        case "MaxPooling2D":
            return _on_channels_first(x, lambda planes: F.max_pool2d(planes, config["pool_size"], config["strides"]))
        case "ReLU":
            return np.maximum(x, 0)
        case "Add":
            return sum(inputs)
        case "Reshape":
            return x.reshape(len(x), *config["target_shape"])
        case "Concatenate":
            return np.concatenate(inputs, config["axis"])
    node, constants = config["node_def"], list(config["constants"].values())
    if node["op"] == "StridedSlice":
        return x[_slices(node["attr"], *constants)]
    return _TENSORFLOW_OPS[node["op"]](x, *constants)


def _on_channels_first(x, apply):
    return apply(torch.tensor(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()


def _convolved(x, config, kernels, bias, groups):
    if config["padding"] == "same":
        axes = zip(x.shape[1:3], config["kernel_size"], config["strides"], strict=True)
        totals = [max(kernel - (size % stride or stride), 0) for size, kernel, stride in axes]
        x = np.pad(x, [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)])
    return _on_channels_first(
        x, functools.partial(F.conv2d, weight=kernels, bias=bias, stride=config["strides"], groups=groups)
    )


def _slices(attributes, begins, ends, strides):
    def bound(mask, axis, index):
        return None if int(attributes[mask]["i"]) >> axis & 1 else index

    axes = enumerate(zip(begins, ends, strides, strict=True))
    return tuple(
        slice(bound("begin_mask", n, begin), bound("end_mask", n, end), stride) for n, (begin, end, stride) in axes
    )
