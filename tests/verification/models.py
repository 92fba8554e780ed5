"""Small programs with the habits of real ones, and ways to damage what they convert to."""

import contextlib
import dataclasses
import inspect

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import mil2onnx
from mil2onnx import compiler
from mil2onnx.api.sources import load_program
from mil2onnx.lower.registry import lowerings
from mil2onnx.options import Request

from ..support import literal, write_program


def weight(*shape, seed=0, scale=None):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return literal((values * (scale or shape[-1] ** -0.5)).astype(np.float32))


def ints(*values):
    return literal(values, "int32")


def ranges(**inputs):
    """Each input is its default shape and its bounds."""
    shapes, bounds = ("{" + ", ".join(f'{{"{n}", {v[i]}}}' for n, v in inputs.items()) + "}" for i in (0, 1))
    types = "dict<string, tensor<int32, [?]>>", "dict<string, list<tensor<int32, [2]>, ?>>"
    return (
        f"[FlexibleShapeInformation = tuple<tuple<string, {types[0]}>, tuple<string, {types[1]}>>"
        f'((("DefaultShapes", {shapes}), ("RangeDims", {bounds})))] '
    )


def residual_network(folder, layers=4, branch=1.0, tail="", outputs=None):
    """Layer i is on lines 4 + 5i to 8 + 5i: norm, up, act, down, x."""
    t, body = "tensor<fp32, [6, 16]>", ""
    for i in range(layers):
        body += f"""
        {t} norm{i} = layer_norm(x = x{i}, axes = {ints(-1)}, epsilon = fp32(0.00001));
        {t} up{i} = linear(x = norm{i}, weight = {weight(16, 16, seed=i)}, bias = {weight(16, seed=i)});
        {t} act{i} = {"softplus" if i == 2 else "tanh"}(x = up{i});
        {t} down{i} = linear(x = act{i}, weight = {weight(16, 16, seed=100 + i, scale=branch / 4)});
        {t} x{i + 1} = add(x = x{i}, y = down{i});"""
    return write_program(folder, f"{t} x0", f"{body}\n        {tail}", outputs or f"x{layers}")


def cached_attention(folder):
    """One head with a cache in a state. The position comes from the sizes of the tokens and the mask."""
    cache, rows, one = "tensor<fp16, [32, 8]>", "tensor<fp16, [?, 8]>", "tensor<int32, [1]>"
    table = weight(50, 8, scale=1).replace("fp32", "fp16")
    body = f"""
        tensor<int32, [2]> sizes = shape(x = mask);
        {one} count = slice_by_size(x = sizes, begin = {ints(0)}, size = {ints(1)});
        {one} stop = slice_by_size(x = sizes, begin = {ints(1)}, size = {ints(1)});
        {one} start = sub(x = stop, y = count);
        tensor<int32, [2]> first = concat(values = (start, {ints(0)}), axis = int32(0));
        tensor<int32, [2]> last = concat(values = (stop, {ints(8)}), axis = int32(0));
        {rows} query = gather(x = {table}, indices = tokens, axis = int32(0));
        {cache} old = read_state(input = keys);
        {cache} new = slice_update(x = old, update = query, begin = first, end = last);
        write_state(data = new, input = keys);
        {rows} seen = slice_by_index(x = new, begin = {ints(0, 0)}, end = last);
        tensor<fp16, [?, ?]> scores = matmul(x = query, y = seen, transpose_y = bool(true));
        tensor<fp16, [?, ?]> masked = add(x = scores, y = mask);
        tensor<fp16, [?, ?]> shares = softmax(x = masked, axis = int32(-1));
        {rows} y = matmul(x = shares, y = seen);"""
    flexible = ranges(tokens=([1], [[1, 32]]), mask=([1, 1], [[1, 32], [1, 32]]))
    inputs = f"tensor<int32, [?]> tokens, tensor<fp16, [?, ?]> mask, state<{cache}> keys"
    return write_program(folder, inputs, body, "y", attributes=flexible)


def function_of(source):
    """As both engines run it."""
    return compiler.select(load_program(Request(), source), None)


def converted(source, **options):
    path = source.parent / "model.onnx"
    mil2onnx.convert(source, path, verify=False, **options)
    return path


def judged(source, model=None, **keywords):
    return mil2onnx.verify(source, model or converted(source), **keywords).verdict


@contextlib.contextmanager
def edited(path):
    """The graph, saved on leaving."""
    model = onnx.load(path)
    yield model.graph
    onnx.save(model, path)


def node(graph, name):
    return next(node for node in graph.node if name in node.output)


def change_weight(graph, name, change):
    """`change` works in place on the largest constant that the node reads."""
    tensors = [tensor for tensor in graph.initializer if tensor.name in node(graph, name).input]
    tensor = max(tensors, key=lambda tensor: len(tensor.raw_data))
    values = numpy_helper.to_array(tensor).copy()
    change(values)
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


@contextlib.contextmanager
def lowered_as(kind, function):
    """A lowering that takes `**given` is handed the op too, to pass on."""
    parameters = inspect.signature(function).parameters
    wants_op = lowerings()[kind].wants_op and "given" in parameters
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(lowerings(), kind, dataclasses.replace(lowerings()[kind], function=function, wants_op=wants_op))
        yield
