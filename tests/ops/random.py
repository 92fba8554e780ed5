"""Draws whose result is certain. `test_random` looks at the distributions."""

from math import inf

from .case import given, op, shaped, sized, want


def cases():
    shape = sized([2, 3])
    for kind in ("random_bernoulli", "random_normal", "random_uniform"):
        yield op(f"{kind}-default", shaped(2, 3, dtype="fp32"), shape=shape, opset=15)
    yield op("random_bernoulli-always", want([[1] * 3] * 2, "fp32"), shape=shape, prob=1.0, seed=1)
    yield op("random_bernoulli-never", want([0, 0], "fp16"), shape=[2], prob=0.0)
    yield op("random_normal-no_spread", want([[4] * 3] * 2, "fp32"), shape=shape, mean=4.0, stddev=0.0, seed=0)
    yield op("random_uniform-no_spread", want([[4] * 3] * 2, "fp32"), shape=shape, low=4.0, high=4.0, seed=2)
    yield op("random_categorical-default", want([[1], [0]]), x=given([[-inf, 0], [5, -inf]]))
    yield op("random_categorical-probs", want([[[2, 2]]]), x=given([[[0, 0, 1]]]), mode="probs", size=2, seed=3)
