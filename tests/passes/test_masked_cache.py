import pytest

HEADS, WIDTH, POSITIONS = 2, 16, 12
CACHE = (1, HEADS * WIDTH, 1, POSITIONS)


def blended(w, name, mask):
    old = w.mul(w.input(f"{name}_cache", CACHE), w.sub(1.0, mask))
    return w.add(w.mul(w.input(name, (*CACHE[:-1], 1)), mask), old)


def step(w, queries=1, mask=(1, 1, 1, POSITIONS)):
    """The mask is drawn like any input, so the rewrite must hold for more than zeros and ones."""
    mask = w.input("mask", mask)
    keys, values = (w.reshape(blended(w, name, mask), shape=[1, HEADS, WIDTH, POSITIONS]) for name in "kv")
    scores = w.matmul(w.input("q", (1, HEADS, WIDTH, queries)), keys, transpose_x=True)
    return w.matmul(values, w.softmax(scores), transpose_y=True), keys


@pytest.mark.parametrize("mask", [(1, 1, 1, POSITIONS), (POSITIONS,)])
def test_the_cache_is_not_blended_for_one_query(w, optimised, mask):
    assert optimised(step(w, mask=mask)[0])["matmul"] == 4


def test_many_queries_share_the_blend(w, optimised):
    assert optimised(step(w, queries=4)[0])["matmul"] == 2


def test_a_mask_that_varies_with_the_channel_stays(w, optimised):
    assert optimised(step(w, mask=CACHE)[0])["matmul"] == 2


def test_a_blend_that_is_returned_stays(w, optimised):
    assert optimised(*step(w))["matmul"] == 3


def test_a_reshape_that_mixes_the_positions_stays(w, optimised):
    mixed = w.reshape(blended(w, "k", w.input("mask", (POSITIONS,))), shape=[WIDTH, HEADS * POSITIONS])
    assert optimised(w.matmul(w.input("q", (1, WIDTH)), mixed))["matmul"] == 1
