"""The random ops draw from the right distributions, with their defaults too."""

from math import log, sqrt

import numpy as np
import pytest

import mil2onnx

from .case import const, op, rand, shaped

COUNT = 40_000


@pytest.mark.parametrize("provider", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("kind", "arguments", "mean", "deviation"),
    [
        ("random_bernoulli", {}, 0.5, 0.5),
        ("random_bernoulli", {"prob": 0.1}, 0.1, 0.3),
        ("random_normal", {}, 0, 1),
        ("random_normal", {"mean": 3.0, "stddev": 2.0}, 3, 2),
        ("random_uniform", {}, 0.5, sqrt(1 / 12)),
        ("random_uniform", {"low": -4.0, "high": 2.0}, -1, sqrt(3)),
        ("random_categorical", {"x": const([0, log(9)])}, 0.9, 0.3),
        ("random_categorical", {"x": const([0.8, 0.2]), "mode": "probs"}, 0.2, 0.4),
    ],
)
def test_moments(tmp_path, provider, kind, arguments, mean, deviation):
    size = {"size": COUNT} if "x" in arguments else {"shape": [COUNT]}
    (case,) = op(kind, shaped(COUNT), **arguments, **size, seed=1)
    draws = mil2onnx.load(case.write(tmp_path), provider=provider).predict({})["out0"]
    np.testing.assert_allclose([draws.mean(), draws.std()], [mean, deviation], atol=0.03 * deviation)


def test_single_draws_from_many_rows(tmp_path):
    (case,) = op("random_categorical", shaped(COUNT, 1), x=rand(COUNT, 4), size=1, seed=1, flexible=False)
    logits = np.tile(np.float32([0, -np.inf, log(3), log(6)]) + 100, (COUNT, 1))
    draws = mil2onnx.load(case.write(tmp_path)).predict({"x": logits})["out0"]
    shares = np.bincount(draws.astype(int).ravel()) / COUNT
    np.testing.assert_allclose(shares, [0.1, 0, 0.3, 0.6], rtol=0.05)
