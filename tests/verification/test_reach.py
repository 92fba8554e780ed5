"""Made-up inputs go to the far end of what the source takes, and no further."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx.inputs import bounds
from mil2onnx.lower.onnx_passes import half_precision
from mil2onnx.verification import budgets

from ..support import literal, write_program
from .models import cached_attention, converted, ints, judged, lowered_as, ranges, weight

ONE = "tensor<fp32, [1]>"


def covered(verdict, name):
    assert verdict.verified, verdict.summary
    return next(entry for entry in verdict.coverage["inputs"] if entry["name"] == name)


@pytest.mark.parametrize(("bound", "reached"), [(3000, 3000), (-1, budgets.FAR_SIZE)])
def test_a_fault_that_only_long_inputs_show_fails(tmp_path, bound, reached):
    t, flexible = "tensor<fp32, [1, ?]>", ranges(x=([1, 4], [[1, 1], [1, bound]]))
    source = write_program(tmp_path, f"{t} x", f"{t} y = softplus(x = x);", "y", attributes=flexible)
    verdict = judged(source)
    assert covered(verdict, "x")["largest_sizes"] == (1, reached) and f"sizes up to {reached:,}" in verdict.summary
    with lowered_as("softplus", lambda g, x: g.Softplus(g.Slice(x, [0], [2999], [1]))):
        assert not judged(source).verified


def test_a_size_that_costs_too_much_is_not_claimed(tmp_path):
    t, flexible = "tensor<fp32, [?, 4]>", ranges(x=([4, 4], [[1, 100000], [4, 4]]))
    body = f"tensor<fp32, [?, ?]> s = matmul(x = x, y = x, transpose_y = bool(true));\n{t} y = matmul(x = s, y = x);"
    verdict = judged(write_program(tmp_path, f"{t} x", body, "y", attributes=flexible))
    assert 500 < covered(verdict, "x")["largest_sizes"][0] < 10000 and "of 100,000 in 'x'" in verdict.summary


def test_a_masks_width_reaches_the_whole_cache(tmp_path):
    assert covered(judged(cached_attention(tmp_path)), "mask")["largest_sizes"][1] == 32


def test_the_last_row_of_a_table_is_reached(tmp_path):
    source = write_program(tmp_path, "tensor<int32, [1]> i", f"{ONE} y = gather(x = {weight(900)}, indices = i);", "y")
    assert "integers up to 899 of 899 in 'i'" in judged(source).summary
    with lowered_as("gather", lambda g, x, indices, **_: g.Gather(x, g.Min(indices, g.like(indices, 898)))):
        assert judged(source).fault.name == "y"


def test_a_position_in_fp16_fails_past_2048(tmp_path, monkeypatch):
    body = f"""
        tensor<fp32, [1, 1]> place = cast(x = position, dtype = string("fp32"));
        tensor<fp32, [1, 4]> angle = matmul(x = place, y = {literal([[1, 0.5, 0.25, 0.125]])});
        tensor<fp32, [1, 4]> y = cos(x = angle);"""
    source = write_program(tmp_path, "tensor<int32, [1, 1]> position", body, "y")
    assert covered(judged(source, converted(source, precision="fp16")), "position")["largest_value"] == 32767
    monkeypatch.setattr(half_precision, "nodes_that_need_fp32", lambda lowered: set())
    assert "failed on large integers" in judged(source, converted(source, precision="fp16")).summary


def test_integers_that_go_through_floats_fail_and_none_is_made_to_overflow(tmp_path):
    t = "tensor<int32, [4]>"
    source = write_program(tmp_path, f"{t} x", f"{t} y = mul(x = x, y = int32(3));", "y")
    assert covered(judged(source), "x")["largest_value"] == 2**24 + 1
    with lowered_as("mul", lambda g, x, y: g.cast(g.Mul(g.cast(x, "fp32"), g.cast(y, "fp32")), "int32")):
        assert not judged(source).verified


def test_an_integer_that_becomes_a_size_stays_small(tmp_path):
    body = """
        tensor<int32, [2]> sizes = mul(x = n, y = n);
        tensor<int32, [2]> bounded = floor_div(x = sizes, y = int32(8));
        tensor<fp32, [?, ?]> ones = fill(shape = bounded, value = fp32(1));
        fp32 y = reduce_sum(x = ones);"""
    assert covered(judged(write_program(tmp_path, "tensor<int32, [2]> n", body, "y")), "n")["largest_value"] == 100


def _loop(test, step):
    return (
        f"{ONE} y = while_loop(loop_vars = (x)) ({ONE} a) {{ tensor<bool, [1]> go = {test}; }} -> (go) "
        f"({ONE} b) {{ {ONE} next = {step}; }} -> (next);"
    )


@pytest.mark.parametrize(
    "loop",
    [
        _loop("less(x = a, y = fp32(50))", "mul(x = b, y = fp32(3))"),
        _loop("greater(x = a, y = fp32(-50))", "mul(x = b, y = fp32(3))"),
    ],
    ids=["needs a positive input", "needs a negative one"],
)
def test_inputs_on_which_a_loop_does_not_end_are_passed_over(tmp_path, monkeypatch, loop):
    monkeypatch.setattr(bounds, "MOST_TRIPS", 200)
    assert judged(write_program(tmp_path, f"{ONE} x", loop, "y")).verified


def test_a_loop_that_never_ends_proves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "MOST_TRIPS", 200)
    source = write_program(tmp_path, f"{ONE} x", _loop("less(x = a, y = fp32(1e6))", "sub(x = b, y = fp32(1))"), "y")
    verdict = judged(source)
    assert verdict.cause == "unproved" and "while_loop 'y': has not ended after 201 trips" in verdict.summary


def test_a_long_loop_that_the_inputs_do_not_steer_is_run(tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "MOST_TRIPS", 10)
    body = f"""
        int32 n, {ONE} y = while_loop(loop_vars = (int32(0), x)) (int32 i, {ONE} a) {{
            bool go = less(x = i, y = int32(40));
        }} -> (go) (int32 j, {ONE} b) {{
            int32 k = add(x = j, y = int32(1));
            {ONE} c = add(x = b, y = fp32(1));
        }} -> (k, c);"""
    assert judged(write_program(tmp_path, f"{ONE} x", body, "y")).verified


@pytest.mark.parametrize("power", ["pow(x = a, y = b)", "pow(x = a, y = int32(21))", "pow(x = int32(40), y = b)"])
def test_no_integer_power_is_made_to_overflow(tmp_path, power):
    t = "tensor<int32, [9]>"
    source = write_program(tmp_path, f"{t} a, {t} b", f"{t} y = {power};", "y")
    assert judged(source).verified
    with lowered_as("pow", lambda g, x, y: g.Mul(x, y)):
        assert judged(source).fault.name == "y"


@pytest.mark.parametrize("kind", ["floor_div", "mod", "real_div"])
def test_an_integer_divisor_of_zero_refuses_no_right_model(tmp_path, kind):
    t = "tensor<int32, [9]>"
    body = f"{t} gap = sub(x = a, y = b);\n{t} y = {kind}(x = a, y = gap);"
    assert judged(write_program(tmp_path, f"{t} a, {t} b", body, "y")).verified


def test_a_range_too_small_to_run_says_so_and_a_shape_may_go_beyond_it(tmp_path):
    body = f"tensor<fp32, [1, 2, ?]> y = conv(x = x, weight = {weight(2, 1, 20)}, strides = {ints(2)});"
    flexible = ranges(x=([1, 1, 1], [[1, 1], [1, 1], [1, 5]]))
    source, model = (
        write_program(tmp_path, "tensor<fp32, [1, 1, ?]> x", body, "y", attributes=flexible),
        tmp_path / "m.onnx",
    )
    with pytest.raises(mil2onnx.VerificationError, match=r"range of sizes is too small.*It runs on x=1,1,64.*`shape`"):
        mil2onnx.convert(source, model)
    assert mil2onnx.convert(source, model, shape={"x": (1, 1, 64)}).verified and mil2onnx.verify(source, model).verified
    assert mil2onnx.load(model).predict({"x": np.ones((1, 1, 64))})["y"].shape == (1, 2, 23)
    with pytest.raises(mil2onnx.UsageError, match=r"cannot have shape \[2, 1, 64\]"):
        mil2onnx.convert(source, model, shape={"x": (2, 1, 64)})
