"""The passes' own patterns, with sizes that are unknown and turn out to be 0, 1 or more."""

import itertools

import numpy as np
import pytest

from mil2onnx.mil.ir import Value
from mil2onnx.mil.types import TensorType

from .test_recurrent import SIZE, gru_cell, loop, lstm_cell

COUNTS = (0, 1, 3)
CELLS = {"lstm": (lstm_cell, "hc"), "gru": (gru_cell, "h")}


def drawn(w, *shape):
    return w.random.standard_normal(shape)


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize(
    ("trips", "batch", "state_batch"), [(-2, 2, 2), (0, 2, 2), (0, 2, 1), (1, 0, 0), (3, 2, 1), (3, 1, 2)]
)
def test_a_loop_with_any_number_of_trips(w, optimised, kind, trips, batch, state_batch):
    make_step, names = CELLS[kind]
    x, step = w.input("x", (4, None, SIZE)), make_step(w)

    def body(i, latest, *states):
        states = step(w.squeeze(w.gather(x, indices=i, axis=0), axes=[0]), *states)
        return [states[0], *states]

    variables = [w.input(name, (None, SIZE)) for name in ("latest", *names)]
    given = {name: drawn(w, state_batch, SIZE) for name in ("latest", *names)}
    results = loop(w, variables, w.input("n", (1,), "int32"), body)
    assert optimised(*results, n=[trips], x=drawn(w, 4, batch, SIZE), **given)[kind] == 1


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize(("batch", "state_batch"), [(0, 0), (2, 1), (1, 2)])
def test_stacked_unrolled_layers_with_any_batch(w, optimised, kind, batch, state_batch):
    make_step, names = CELLS[kind]
    x, given = w.input("x", (3, None, SIZE)), {"x": drawn(w, 3, batch, SIZE)}
    inputs = [w.gather(x, indices=time, axis=0) for time in range(3)]
    for layer in range(2):
        step, states = make_step(w), [w.input(f"{name}{layer}", (None, SIZE)) for name in names]
        given |= {state.name: drawn(w, state_batch, SIZE) for state in states}
        for time in range(3):
            states = step(inputs[time], *states)
            inputs[time] = states[0]
    assert optimised(*inputs, **given)[kind] == 2


def test_steps_whose_batches_may_differ_stay_apart(w, optimised):
    step, states, outputs = gru_cell(w), [w.input("h", (None, SIZE))], []
    for time in range(2):
        states = step(w.input(f"x{time}", (None, SIZE)), *states)
        outputs += states
    assert optimised(*outputs, h=drawn(w, 1, SIZE), x0=drawn(w, 1, SIZE))["gru"] == 0


def test_two_layers_that_feed_each_other_are_not_both_fused(w, optimised):
    steps, states = [gru_cell(w), gru_cell(w)], [w.input(name, (2, SIZE)) for name in "ab"]
    firsts = [step(w.input(f"x{i}", (2, SIZE)), states[i])[0] for i, step in enumerate(steps)]
    seconds = [step(w.relu(firsts[1 - i]), firsts[i])[0] for i, step in enumerate(steps)]
    assert optimised(*seconds)["gru"] == 1


_RECURRENT_OPS = {
    "rnn": ("rnn", 1, {}),
    "gru": ("gru", 3, {}),
    "lstm": ("lstm", 4, {"direction": "reverse"}),
    "both ways": ("lstm", 4, {"direction": "bidirectional"}),
    "clipped": ("lstm", 4, {"clip": 0.5}),
}


@pytest.mark.parametrize("name", _RECURRENT_OPS)
@pytest.mark.parametrize(("steps", "batch", "is_known"), [(0, 2, False), (2, 0, False), (2, 2, False), (0, 2, True)])
def test_a_recurrent_op_on_nothing_keeps_its_state(w, optimised, name, steps, batch, is_known):
    kind, gates, settings = _RECURRENT_OPS[name]
    suffixes = ("", "_back") if name == "both ways" else ("",)
    weights = {f"weight_{part}{suffix}": w.normal(gates * SIZE, SIZE) for part in ("ih", "hh") for suffix in suffixes}
    width, names = SIZE * len(suffixes), ("initial_h", "initial_c")[: 2 if kind == "lstm" else 1]
    states = {state: w.input(state, (batch if is_known else None, width)) for state in names}
    x = w.input("x", (steps, batch, SIZE) if is_known else (None, None, SIZE))
    results = w.op(kind, x=x, **states, **weights, **settings, output_sequence=True, results=1 + len(names))
    given = {state: drawn(w, batch, width) for state in names}
    assert optimised(*results, x=drawn(w, steps, batch, SIZE), **given)[kind] == 1


