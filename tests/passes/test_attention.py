import numpy as np
import pytest


def heads(w, count=4, order=None, odd_one=None, chunks=1):
    """A branch for each head, and for each chunk of its queries. Returns the result and one head's weights."""
    q, k, v = (w.input(name, (1, 8 * count, 1, 6)) for name in "qkv")
    k, mask, results = w.transpose(k, perm=[0, 3, 2, 1]), w.input("mask", (1, 6, 1, 1)), []

    def cut(x, axis, index, size):
        begin, sizes = [0] * 4, [-1] * 4
        begin[axis], sizes[axis] = index * size, size
        return w.slice_by_size(x, begin=begin, size=sizes)

    for head in order or range(count):
        parts = []
        for chunk in range(chunks):
            query = cut(cut(q, 1, head, 8), 3, chunk, 6 // chunks)
            scores = w.einsum(values=[cut(k, 3, head, 8), query], equation="bkhc,bchq->bkhq")
            weights = w.softmax(w.add(w.mul(scores, 0.3 + head), mask), axis=3 if head == odd_one else 1)
            parts.append(w.einsum(values=[cut(v, 1, head, 8), weights], equation="bchk,bkhq->bchq"))
        results.append(w.concat(values=parts, axis=3))
    return w.concat(values=results, axis=1), weights


@pytest.mark.parametrize("chunks", [1, 3])
def test_heads_are_batched(w, optimised, chunks):
    counts = optimised(heads(w, chunks=chunks)[0])
    assert (counts["softmax"], counts["matmul"], counts["concat"]) == (1, 2, 0)


@pytest.mark.parametrize("difference", [{"order": [1, 0, 2, 3]}, {"order": [0, 1, 2]}, {"odd_one": 2}])
def test_branches_that_differ_stay_apart(w, optimised, difference):
    assert optimised(heads(w, **difference)[0])["softmax"] >= 3


def test_branches_stay_apart_when_one_is_needed_elsewhere(w, optimised):
    assert optimised(*heads(w))["softmax"] == 4


def repeated(w, name, frames, axis):
    x = w.expand_dims(w.input(name, (1, 2, frames, 8)), axes=[axis])
    tiled = w.tile(x, reps=[3 if at == axis else 1 for at in range(5)])
    return w.reshape(tiled, shape=[1, 6, -1, 8], result=(1, 6, frames, 8))


@pytest.mark.parametrize(("queries", "frames"), [(4, 5), (1, None), (None, None)])
def test_shared_keys_are_not_repeated(w, optimised, queries, frames):
    operands = {"key": repeated(w, "k", frames, 2), "value": repeated(w, "v", frames, 2)}
    counts = optimised(w.scaled_dot_product_attention(query=w.input("q", (1, 6, queries, 8)), **operands))
    assert counts["tile"] == 0


@pytest.mark.parametrize("queries", [4, None])
@pytest.mark.parametrize(("batch", "repeats", "tiles"), [(1, [1, 1, 3], 0), (1, [1, 3, 1], 1), (2, [1, 1, 3], 1)])
def test_shared_values_with_no_batch_axis(w, optimised, queries, batch, repeats, tiles):
    tiled = w.tile(w.input("v", (batch, 2, 1, 5, 8)), reps=[*repeats, 1, 1])
    values = w.reshape(tiled, shape=[6 * batch, 5, 8])
    assert optimised(w.matmul(w.input("p", (6 * batch, queries, 5)), values))["tile"] == tiles


def test_keys_repeated_in_turn_are_not_groups(w, optimised):
    assert optimised(w.matmul(w.input("q", (1, 6, 4, 8)), repeated(w, "k", 5, 1), transpose_y=True))["tile"] == 1


@pytest.mark.parametrize("mask", [None, np.tril(np.ones((5, 5), bool)), np.linspace(-2, 2, 5)[None]])
@pytest.mark.parametrize("batch", [1, 2])
def test_attention_over_frames_first(w, optimised, mask, batch):
    q, k, v = (w.transpose(w.input(name, (batch, 5, 3, 4)), perm=[0, 2, 1, 3]) for name in "qkv")
    counts = optimised(w.scaled_dot_product_attention(query=q, key=k, value=v, attn_mask=mask))
    assert (counts["matmul"], counts["softmax"]) == (2, 1)
