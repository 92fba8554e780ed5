"""Pairs of ops that ONNX Runtime rewrites together when it loads a model."""

import numpy as np

from .case import program

_PAD = "tensor<fp32, [1, 1, 1, {}]> padded = pad(pad = tensor<int32, [4]>([0, 0, {}, {}]), x = x);"
_POOL = """
    tensor<fp32, [1, 1, 1, {}]> y = {}(kernel_sizes = tensor<int32, [2]>([1, 2]), pad_type = string("{}"), x = padded{});
"""  # noqa: E501


def _padded_pool(name, kind, pads, pad_type, result, more=""):
    body = _PAD.format(2 + sum(pads), *pads) + _POOL.format(len(result), kind, pad_type, more)
    return program(f"pad-then_{name}", {"x": [[[[-2, -4]]]]}, body, {"y": [[[result]]]})


def _through(name, dtype, x, y):
    body = f"""
        tensor<{dtype}, [2]> inner = cast(dtype = string("{dtype}"), x = x);
        tensor<fp32, [2]> y = cast(dtype = string("fp32"), x = inner);
    """
    return program(f"cast-through_{name}", {"x": x}, body, {"y": y})


def cases():
    excluded = ", exclude_padding_from_average = bool(true)"
    yield _padded_pool("max_pool", "max_pool", (1, 1), "valid", [0, -2, 0])
    yield _padded_pool("max_pool_wide", "max_pool", (2, 0), "valid", [0, 0, -2])
    yield _padded_pool("avg_pool", "avg_pool", (1, 1), "valid", [-1, -3, -2])
    yield _padded_pool("avg_pool_wide", "avg_pool", (2, 0), "valid", [0, -1, -3])
    yield _padded_pool("avg_pool_same", "avg_pool", (1, 0), "same", [-1, -3, -2])
    yield _padded_pool("avg_pool_excluded", "avg_pool", (1, 0), "same", [-1, -3, -4], excluded)
    body = """
        tensor<int32, [?]> places = range_1d(start = int32(-2), end = end, step = int32(1));
        tensor<fp32, [?]> y = gather(x = x, indices = places);
    """
    yield program("gather-of_a_range", {"x": [1, 2, 3], "end": np.int32(1)}, body, {"y": [2, 3, 1]})
    yield _through("int32", "int32", [1.5, -2.5], [1, -2])
    yield _through("bool", "bool", [0, -2.5], [0, 1])
    yield _through("bool_from_int32", "bool", np.int32([0, 2]), [0, 1])
    body = """
        tensor<int32, [2]> inverse = real_div(x = int32(1), y = x);
        tensor<int32, [2]> y = mul(x = inverse, y = z);
    """
    yield program("real_div-then_mul", {"x": np.int32([1, 2]), "z": np.int32([6, 6])}, body, {"y": np.int32([6, 0])})
    body = """
        tensor<fp32, [2]> positive = relu(x = x);
        tensor<fp32, [2]> y = clip(alpha = fp32(-3), beta = fp32(-1), x = positive);
    """
    yield program("relu-then_clip", {"x": [-2, 2]}, body, {"y": [-1, -1]})
    body = """
        tensor<int32, [1, 2]> halved = real_div(x = x, y = int32(2));
        tensor<int32, [1, 1]> y = matmul(transpose_y = bool(true), x = halved, y = x);
    """
    yield program("real_div-then_matmul", {"x": np.int32([[3, 5]])}, body, {"y": np.int32([[13]])})
    body = """
        tensor<fp32, [?, ?]> flat = reshape(shape = tensor<int32, [2]>([0, -1]), x = x);
        tensor<fp32, [?, ?]> turned = reshape(shape = tensor<int32, [2]>([-1, 1]), x = flat);
        tensor<fp32, [?, ?]> y = reshape(shape = tensor<int32, [2]>([0, -1]), x = turned);
    """
    yield program("reshape-chain", {"x": [[1, 2]]}, body, {"y": [[1], [2]]}, signature="tensor<fp32, [?, ?]> x")
