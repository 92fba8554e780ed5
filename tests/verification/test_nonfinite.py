"""A NaN, an overflow or a list whose length hangs on a tie excuses only the elements that it reaches."""

import numpy as np
import onnx
import onnxruntime
import pytest

from mil2onnx.verification import limits
from mil2onnx.verification.judge.unexplained import moves_as_with_noise, unexplained_share

from ..support import literal, write_program
from .models import converted, ints, judged, lowered_as

TABLE = "tensor<fp32, [4, 8]>"
HOLED = np.random.default_rng(0).standard_normal((4, 8)).astype(np.float32)
HOLED[0, 3] = np.nan


def test_a_nan_excuses_no_wrong_scale_beside_it(tmp_path):
    source = write_program(tmp_path, f"{TABLE} x", f"{TABLE} a = tanh(x = x);\n{TABLE} y = exp(x = a);", "y")
    assert judged(source, inputs={"x": HOLED}).verified
    with lowered_as("tanh", lambda g, x: g.Mul(g.Tanh(x), g.like(x, 1.0005))):
        assert judged(source, inputs={"x": HOLED}).fault.name == "a"


@pytest.mark.parametrize(("row", "is_verified"), [(0, True), (2, False)])
def test_a_nan_leaves_open_the_argmax_of_its_own_row_alone(tmp_path, row, is_verified):
    body = "tensor<int32, [4]> y = reduce_argmax(x = x, axis = int32(1));"
    source = write_program(tmp_path, f"{TABLE} x", f"{TABLE} a = tanh(x = x);\n{body.replace('= x,', '= a,')}", "y")

    def wrong_in_one_row(g, x, **_):
        places = g.ArgMax(g.Where(g.IsNaN(x), g.like(x, 9), x), axis=1, keepdims=0)
        return g.Where(g.const(np.arange(4) == row), g.Sub(7, places), places)

    with lowered_as("reduce_argmax", wrong_in_one_row):
        assert judged(source, inputs={"x": HOLED}).verified is is_verified


def test_a_nan_in_one_output_sets_no_trial_aside_for_another(tmp_path):
    """The first op is within its limit, and the second magnifies that. Only the large inputs make a NaN."""
    body = f"""
        {TABLE} shifted = add(x = x, y = fp32(6));
        {TABLE} root = sqrt(x = shifted);
        tensor<bool, [4, 8]> is_real = greater(x = root, y = fp32(-1));
        {TABLE} size = abs(x = x);
        {TABLE} y = sin(x = size);"""
    source = write_program(tmp_path, f"{TABLE} x", body, "is_real, y")
    with lowered_as("abs", lambda g, x: g.Mul(g.Abs(x), g.like(x, 1 + 4e-5))):
        verdict = judged(source, inputs={"x": np.linspace(-900, 900, 32).reshape(4, 8)})
    assert not verdict.verified and "NaN" not in verdict.summary


def _overflowing(folder):
    """The sum of each row is 2 ** 127, but its first two terms overflow."""
    body = f"""
        tensor<fp32, [2, 3]> huge = mul(x = x, y = fp32({2.0**127}));
        tensor<fp32, [2]> sums = reduce_sum(x = huge, axes = {ints(1)});
        tensor<fp32, [2]> y = mul(x = sums, y = fp32({2.0**-126}));"""
    return write_program(folder, "tensor<fp32, [2, 3]> x", body, "y")


def _in_order(g, x, **_):
    return g.Gather(g.CumSum(x, g.const(1, "int64")), g.const(-1, "int64"), axis=1)


def test_the_sources_own_overflow_is_not_blamed_on_the_conversion(tmp_path):
    source = _overflowing(tmp_path)
    with lowered_as("reduce_sum", _in_order):
        verdict = judged(source, converted(source, optimize=False), inputs={"x": [[1, 1, -1], [0.1, 0.2, 0.3]]})
    assert (verdict.cause, verdict.fault) == ("rounding", None)
    assert "the source overflows fp32 in reduce_sum 'sums'" in verdict.summary


