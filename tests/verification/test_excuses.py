"""Each way to excuse a difference has a fault that it must not excuse."""

import numpy as np
import pytest
from onnx import numpy_helper

import mil2onnx
from mil2onnx.lower.onnx_passes import half_precision
from mil2onnx.lower.registry import lowerings
from mil2onnx.verification.compare.measure import unmasked_difference

from ..support import literal, write_program
from .detectors import detector_pipeline
from .models import change_weight, converted, edited, judged, lowered_as, residual_network, weight

VECTOR = "tensor<fp32, [64]>"


@pytest.mark.parametrize("size", [1, 8, 300])
@pytest.mark.parametrize("magnifier", ["log(x = s)", "rsqrt(x = s)", "real_div(x = fp32(1), y = s)"])
def test_a_magnified_approximation_is_not_blamed_on_the_source(tmp_path, magnifier, size):
    t = f"tensor<fp32, [{size}]>"
    source = write_program(tmp_path, f"{t} x", f"{t} s = sigmoid(x = x);\n{t} y = {magnifier};", "y")
    assert judged(source).coverage["set_aside"] == []
    with lowered_as("sigmoid", lambda g, x: g.Sigmoid(x)):
        verdict = judged(source)
    assert not verdict.verified and "approximates sigmoid 's' (model.mil:4)" in verdict.summary


def test_the_summary_counts_the_trials_on_which_the_reference_is_unsteady(tmp_path):
    body = f"""
        {VECTOR} a = tanh(x = x);
        {VECTOR} b = pow(x = x, y = fp32(4));
        {VECTOR} c = mul(x = a, y = b);
        {VECTOR} y = sin(x = c);"""
    with lowered_as("tanh", lambda g, x: g.Mul(g.Tanh(x), g.like(x, 1 + 2**-23))):
        verdict = judged(write_program(tmp_path, f"{VECTOR} x", body, "y"))
    assert verdict.summary.startswith("Verified on 4 trials and 4 inner values, with 2 more set aside:")
    assert [entry["trial"] for entry in verdict.coverage["set_aside"]] == ["large values", "large positive values"]


@pytest.mark.parametrize("huge", [-100, -1e4, -65504, -1e30, 1e4, [-1e4, -2e4, -1e9]])
def test_huge_elements_hide_no_error_in_the_rest(huge):
    want = np.append(np.float32([1, -1, 1, -1]), huge).astype(np.float32)
    got = want + np.float32(0.5) * (np.arange(want.size) == 2)
    measured = unmasked_difference(got, want)
    assert (measured.error, measured.symptom.index) == (pytest.approx(0.25), (2,))


def test_the_huge_elements_are_still_compared_and_a_wide_range_is_no_mask():
    assert unmasked_difference(np.float32([1, -2e4]), np.float32([1, -1e4])).error == pytest.approx(1)
    want = -np.geomspace(0.01, 1e4, 30, dtype=np.float32)
    assert unmasked_difference(want + np.float32(0.01), want).error < 1e-5


@pytest.mark.parametrize("options", [{"weights": "int8"}, {"precision": "fp16"}, {}], ids=str)
@pytest.mark.parametrize("masking", ["add(x = a, y = {bias})", "select(cond = {keep}, a = a, b = fp32(-30000))"])
def test_a_masked_logit_hides_no_fault(tmp_path, options, masking):
    t, keep = "tensor<fp32, [1, 64]>", np.arange(64) > 2
    masked = masking.format(bias=literal(np.where(keep, 0, -1e4)), keep=literal(keep, "bool"))
    body = f"{t} s = softplus(x = x);\n{t} a = linear(x = s, weight = {weight(64, 64)});\n{t} y = {masked};"
    source = write_program(tmp_path, f"{t} x", body, "y")
    assert judged(source, converted(source, **options)).verified
    with lowered_as("softplus", lambda g, x: g.Relu(x)):
        verdict = judged(source, converted(source, **options))
    assert verdict.outputs[0].error > 0.1 and verdict.fault.name == "s"


def test_an_fp16_model_is_judged_with_real_rounding(tmp_path):
    """The CPU provider would keep the sum in fp32, where nothing is lost."""
    t = "tensor<fp32, [4, 16]>"
    body = f"""
        {t} a = linear(x = x, weight = {weight(16, 16)});
        {t} raised = add(x = a, y = fp32(1000));
        {t} kept = relu(x = raised);
        {t} lowered = sub(x = kept, y = fp32(1000));
        {t} y = linear(x = lowered, weight = {weight(16, 16, seed=1)});"""
    source = write_program(tmp_path, f"{t} x", body, "y")
    verdict = judged(source, converted(source, precision="fp16"))
    assert verdict.cause == "rounding" and verdict.outputs[0].error > 0.1


def test_an_operand_that_overflows_in_its_cast_fails(tmp_path, monkeypatch):
    t = "tensor<fp32, [4, 16]>"
    body = f"""
        {t} scaled = mul(x = x, y = fp32(200));
        {t} power = square(x = scaled);
        {t} y = linear(x = power, weight = {weight(16, 16, scale=0.01)});"""
    source = write_program(tmp_path, f"{t} x", body, "y")
    assert judged(source, converted(source, precision="fp16")).verified
    monkeypatch.setattr(half_precision, "nodes_that_need_fp32", lambda lowered: set())
    verdict = judged(source, converted(source, precision="fp16"))
    assert (verdict.cause, verdict.fault.name) == ("rounding", "y") and "range of fp16" in verdict.summary


