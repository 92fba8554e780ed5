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


def test_attention_of_a_flexible_width_keeps_its_own_scale(w, optimised):
    q, k, v = (w.input(name, (1, 2, 5, None)) for name in "qkv")
    assert optimised(w.scaled_dot_product_attention(query=q, key=k, value=v)) == {"scaled_dot_product_attention": 1}


def test_keys_that_are_also_repeated_along_a_flexible_axis_are_not_groups(w, optimised):
    tiled = w.tile(w.input("k", (1, 2, 1, None, 8)), reps=[1, 1, 3, 2, 1])
    keys = w.reshape(tiled, shape=[1, 6, -1, 8])
    assert optimised(w.matmul(w.input("q", (1, 6, 4, 8)), keys, transpose_y=True))["tile"] == 1


@pytest.mark.parametrize("batch", [1, 2])
def test_a_flexible_batch_axis_is_not_dropped(w, optimised, batch):
    q, k = w.transpose(w.input("q", (None, 5, 3, 4)), perm=[0, 2, 1, 3]), w.input("k", (1, 3, 4, 5))
    assert "squeeze" not in optimised(w.matmul(q, k), q=w.normal(batch, 5, 3, 4))


def test_a_factor_for_each_column_stays_after_its_reshape(w, optimised):
    product = w.reshape(w.matmul(w.input("x", (4, 3)), w.input("y", (3, 6))), shape=[6, 4])
    assert optimised(w.mul(product, w.normal(4))) == {"matmul": 1, "reshape": 1, "mul": 1}


def test_angles_that_are_joined_from_flexible_parts_are_not_taken_to_repeat(w, optimised):
    x = w.input("x", (2, 3, 4))
    parts = [w.input("first", (3, None)), w.input("middle", (3, 2)), w.input("last", (3, None))]
    angles = w.concat(values=parts, axis=-1, result=(3, 4))
    first, second = w.split(x, num_splits=2, axis=-1, results=2)
    turned = w.concat(values=[w.mul(second, -1.0), first], axis=-1)
    y = w.add(w.mul(x, w.cos(angles)), w.mul(turned, w.sin(angles)))
    assert "rotary" not in optimised(y, first=w.normal(3, 1), last=w.normal(3, 1))


def test_a_mask_may_have_more_rows_than_a_flexible_query(w, optimised):
    q, k, v = w.input("q", (1, None, 4)), w.input("k", (1, 5, 4)), w.input("v", (1, 5, 4))
    mixed = w.scaled_dot_product_attention(query=q, key=k, value=v, attn_mask=w.input("mask", (None, 5)))
    shapes = [w.shape(value, like="int32") for value in (q, mixed)]
    assert optimised(mixed, *shapes, q=w.normal(1, 1, 4))["shape"] == 2