@pytest.mark.parametrize("factor", [1.01, np.inf])
def test_an_overflow_excuses_no_other_sum(tmp_path, factor):
    source = _overflowing(tmp_path)
    with lowered_as("reduce_sum", lambda g, x, **_: g.Mul(_in_order(g, x), g.like(x, [1, factor]))):
        verdict = judged(source, converted(source, optimize=False), inputs={"x": [[1, 1, -1], [0.1, 0.2, 0.3]]})
    assert (verdict.cause, verdict.fault.name) == ("lowering", "sums")


def test_a_norm_of_values_too_large_to_square_is_the_sources_overflow(tmp_path):
    source = write_program(tmp_path, f"{TABLE} x", f"{TABLE} y = layer_norm(x = x, axes = {ints(1)});", "y")
    with lowered_as("layer_norm", lambda g, x, **_: g.Div(x, g.Sqrt(g.ReduceMean(g.Mul(x, x), [1])))):
        verdict = judged(source, inputs={"x": np.nan_to_num(HOLED) * 1e19})
    assert verdict.cause == "rounding" and "the source itself overflows" in verdict.summary


def test_a_wrong_kernel_is_not_called_a_wrong_lowering(tmp_path, monkeypatch):
    start = onnxruntime.InferenceSession.__init__

    def with_sigmoid_for_tanh(session, model, *arguments, **keywords):
        proto = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
        for node in proto.graph.node:
            node.op_type = node.op_type.replace("Tanh", "Sigmoid")
        start(session, proto.SerializeToString(), *arguments, **keywords)

    monkeypatch.setattr(onnxruntime.InferenceSession, "__init__", with_sigmoid_for_tanh)
    fault = judged(write_program(tmp_path, f"{TABLE} x", f"{TABLE} y = tanh(x = x);", "y")).fault
    assert (fault.cause, fault.name, fault.detail) == ("provider", "y", "ONNX Runtime's kernel")


BOXES = np.random.default_rng(1).random((30, 4), np.float32)


def _without(*rows):
    return np.delete(BOXES, rows, axis=0)


@pytest.mark.parametrize(
    ("got", "is_explained"),
    [
        (_without(4), True),
        (_without(4, 20), True),
        (_without(5), False),
        (-_without(4), False),
        (-BOXES, False),
        (BOXES[::-1], False),
        (BOXES[:0], False),
    ],
    ids=["a tie", "two ties", "another box", "negated", "all negated", "reversed", "none"],
)
def test_noise_that_drops_a_box_explains_only_that_box(got, is_explained):
    noisy = [_without(4, 9) * np.float32(1 + 1e-6), _without(20)]
    share = unexplained_share(got, BOXES, noisy, limits.EXACT_ON_CPU)
    assert (share <= limits.MOST_UNEXPLAINED) == is_explained


@pytest.mark.parametrize(
    ("got", "is_excused"),
    [(_without(5, 6)[::-1], True), (_without(5, 6, 7), False), (-BOXES, False), (BOXES * 1.01, False)],
    ids=["as many others", "more", "negated", "scaled"],
)
def test_an_output_may_lose_as_many_boxes_as_with_noise_and_no_more(got, is_excused):
    assert moves_as_with_noise(got, BOXES, [_without(4, 9), _without(20)], limits.EXACT_ON_CPU) == is_excused


def test_a_tie_in_a_lists_length_excuses_no_wrong_list(tmp_path):
    """A range up to exactly 3 has a fourth element under any noise."""
    body = f"""
        fp32 limit = reduce_sum(x = x);
        tensor<fp32, [?]> steps = range_1d(start = fp32(0), end = limit, step = fp32(1));
        tensor<fp32, [?]> y = add(x = steps, y = {literal([0.5])});"""
    source, inputs = write_program(tmp_path, "tensor<fp32, [2]> x", body, "y"), {"x": [1, 2]}
    assert judged(source, inputs=inputs).verified
    with lowered_as("range_1d", lambda g, start, end, step: g.Mul(g.Range(start, end, step), g.like(end, 1.001))):
        assert judged(source, inputs=inputs).fault.name == "steps"