@pytest.mark.parametrize(("queries", "keys"), list(itertools.product(COUNTS, COUNTS)))
def test_shared_key_heads(w, optimised, queries, keys):
    def repeated(name):
        tiled = w.tile(w.expand_dims(w.input(name, (1, 2, None, 8)), axes=[2]), reps=[1, 1, 2, 1, 1])
        return w.reshape(tiled, shape=[1, 4, -1, 8])

    scores = w.matmul(w.input("q", (1, 4, None, 8)), repeated("k"), transpose_y=True)
    given = {"q": drawn(w, 1, 4, queries, 8), "k": drawn(w, 1, 2, keys, 8), "v": drawn(w, 1, 2, keys, 8)}
    assert optimised(scores, w.matmul(scores, repeated("v")), **given)["tile"] == 0


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("open_axis", ["queries", "frames"])
def test_reassociated_attention(w, optimised, count, open_axis):
    queries, frames = (None, 1024) if open_axis == "queries" else (1, None)
    encoded = w.input("encoded", (1, frames, 64))

    def heads():
        projected = w.linear(encoded, weight=w.normal(64, 64), bias=w.normal(64))
        return w.transpose(w.reshape(projected, shape=[1, -1, 4, 16]), perm=[0, 2, 1, 3])

    result = w.matmul(w.matmul(w.input("q", (1, 4, queries, 16)), heads(), transpose_y=True), heads())
    sizes = {"q": (1, 4, queries or count, 16), "encoded": (1, frames or count, 64)}
    assert optimised(result, **{name: drawn(w, *shape) for name, shape in sizes.items()})["matmul"] > 2


@pytest.mark.parametrize(("batch", "frames"), list(itertools.product(COUNTS, COUNTS)))
def test_layout_norms_and_merged_layers(w, optimised, batch, frames):
    x = w.transpose(w.input("x", (None, 8, None)), perm=[0, 2, 1])
    centred = w.sub(x, w.reduce_mean(x, axes=[-1], keep_dims=True))
    normed = w.mul(centred, w.rsqrt(w.reduce_mean(w.square(centred), axes=[-1], keep_dims=True), epsilon=1e-5))
    merged = w.add(w.linear(normed, weight=w.normal(8, 8)), w.linear(normed, weight=w.normal(8, 8)))
    result = w.softmax(w.transpose(w.mul(merged, 0.5), perm=[0, 2, 1]), axis=1)
    counts = optimised(result, x=drawn(w, batch, 8, frames))
    assert (counts["layer_norm"], counts["linear"]) == (1, 1)


@pytest.mark.parametrize(("begin", "count"), [(0, 0), (0, 2), (3, 0), (3, 2), (6, 2), (-3, 2), (-3, 0)])
def test_a_stacked_cache_at_any_place(w, optimised, begin, count):
    state, x = w.input("cache", (2, 8, 4), state=True), w.input("x", (1, None, 4))
    start = w.input("start", (1,), "int32")
    stop, outputs = w.add(start, w.slice_by_size(w.shape(x, like="int32"), begin=[1], size=[1])), []
    for layer in range(2):
        first, last = w.concat(values=[[layer], start, [0]], axis=0), w.concat(values=[[layer + 1], stop, [4]], axis=0)
        updated = w.slice_update(w.read_state(input=state), update=w.mul(x, layer + 2.0), begin=first, end=last)
        w.write_state(input=state, data=updated, results=0, result=())
        outputs.append(w.slice_by_index(updated, begin=[layer, 0, 0], end=last, result=(1, None, 4)))
    assert optimised(*outputs, start=[begin], x=drawn(w, 1, count, 4))["write_state"] == 1


@pytest.mark.parametrize("size", [4, 9])
@pytest.mark.parametrize("narrowing", ["identity", "repeat", "reshape"])
def test_a_shape_declared_in_a_branch_stays_there(w, optimised, size, narrowing):
    x = w.input("x", (None,))
    outer = w.relu(x)
    is_four = w.equal(w.gather(w.shape(outer, like="int32"), indices=0), 4)
    w.lines.append(f"tensor<fp32, []> y = cond(pred = {is_four.name}) {{")
    narrowed = {
        "identity": lambda: w.identity(outer, result=(4,)),
        "repeat": lambda: w.relu(x, result=(4,)),
        "reshape": lambda: w.reshape(outer, shape=[4]),
    }[narrowing]()
    w.lines.append(f"}} -> ({w.reduce_sum(narrowed).name}) {{")
    w.lines.append(f"}} -> ({w.reduce_max(outer).name});")
    length = w.shape(w.tanh(outer), like="int32")
    assert optimised(Value("y", TensorType("fp32", ())), length, x=np.arange(size))["cond"] == 1


def test_many_parallel_layers_are_merged_in_groups(w, optimised):
    x = w.input("x", (2, 4))
    total = w.linear(x, weight=w.normal(4, 4))
    for _ in range(40):
        total = w.add(total, w.linear(x, weight=w.normal(4, 4)))
    assert 1 < optimised(total)["linear"] < 41
