"""Makes Core ML models with coremltools, and gives PyTorch the weights that ended up in them."""

import re

import coremltools as ct
import numpy as np
import torch
from coremltools.optimize import coreml as optimize

# What coremltools appends to a parameter's name as it casts and compresses it.
_SUFFIXES = re.compile(r"(_(to_fp16|promoted|quantized|palettized|sparsified|cast_fp16|\d+(?=$)))+$")
THRESHOLD = 2048  # coremltools compresses no smaller weight


def traced(module, *example):
    with torch.no_grad():
        return torch.jit.trace(module.eval(), example, check_trace=False)


def convert(trace, target=ct.target.iOS18, **description):
    return ct.convert(trace, minimum_deployment_target=target, skip_model_load=True, **description)


def config(one):
    return optimize.OptimizationConfig(global_config=one)


def save_weights(model, path):
    """The large weights as coremltools itself decompresses them. Nothing of mil2onnx is involved."""
    found = optimize.get_weights_metadata(optimize.decompress_weights(model), weight_threshold=THRESHOLD)
    np.savez(path, **{name: weight.val for name, weight in found.items()})


def load_weights(module, path):
    """Round `module` to fp16, as conversion does, and replace its large weights with those from `save_weights`.

    A weight that finds no place is an error, except the zero biases that coremltools adds.
    """
    module.half().float()
    tensors = {name.replace(".", "_"): tensor for name, tensor in module.state_dict().items()}
    with np.load(path) as weights:
        for stored in weights:
            name = _SUFFIXES.sub("", stored)
            if name in tensors:
                tensors[name].copy_(torch.from_numpy(weights[stored]))
            elif weights[stored].any():
                raise LookupError(f"{stored} {weights[stored].shape} in {path} matches no parameter")
    return module
