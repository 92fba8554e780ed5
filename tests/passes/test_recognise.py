"""Attention over a KV cache becomes one op, however it is spelled. What only looks like it stays plain ops."""

import numpy as np
import pytest

from mil2onnx import passes, read
from mil2onnx.options import Options
from tests.llama import Llama

HEADS, GROUPS, TOKENS, LENGTH, WIDTH = 4, 2, 3, 8, 5


def recognised(source):
    stages = dict(passes.stages(read.load(source).functions["main"], Options()))
    return [op for op in stages["recognise"].body.ops if op.kind == "attention"]


def cache(w, name, start, groups=GROUPS):
    state, new = (
        w.input(name, (1, groups, LENGTH, WIDTH), state=True),
        w.input(f"new_{name}", (1, groups, TOKENS, WIDTH)),
    )
    begin, end = (w.concat(values=[[0, 0], bound, [0]], axis=0) for bound in (start, w.add(start, TOKENS)))
    updated = w.slice_update(
        w.read_state(input=state), update=new, begin=begin, end=end, end_mask=[True, True, False, True]
    )
    w.write_state(input=state, data=updated, results=0)
    return updated


def repeated(w, x, axis=2):
    counts = [HEADS // x.shape[1] if other == axis else 1 for other in range(5)]
    return w.reshape(w.tile(w.expand_dims(x, axes=[axis]), reps=counts), shape=[1, HEADS, LENGTH, WIDTH])


def spelled_out(w, spelling):
    start = w.input("start", (1,), "int32")
    keys, values = cache(w, "keys", start), cache(w, "values", start, 1 if spelling == "fewer values" else GROUPS)
    query, mask = w.input("query", (1, HEADS, TOKENS, WIDTH)), w.input("mask", (TOKENS, LENGTH))
    if spelling == "stacked heads":
        query = w.reshape(query, shape=[1, GROUPS, -1, WIDTH])
    else:
        keys, values = (repeated(w, x, 1 if spelling == "heads in turn" else 2) for x in (keys, values))
    if spelling == "no batch axis":
        query, keys, values = (w.reshape(x, shape=x.shape[1:]) for x in (query, keys, values))
    scores = w.reshape(w.matmul(query, keys, transpose_y=True), shape=[1, HEADS, TOKENS, LENGTH])
    scores = w.real_div(scores, -2.0 if spelling == "a negative scale" else 2.0)
    scores = w.add(mask, w.mul(0.7, scores) if spelling == "two scales" else scores)
    if spelling == "a scale after the mask":
        scores = w.mul(scores, 0.3)
    if spelling == "another last axis":
        scores = w.reshape(scores, shape=[1, HEADS, LENGTH, TOKENS])
    weights = w.softmax(scores, axis=2 if spelling == "softmax over the tokens" else -1)
    return w.matmul(w.reshape(weights, shape=[*query.shape[:-1], LENGTH]), values)


@pytest.mark.parametrize(
    "spelling", ["plain", "stacked heads", "no batch axis", "two scales", "a scale after the mask"]
)
def test_each_spelling_becomes_one_op(w, optimised, tmp_path, spelling):
    assert "tile" not in optimised(spelled_out(w, spelling), start=[2])
    (op,) = recognised(tmp_path / "model")
    scale = 0.5 * {"two scales": 0.7, "a scale after the mask": 0.3}.get(spelling, 1)
    assert (op.settings["group_size"], op.settings["scale"]) == (2, pytest.approx(scale))


@pytest.mark.parametrize(
    "spelling", ["heads in turn", "fewer values", "a negative scale", "another last axis", "softmax over the tokens"]
)
def test_a_near_miss_stays_plain_ops(w, optimised, tmp_path, spelling):
    optimised(spelled_out(w, spelling), start=[2])
    assert not recognised(tmp_path / "model")


def test_one_query_that_is_broadcast_to_every_head_is_no_gqa(w, optimised, tmp_path):
    start = w.input("start", (1,), "int32")
    keys, values = (repeated(w, cache(w, name, start, groups=1)) for name in ("keys", "values"))
    query = w.input("query", (1, 1, None, WIDTH))
    optimised(w.scaled_dot_product_attention(query=query, key=keys, value=values), query=w.normal(1, 1, 4, WIDTH))
    (op,) = recognised(tmp_path / "model")
    assert "past_keys" not in op.inputs


@pytest.mark.parametrize("spells_out_softmax", [False, True])
@pytest.mark.parametrize("window", ["growing", "fixed"])
@pytest.mark.parametrize("caches", ["stacked", "per layer", "joint"])
def test_a_decoders_layer_has_its_cache_its_groups_and_its_rope(tmp_path, caches, window, spells_out_softmax):
    llama = Llama(caches=caches, window=window, spells_out_softmax=spells_out_softmax)
    layers = recognised(llama.save(tmp_path))
    assert len(layers) == llama.layers
    assert all({"past_keys", "past_values", "cos", "mask"} <= set(op.inputs) for op in layers)
    assert {(op.settings["group_size"], op.settings["scale"]) for op in layers} == {(2, 1 / np.sqrt(16))}
