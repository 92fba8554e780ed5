"""The end of a KV cache is skipped only where that changes nothing."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx import passes, read, reference
from mil2onnx.options import Options
from samples.writer import Writer
from tests.llama import Llama

LENGTH, QUERIES, WIDTH, START = 256, 16, 4, 5
END = START + QUERIES


def attention(w, between=lambda scores: scores, axis=-1):
    """The result and the weights, for queries whose keys and values go into two states at `start`."""
    start = w.input("start", (1,), "int32")
    begin, end = (w.concat(values=[bound, [0]], axis=0) for bound in (start, w.add(start, QUERIES)))

    def updated(name):
        state, rows = w.input(name, (LENGTH, WIDTH), state=True), w.input(f"new_{name}", (QUERIES, WIDTH))
        cache = w.slice_update(w.read_state(input=state), update=rows, begin=begin, end=end, end_mask=[False, True])
        w.write_state(input=state, data=cache, results=0)
        return cache

    scores = between(w.mul(w.matmul(w.input("query", (QUERIES, WIDTH)), updated("keys"), transpose_y=True), 0.5))
    weights = w.softmax(w.add(scores, w.input("mask", (QUERIES, LENGTH))), axis=axis)
    return w.matmul(weights, updated("values"), name="mixed"), weights


def attended(function, inputs):
    """How many positions each softmax of the optimised function takes."""
    counts = []

    def watch(value, array):
        if value.op.kind == "softmax":
            counts.append(array.shape[-1])

    reference.run(passes.optimize(function, Options()), inputs, watch=watch)
    return counts


def causal_inputs(hidden):
    random = np.random.default_rng(0)
    inputs = {name: random.standard_normal((QUERIES, WIDTH)) for name in ("query", "new_keys", "new_values")}
    inputs |= {name: random.standard_normal((LENGTH, WIDTH)) for name in ("keys", "values")}
    inputs["mask"] = np.where(np.arange(LENGTH) <= np.arange(START, END)[:, None], 0, hidden)
    return {name: values.astype(np.float32) for name, values in inputs.items()} | {"start": np.int32([START])}


def by_numpy(inputs):
    keys, values = inputs["keys"].copy(), inputs["values"].copy()
    keys[START:END], values[START:END] = inputs["new_keys"], inputs["new_values"]
    with np.errstate(all="ignore"):
        scores = inputs["query"] @ keys.T / 2 + inputs["mask"]
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True) @ values


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    w = Writer(dtype="fp32")
    source = w.save(tmp_path_factory.mktemp("attention"), attention(w)[0])
    return read.load(source).functions["main"], mil2onnx.load(source)


# What the mask hides with, the elements that are then set, and the positions that attention must take.
CASES = {
    "minus infinity": (-np.inf, [], END),
    "the lowest fp32": (np.finfo(np.float32).min, [], END),
    "the lowest fp16": (-65504, [], END),
    "ten thousand": (-1e4, [], END),
    "a large score under an infinite mask": (-np.inf, [("query", 0, 110), ("keys", -1, 110)], END),
    "a late position is visible": (-1e4, [("mask", (3, 99), 0)], 100),
    "new rows are hidden": (-1e4, [("mask", np.s_[:, 1:], -1e4)], END),
    "a bias": (-3, [], LENGTH),
    "most positions are visible": (-np.inf, [("mask", (3, 200), 0)], LENGTH),
    "a row is all masked": (-1e4, [("mask", 3, -1e4), ("query", 3, 0)], LENGTH),
    "a row is all minus infinity": (-np.inf, [("mask", 3, -np.inf)], LENGTH),
    "a hidden score is large": (-1e4, [("query", 0, 110), ("keys", -1, 110)], LENGTH),
    "the visible scores are low": (
        -1e4,
        [("query", 0, 110), ("keys", np.s_[:START], -110), ("new_keys", 0, -110)],
        LENGTH,
    ),
    "a hidden score overflows": (-np.inf, [("query", 0, 1e20), ("keys", -1, 1e20)], LENGTH),
    "a hidden key is NaN": (-np.inf, [("keys", (-1, 0), np.nan)], LENGTH),
    "a hidden value is infinite": (-np.inf, [("values", (-1, 0), np.inf)], LENGTH),
    "the mask has a NaN": (-np.inf, [("mask", (3, -1), np.nan)], LENGTH),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_sources_for_any_input(engines, name):
    (function, model), (hidden, changes, count) = engines, CASES[name]
    inputs = causal_inputs(hidden)
    for changed, place, number in changes:
        inputs[changed][place] = number
    want = by_numpy(inputs)
    assert attended(function, inputs) == [count]
    state = model.make_state()
    for cache in ("keys", "values"):
        state.write_state(cache, inputs.pop(cache))
    np.testing.assert_allclose(model.predict(inputs, state)["mixed"], want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("miss", ["capped scores", "another axis", "weights are returned"])
def test_other_attention_reads_its_whole_cache(w, optimised, miss):
    changes = {
        "capped scores": {"between": w.tanh},
        "another axis": {"axis": 0},
    }
    mixed, weights = attention(w, **changes.get(miss, {}))
    counts = optimised(mixed, *([weights] if miss == "weights are returned" else []), start=[START])
    assert (counts["softmax"], counts["reduce_l2_norm"]) == (1, 0)


def test_the_addend_of_any_softmax_is_no_mask(w, optimised):
    scores = w.matmul(w.input("query", (QUERIES, WIDTH)), w.input("points", (LENGTH, WIDTH)), transpose_y=True)
    weights = w.softmax(w.add(scores, w.input("bias", (1, LENGTH))), axis=-1)
    points = np.linspace(0, 100, LENGTH).repeat(WIDTH).reshape(LENGTH, WIDTH)
    given = {"query": np.full((QUERIES, WIDTH), 100), "points": points, "bias": -np.square(points).sum(1)[None] / 2}
    assert "slice_by_index" not in optimised(w.matmul(weights, w.input("values", (LENGTH, WIDTH))), **given)


@pytest.mark.parametrize("hidden", [-np.inf, -1e4])
@pytest.mark.parametrize("caches", ["stacked", "per layer", "joint"])
def test_a_prefill_attends_to_what_is_filled(tmp_path, caches, hidden):
    llama = Llama(window="fixed", caches=caches)
    function = read.load(llama.save(tmp_path)).functions["main"]
    inputs = {value.name: np.zeros(value.shape, np.float16) for value in function.body.inputs if value.tensor.is_static}
    inputs |= llama.inputs([5, 1, 95], 4)
    inputs["mask"] = np.maximum(inputs["mask"], np.float16(hidden))
    assert attended(function, inputs) == [7] * llama.layers
