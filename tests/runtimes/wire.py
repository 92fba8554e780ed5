"""Tensors as JSON, which Python and JavaScript both read."""

import base64

import numpy as np

REPLY = "reply "  # runtimes print to stdout too


def pack(arrays):
    def packed(array):
        if array.dtype.kind in "OUS":
            return {"type": "string", "dims": array.shape, "data": array.ravel().tolist()}
        return {"type": array.dtype.name, "dims": array.shape, "data": base64.b64encode(array.tobytes()).decode()}

    return {name: packed(np.asarray(array)) for name, array in arrays.items()}


def unpack(tensors):
    def flat(tensor):
        if tensor["type"] == "string":
            return np.array(tensor["data"], object)
        return np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).copy()

    return {name: flat(tensor).reshape(tensor["dims"]) for name, tensor in tensors.items()}
