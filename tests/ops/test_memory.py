"""The interpreter reads a large weight in parts and updates a large cache in place, with the same results."""

import tracemalloc

import numpy as np
import pytest

from mil2onnx import reference
from mil2onnx.reference import buffers, streaming
from samples.writer import Writer

from ..verification.decoders import stateful_decoder
from ..verification.models import function_of

WEIGHTS = {
    "plain": (18, lambda w, shape: w.const(w.normal(*shape))),
    "blocks": (18, lambda w, shape: w.quantized(*shape, dtype="uint4", block=5, offset=True)),
    "rows": (17, lambda w, shape: w.quantized(*shape, dtype="uint8", offset=True)),
    "grouped palette": (18, lambda w, shape: w.palette(*shape, bits=3, groups=9)),
    "palette": (18, lambda w, shape: w.palette(*shape, bits=4)),
    "packed palette": (16, lambda w, shape: w.palette(*shape, bits=6)),
}


def peak_bytes(function, inputs):
    tracemalloc.start()
    reference.run(function, inputs, rounded=False)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("arithmetic", reference.Arithmetic)
@pytest.mark.parametrize("encoding", WEIGHTS)
def test_a_weight_in_parts_gives_what_the_whole_does(tmp_path, monkeypatch, encoding, arithmetic):
    opset, make = WEIGHTS[encoding]
    w = Writer(opset)
    x, matrix = w.input("x", (1, 15)), make(w, (99, 15))
    results = [
        w.linear(x, weight=matrix, bias=w.normal(99)),
        w.matmul(x, matrix, transpose_y=True),
        w.gather(matrix, indices=w.input("rows", (2, 3), "int32"), axis=0),
        w.conv(w.reshape(x, shape=[1, 15, 1, 1]), weight=make(w, (99, 15, 1, 1)), bias=w.normal(99)),
    ]
    function = function_of(w.save(tmp_path / "m.mlmodelc", *results))
    inputs = {"x": w.normal(1, 15), "rows": np.int32([[98, 0, -2], [41, 40, 41]])}
    whole, _ = reference.run(function, inputs, rounded=False, arithmetic=arithmetic)
    monkeypatch.setattr(streaming, "LEAST_ELEMENTS", 1)
    monkeypatch.setattr(streaming, "BLOCK_ELEMENTS", 200)
    assert sum(streaming.streamed_parameter(op) is not None for op in function.body.ops) == 4
    in_parts, _ = reference.run(function, inputs, rounded=False, arithmetic=arithmetic)
    for name, want in whole.items():
        assert in_parts[name].dtype == want.dtype
        np.testing.assert_allclose(in_parts[name], want, atol=1e-6)


def test_a_large_table_is_never_whole(tmp_path):
    w = Writer()
    table = w.quantized(32768, 256, block=32)
    logits = w.linear(w.gather(table, indices=w.input("rows", (2,), "int32"), axis=0), weight=table)
    function = function_of(w.save(tmp_path / "m.mlmodelc", logits))
    assert peak_bytes(function, {"rows": np.int32([5, 30000])}) < table.tensor.size * 4 / 3


def test_a_cache_is_held_once(tmp_path):
    function = function_of(stateful_decoder(tmp_path, context=16384, layers=3))
    cache = np.zeros((3, 16384, 32), np.float16)
    inputs = {"a": np.int32([[1]]), "b": np.zeros((1, 1, 9), np.float16), "keys": cache, "values": cache}
    assert peak_bytes(function, inputs) < 2.2 * cache.size * 4


@pytest.mark.parametrize("holder", ["a view", "the state", "the caller", "a watcher"])
def test_an_array_that_is_still_needed_is_not_overwritten(tmp_path, monkeypatch, holder):
    monkeypatch.setattr(buffers, "LEAST_BYTES", 0)
    w = Writer(dtype="fp32" if holder == "the caller" else "fp16")
    x = w.input("x", (4,), state=holder == "the state")
    old = w.read_state(input=x) if holder == "the state" else w.identity(x, name="old")
    views = [w.slice_by_size(old, begin=[0], size=[2], name="view")] if holder == "a view" else []
    new = w.slice_update(old, update=[9.0], begin=[1], end=[2], name="new")
    function = function_of(w.save(tmp_path / "m.mlmodelc", new, *views))
    ones, seen = np.ones(4, np.float32 if holder == "the caller" else np.float16), {}

    def watch(value, array):
        seen[value.name] = array

    outputs, states = reference.run(function, {"x": ones}, watch=watch if holder == "a watcher" else None)
    kept = {
        "a view": outputs.get("view"),
        "the state": states.get("x"),
        "the caller": ones,
        "a watcher": seen.get("old"),
    }
    assert outputs["new"].tolist() == [1, 9, 1, 1] and (kept[holder] == 1).all()
