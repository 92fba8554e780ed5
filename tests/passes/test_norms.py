import numpy as np
import pytest


def normalized(w, x, axes, centre=True, variance_axes=None, divide=False):
    x = w.sub(x, w.reduce_mean(x, axes=axes, keep_dims=True)) if centre else x
    variance = w.add(w.reduce_mean(w.pow(x, 2.0), axes=variance_axes or axes, keep_dims=True), 0.1)
    return w.real_div(x, w.sqrt(variance)) if divide else w.mul(w.rsqrt(variance, epsilon=0.05), x)


@pytest.mark.parametrize("axes", [[1], [-1], [1, 2]])
@pytest.mark.parametrize("divide", [False, True])
def test_layer_norm_is_fused(w, optimised, axes, divide):
    counts = optimised(normalized(w, w.input("x", (None, 6, 5)), axes, divide=divide))
    assert (counts["layer_norm"], counts["reduce_mean"]) == (1, 0)


@pytest.mark.parametrize("axis", [1, 2])
def test_rms_norm_takes_its_gain(w, optimised, axis):
    gain = w.normal(6).reshape(6, *(1,) * (2 - axis))
    counts = optimised(w.mul(normalized(w, w.input("x", (2, 6, 6)), [axis], centre=False), gain))
    assert (counts["rms_norm"], counts["mul"]) == (1, 0)


@pytest.mark.parametrize(("divisor", "norms"), [(5.0, 1), (4.0, 0)])
def test_a_variance_may_be_a_sum_over_its_count(w, optimised, divisor, norms):
    x = w.input("x", (None, 6, 5))
    centred = w.sub(x, w.reduce_mean(x, axes=[2], keep_dims=True))
    variance = w.real_div(w.reduce_sum(w.pow(centred, 2.0), axes=[2], keep_dims=True), divisor)
    assert optimised(w.real_div(centred, w.sqrt(w.add(variance, 0.1))))["layer_norm"] == norms


def test_mean_along_another_axis_is_not_a_layer_norm(w, optimised):
    counts = optimised(normalized(w, w.input("x", (2, 6, 6)), [1], variance_axes=[2]))
    assert (counts["layer_norm"], counts["rms_norm"], counts["sub"]) == (0, 1, 1)


def test_another_tensors_variance_is_not_a_norm(w, optimised):
    x, y = w.input("x", (2, 6)), w.input("y", (2, 6))
    assert optimised(w.mul(x, w.rsqrt(w.reduce_mean(w.mul(y, y), axes=[1], keep_dims=True))))["rms_norm"] == 0


def test_batch_norm_folds_into_layer_norm(w, optimised):
    x = w.layer_norm(w.input("x", (1, 6, 1, 1)), axes=[1], gamma=w.normal(6), beta=w.normal(6))
    y = w.batch_norm(x, mean=w.normal(6), variance=np.full(6, 2.0), gamma=w.normal(6), beta=w.normal(6))
    assert set(optimised(y)) <= {"layer_norm", "transpose"}


def test_gain_along_another_axis_stays(w, optimised):
    assert optimised(w.mul(w.layer_norm(w.input("x", (6, 6)), axes=[1]), w.normal(6, 1)))["mul"] == 1


def test_norm_that_is_also_an_output_keeps_its_gain_apart(w, optimised):
    x = w.layer_norm(w.input("x", (2, 6)), axes=[1])
    assert optimised(x, w.mul(x, w.normal(6))) == {"layer_norm": 1, "mul": 1}


@pytest.mark.parametrize(("factor", "begin", "fused"), [(-1.0, 0, 1), (-2.0, 0, 0), (-1.0, 6, 0)])
def test_mirrored_layer_norm(w, optimised, factor, begin, fused):
    x = w.input("x", (2, 6))
    both = w.layer_norm(w.concat(values=[x, w.mul(x, factor)], axis=-1), axes=[-1])
    assert optimised(w.slice_by_index(both, begin=[0, begin], end=[2, begin + 6]))["rms_norm"] == fused


def test_a_batch_norm_with_nothing_to_fold_into_stays(w, optimised):
    x = w.relu(w.input("x", (1, 6, 2, 2)))
    assert optimised(w.batch_norm(x, mean=w.normal(6), variance=np.full(6, 2.0)))["batch_norm"] == 1


def test_a_sum_over_a_flexible_axis_is_no_mean(w, optimised):
    assert optimised(w.real_div(w.reduce_sum(w.input("x", (2, None)), axes=[1]), 4.0))["reduce_sum"] == 1


@pytest.mark.parametrize(
    ("shift", "summed", "fused"), [("reduce_max", 1, 1), ("reduce_max", 0, 0), ("reduce_min", 1, 0)]
)
def test_a_spelled_out_softmax(w, optimised, shift, summed, fused):
    x = w.input("x", (4, 4))
    powers = w.exp(w.sub(x, w.op(shift, x=x, axes=[1], keep_dims=True)))
    assert optimised(w.real_div(powers, w.reduce_sum(powers, axes=[summed], keep_dims=True)))["softmax"] == fused