def test_a_value_beyond_fp16s_range_hides_no_later_wrong_op(tmp_path):
    """Saturating is harmless, and the wrong op adds little to the output."""
    body = f"""
        {VECTOR} large = mul(x = x, y = fp32(1e6));
        {VECTOR} huge = abs(x = large);
        {VECTOR} signs = tanh(x = huge);
        {VECTOR} soft = softplus(x = x);
        {VECTOR} little = mul(x = soft, y = fp32(0.01));
        {VECTOR} y = add(x = signs, y = little);"""
    source = write_program(tmp_path, f"{VECTOR} x", body, "y")
    inputs = {"x": np.random.default_rng(0).standard_normal(64)}
    with lowered_as("abs", lambda g, x: g.Min(g.Abs(x), g.like(x, 65504))):
        verdict = judged(source, converted(source, precision="fp16", optimize=False), inputs=inputs)
        assert verdict.verified and max(point.error for point in verdict.depth) > 0.5
        with lowered_as("softplus", lambda g, x: g.Mul(g.Softplus(x), g.like(x, 1.2))):
            verdict = judged(source, converted(source, precision="fp16", optimize=False), inputs=inputs)
    assert verdict.fault.name == "soft"


def test_a_lossy_modes_wide_limit_for_one_op_makes_no_near_tie(tmp_path):
    body = f"{VECTOR} a = mul(x = x, y = fp32(50));\n{VECTOR} b = softplus(x = a);\n{VECTOR} y = floor(x = b);"
    source = write_program(tmp_path, f"{VECTOR} x", body, "y")
    with lowered_as("softplus", lambda g, x: g.Mul(g.Relu(x), g.like(x, 1.1))):
        assert not judged(source, converted(source, weights="int8")).verified


def test_a_detectors_near_ties_need_no_search_and_report_the_candidates_error(tmp_path):
    source, steps = detector_pipeline(tmp_path, side=128, width=4, classes=8), []
    model = converted(source)
    verdict = judged(source, model, progress=steps.append)
    assert verdict.verified and "near tie" in verdict.notes[0] and all(row.error > 0 for row in verdict.outputs)
    assert "looking for the cause of a difference" not in steps

    right = lowerings()["suppress_detections"].function

    def lenient(g, **given):
        return right(g, **given | {"iou_threshold": g.Mul(given["iou_threshold"], g.like(given["iou_threshold"], 1.2))})

    with lowered_as("suppress_detections", lenient):
        assert judged(source).fault.kind == "suppress_detections"
    with edited(converted(source)) as graph:
        first = next(each for each in graph.node if each.op_type == "Conv")
        change_weight(graph, first.output[0], lambda values: np.multiply(values, 1.05, out=values))
    assert judged(source, model).fault.kind == "conv"


def test_a_tolerance_is_recorded_reported_and_the_default_of_verify(tmp_path):
    source, model = residual_network(tmp_path), tmp_path / "model.onnx"
    with pytest.raises(mil2onnx.VerificationError, match=r"and your tolerance is 1\.5e-05"):
        mil2onnx.convert(source, model, precision="fp16", tolerance=1.5e-5)
    report = mil2onnx.convert(source, model, precision="fp16", tolerance=0.25)
    assert "your tolerance is 2.5e-01" in report.verdict.summary and "the user's own: 0.25" in str(report)
    assert report.to_json()["tolerance"] == mil2onnx.inspect(model).tolerance == 0.25
    again = mil2onnx.verify(source, model)
    assert (again.tolerance, again.verdict.limit, again.verdict.outputs[0].limit) == (0.25, 0.25, 0.25)
    assert not mil2onnx.verify(source, model, tolerance=1e-5).verified
    assert mil2onnx.convert(source, model).to_json()["tolerance"] is mil2onnx.verify(source, model).tolerance is None


def test_a_tolerance_excuses_no_wrong_op_and_a_tiny_one_is_not_excused(tmp_path):
    source = residual_network(tmp_path)
    assert not judged(source, tolerance=1e-10).verified
    with lowered_as("softplus", lambda g, x: g.Relu(x)):
        assert judged(source, tolerance=10).fault.name == "act2"


@pytest.mark.parametrize("tolerance", [0, -1, float("nan"), float("inf"), "0.1"])
def test_a_tolerance_is_a_number_above_zero(tmp_path, tolerance):
    with pytest.raises(mil2onnx.UsageError, match="tolerance cannot be"):
        mil2onnx.convert(residual_network(tmp_path), tmp_path / "model.onnx", tolerance=tolerance)


def test_integer_products_hide_no_small_fault_in_another_op(tmp_path):
    source = residual_network(tmp_path)
    with lowered_as("softplus", lambda g, x: g.Mul(g.Softplus(x), g.like(x, 1.005))):
        verdict = judged(source, converted(source, weights="int8", target="ort"))
    assert verdict.outputs[0].verdict == "ok" and (verdict.cause, verdict.fault.name) == ("lowering", "act2")


@pytest.mark.parametrize("options", [{"weights": "qdq"}, {"precision": "fp16"}], ids=str)
def test_a_lossy_mode_excuses_no_wrong_layer_that_the_outputs_hide(tmp_path, options):
    """The layer has no integers, and adds little to the output."""
    source = residual_network(tmp_path, branch=0.02)
    model = converted(source, **options)
    assert judged(source, model).verified
    with edited(model) as graph:
        (up,) = (
            tensor for tensor in graph.initializer if np.array_equal(tensor.dims, [16, 16]) and "up1" in tensor.name
        )
        values = numpy_helper.to_array(up)
        up.CopyFrom(numpy_helper.from_array(values * values.dtype.type(1.1), up.name))
    verdict = judged(source, model)
    assert verdict.fault.name == "up1" and all(row.error < row.limit for row in verdict.outputs)
