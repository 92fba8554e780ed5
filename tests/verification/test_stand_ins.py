"""An output that no input moves is compared on varied values from inside the model."""

import numpy as np
import pytest
from onnx import helper

from mil2onnx.lower.registry import lowerings
from samples.writer import Writer

from ..support import literal, write_program
from .detectors import detector_pipeline
from .models import change_weight, converted, edited, judged, lowered_as, node, weight

MODES = pytest.mark.parametrize("options", [{}, {"precision": "fp16"}, {"weights": "int8"}], ids=str)


def negate(graph, output):
    last = node(graph, output)
    last.output[list(last.output).index(output)] = "right"
    graph.node.append(helper.make_node("Neg", ["right"], [output]))


def segmenter(folder, *others):
    """It takes every pixel for background. Its logits are transposed inside the model."""
    w = Writer(dtype="fp32")
    hidden = w.tanh(w.conv(w.input("x", (1, 3, 1, 40)), weight=w.normal(8, 3, 1, 1)), name="hidden")
    logits = w.conv(hidden, weight=w.normal(3, 8, 1, 1), bias=np.float32([100, 0, 0]), name="logits")
    mask = w.cast(w.reduce_argmax(logits, axis=1, like="int32", name="classes"), dtype="fp32", name="mask")
    return w.save(folder / "source", mask, *(hidden for _ in others))


@MODES
@pytest.mark.parametrize("others", [(), ("hidden",)], ids=["alone", "beside an output that varies"])
def test_a_segmenter_that_sees_only_background(tmp_path, options, others):
    source = segmenter(tmp_path, *others)
    verdict = judged(source, converted(source, **options))
    assert verdict.verified and verdict.outputs[0].verdict == "ok" and verdict.coverage["stood_in_for"] == ["mask"]
    assert "No input made 'mask' vary" in " ".join(verdict.notes)
    with edited(model := converted(source, **options)) as graph:
        negate(graph, "mask")
    assert judged(source, model).fault.name == "mask"


def test_stand_ins_excuse_no_fault_before_them(tmp_path):
    source = segmenter(tmp_path)
    with edited(model := converted(source)) as graph:
        product = next(each for each in reversed(graph.node) if each.op_type in ("Gemm", "Conv"))
        change_weight(graph, product.output[0], lambda values: np.multiply(values, 1.5, out=values))
    assert judged(source, model).fault.name == "logits"


def test_a_wrong_argmax_that_is_right_on_background_is_found(tmp_path):
    source, right = segmenter(tmp_path), lowerings()["reduce_argmax"].function

    def capped(g, **given):
        return g.Min(right(g, **given), g.const(1, "int64"))

    with lowered_as("reduce_argmax", capped):
        fault = judged(source).fault
    assert (fault.cause, fault.name) == ("lowering", "classes")


@pytest.mark.parametrize("output", ["confidence", "coordinates"])
def test_a_detector_that_finds_nothing(tmp_path, output):
    source = detector_pipeline(tmp_path, side=64, width=4, classes=4)
    inputs = {"picture": np.random.default_rng(0).random((1, 3, 64, 64)), "least": 0.9}
    model = converted(source)
    assert judged(source, model, inputs=inputs).coverage["stood_in_for"] == ["confidence", "coordinates"]
    with edited(model) as graph:
        negate(graph, output)
    assert judged(source, model, inputs=inputs).fault.kind == "suppress_detections"


def test_an_output_that_stays_empty_proves_nothing_beside_one_that_varies(tmp_path):
    body = f"""
        tensor<fp32, [8]> y = linear(x = x, weight = {weight(8, 8)});
        tensor<fp32, [8]> zeros = mul(x = y, y = {literal([0.0] * 8)});
        tensor<int32, [?, 1]> places = non_zero(x = zeros);"""
    verdict = judged(write_program(tmp_path, "tensor<fp32, [8]> x", body, "y, places"))
    assert verdict.cause == "unproved" and "'places' is empty" in verdict.summary


def test_faint_scores_are_ranked_as_the_source_ranks_them(tmp_path):
    """ONNX Runtime's own Sigmoid is off by a percent there."""
    source = detector_pipeline(tmp_path, side=64, width=4, classes=4, spread=0.5, offset=-14.0)
    verdict = judged(source, inputs={"picture": np.random.default_rng(0).random((1, 3, 64, 64)), "least": 0})
    assert verdict.verified and max(row.error for row in verdict.outputs) < 1e-5
