"""What a right model may do differently: rounding, near ties, and what MIL leaves open."""

import numpy as np
import pytest

from mil2onnx.lower.registry import lowerings
from mil2onnx.report.wording import symptom_text
from mil2onnx.verification.compare.measure import difference

from ..read import build
from ..read.models import detector
from ..support import write_program
from .models import converted, ints, judged, lowered_as, residual_network, weight

VECTOR = "tensor<fp32, [64]>"


def test_the_error_is_relative_l2_and_names_the_worst_element():
    found = difference(np.float32([[3, 4.5]]), np.float32([[3, 4]]))
    assert (found.error, symptom_text(found.symptom)) == (pytest.approx(0.1), "[0, 1]: 4.5, not 4")


def test_fp16_is_allowed_half_a_step_and_no_more():
    want = np.float32([1 + 2**-11, 3e-8, 1e5, -1000.2])
    with np.errstate(over="ignore"):
        rounded = want.astype(np.float16)
    assert difference(rounded, want).error == 0
    assert difference(np.float16([1 + 2**-10]), np.float32([1])).error == pytest.approx(2**-11)


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [(np.nan, 1, np.inf), (np.inf, 1, np.inf), (1, np.inf, np.inf), (-np.inf, np.inf, np.inf), (np.inf, np.inf, 0)],
)
def test_what_is_not_finite_must_match(got, want, error):
    assert difference(np.float32([got, 2]), np.float32([want, 2])).error == error


def test_integers_are_exact():
    assert not difference(np.int32([10**6, 5]), np.int32([10**6 + 1, 5])).within(2e-3)


def _one_step_off():
    """As right as any runtime's tanh, and never equal to the reference's."""
    return lowered_as("tanh", lambda g, x: g.Mul(g.Tanh(x), g.like(x, 1 + 2**-22)))


@pytest.mark.parametrize(
    ("statement", "output"),
    [
        ("tensor<bool, [64]> y = greater(x = a, y = b);", "y"),
        (f"{VECTOR} d = sub(x = b, y = a);\n{VECTOR} f = floor(x = d);\n{VECTOR} y = add(x = f, y = x);", "y"),
        (
            "tensor<fp32, [2, 64]> both = stack(values = (b, a), axis = int32(0));\n"
            "tensor<int32, [64]> y = reduce_argmax(x = both, axis = int32(0));",
            "y",
        ),
    ],
    ids=["threshold", "floor", "argmax"],
)
def test_a_near_tie_does_not_fail_a_right_model(tmp_path, statement, output):
    body = f"{VECTOR} a = tanh(x = x);\n{VECTOR} b = identity(x = z);\n{statement}"
    source = write_program(tmp_path, f"{VECTOR} x, {VECTOR} z", body, output)
    x = np.linspace(0.1, 2, 64, dtype=np.float32)
    z = np.where(np.arange(64) % 2, np.tanh(x), x - 1.3)
    with _one_step_off():
        verdict = judged(source, inputs={"x": x, "z": z})
    assert verdict.verified and "near tie" in verdict.notes[0]


def test_a_wrong_comparison_is_no_near_tie(tmp_path):
    body = f"{VECTOR} a = relu(x = x);\ntensor<bool, [64]> y = greater(x = a, y = fp32(0));"
    source = write_program(tmp_path, f"{VECTOR} x", body, "y")
    with lowered_as("greater", lambda g, x, y: g.GreaterOrEqual(x, y)):
        assert judged(source).fault.name == "y"


def test_equal_elements_may_be_picked_in_any_order(tmp_path):
    body = "tensor<fp32, [9, 9]> a = round(x = x);\ntensor<int32, [9]> y = reduce_argmax(x = a, axis = int32(1));"
    source = write_program(tmp_path, "tensor<fp32, [9, 9]> x", body, "y")
    with lowered_as("reduce_argmax", lambda g, x, **_: g.ArgMax(x, axis=1, keepdims=0, select_last_index=1)):
        assert judged(source).verified
    with lowered_as("reduce_argmax", lambda g, x, **_: g.ArgMax(x, axis=0, keepdims=0)):
        assert judged(source).fault.name == "y"


@pytest.mark.parametrize("sort", [False, True])
def test_only_an_unsorted_top_k_may_come_in_any_order(tmp_path, sort):
    call = f"topk(x = x, k = int32(3), sort = bool({str(sort).lower()}))"
    source = write_program(tmp_path, f"{VECTOR} x", f"tensor<fp32, [3]> v, tensor<int32, [3]> i = {call};", "v, i")

    def shuffled(g, x, **_):
        return [g.Gather(result, [2, 0, 1]) for result in g.node("TopK", [x, [3]], ["fp32", "int64"])]

    with lowered_as("topk", shuffled):
        assert judged(source).verified is not sort


def test_any_of_several_writes_to_one_place_may_win(tmp_path):
    call = f'scatter(data = x, indices = {ints(1, 1, 3)}, updates = u, mode = string("update"))'
    source = write_program(tmp_path, f"{VECTOR} x, tensor<fp32, [3]> u", f"{VECTOR} y = {call};", "y")

    def writing(*order):
        return lambda g, data, updates, **_: g.ScatterElements(data, [1, 3], g.Gather(updates, order))

    with lowered_as("scatter", writing(0, 2)):
        assert judged(source).verified
    with lowered_as("scatter", writing(1, 0)):
        assert judged(source).fault.name == "y"


def test_a_cast_beyond_the_integers_is_open(tmp_path):
    body = 'tensor<int32, [3]> y = cast(x = x, dtype = string("int32"));'
    source = write_program(tmp_path, "tensor<fp32, [3]> x", body, "y")
    assert judged(source, inputs={"x": [2.5, 1e20, -7]}).verified


def test_quantised_activations_may_flip_by_one_step(tmp_path):
    t, body = "tensor<fp32, [64, 48]>", ""
    for i in range(6):
        body += f"""
        {t} h{i} = linear(x = x{i}, weight = {weight(48, 48, seed=i, scale=0.25)});
        {t} t{i} = tanh(x = h{i});
        tensor<int8, [64, 48]> q{i} = quantize(input = t{i}, scale = fp32(0.01), output_dtype = string("int8"));
        {t} x{i + 1} = dequantize(input = q{i}, scale = fp32(0.01));"""
    source = write_program(tmp_path, f"{t} x0", body, "x6")
    with lowered_as("tanh", lambda g, x: g.Mul(g.Tanh(x), g.like(x, 1 + 2e-5))):
        verdict = judged(source)
    assert verdict.verified and "near tie" in verdict.notes[0]


def _chaotic(folder):
    body = "".join(
        f"""
        {VECTOR} m{i} = mul(x = x{i}, y = fp32(20));
        {VECTOR} s{i} = sin(x = m{i});
        {VECTOR} x{i + 1} = tanh(x = s{i});"""
        for i in range(14)
    )
    return write_program(folder, f"{VECTOR} x0", body, "x14")


def test_rounding_past_the_limit_fails_and_is_named_as_the_cause(tmp_path):
    with _one_step_off():
        verdict = judged(_chaotic(tmp_path))
    assert (verdict.verified, verdict.cause, verdict.fault) == (False, "rounding", None)
    assert "rounding is the cause" in verdict.summary


def test_inputs_on_which_the_source_is_unsteady_are_set_aside(tmp_path):
    body = f"""
        {VECTOR} a = tanh(x = x);
        {VECTOR} b = mul(x = x, y = x);
        {VECTOR} c = mul(x = b, y = b);
        {VECTOR} d = mul(x = a, y = c);
        {VECTOR} y = sin(x = d);"""
    with _one_step_off():
        verdict = judged(write_program(tmp_path, f"{VECTOR} x", body, "y"))
    assert verdict.verified and verdict.notes[0].startswith("Set aside large")


def test_a_long_sum_may_drift(tmp_path):
    body = f"tensor<fp32, [2]> y = reduce_sum(x = x, axes = {ints(0)});"
    source = write_program(tmp_path, "tensor<fp32, [50000, 2]> x", body, "y")
    with lowered_as("reduce_sum", lambda g, x, **_: g.Gather(g.CumSum(x, g.const(0, "int64")), g.const(-1, "int64"))):
        verdict = judged(source, inputs={"x": np.full((50000, 2), [0.1, 0.7])})
    assert verdict.verified and verdict.outputs[0].error > 1e-4


@pytest.mark.parametrize(("options", "limit"), [({"precision": "fp16"}, 2e-2), ({"weights": "int8"}, 3e-2)])
def test_a_lossy_mode_has_its_own_limit_and_still_shows_a_fault(tmp_path, options, limit):
    source = residual_network(tmp_path)
    verdict = judged(source, converted(source, **options))
    assert verdict.verified and verdict.outputs[0].limit == limit
    with lowered_as("softplus", lambda g, x: g.Abs(x)):
        verdict = judged(source, converted(source, **options))
    assert (verdict.cause, verdict.fault.name) == ("lowering", "act2")


def test_an_overflow_of_fp16_is_rounding(tmp_path):
    t = "tensor<fp32, [4, 16]>"
    body = f"""
        {t} a = linear(x = x, weight = {weight(16, 16, scale=300)});
        {t} r = relu(x = a);
        {t} b = linear(x = r, weight = {weight(16, 16, scale=300)});
        {t} y = softsign(x = b);"""
    source = write_program(tmp_path, f"{t} x", body, "y")
    verdict = judged(source, converted(source, precision="fp16"))
    assert (verdict.cause, verdict.fault.name) == ("rounding", "b")


def test_a_detector_is_given_thresholds_that_keep_and_drop_boxes(tmp_path):
    source = build.write(tmp_path / "detector.mlpackage", detector("package"))
    verdict = judged(source)
    assert verdict.verified and len({len(outputs["confidence"]) for _, outputs in verdict.cases}) > 2
    right = lowerings()["suppress_detections"].function
    with lowered_as("suppress_detections", lambda g, **given: right(g, **given | {"per_class": False})):
        assert judged(source).fault.kind == "suppress_detections"


def _noisy(folder, kind="random_normal"):
    body = f"""
        {VECTOR} noise = {kind}(shape = {ints(64)});
        {VECTOR} a = add(x = x, y = noise);
        {VECTOR} y = softplus(x = a);"""
    return write_program(folder, f"{VECTOR} x", body, "y")


@pytest.mark.parametrize("kind", ["random_normal", "random_uniform", "random_bernoulli"])
def test_random_ops_verify(tmp_path, kind):
    verdict = judged(_noisy(tmp_path, kind))
    assert verdict.verified and verdict.outputs[0].error < 1e-5 and "distribution" in verdict.notes[0]


def test_a_wrong_distribution_fails(tmp_path):
    right = lowerings()["random_normal"].function
    source = _noisy(tmp_path)
    with lowered_as("random_normal", lambda g, **given: right(g, **given | {"stddev": 1.3})):
        fault = judged(source).fault
    assert (fault.cause, fault.name) == ("draws", "noise")


def test_a_fault_after_a_random_op_is_located(tmp_path):
    with lowered_as("softplus", lambda g, x: g.Mul(g.Softplus(x), g.like(x, 1.001))):
        assert judged(_noisy(tmp_path)).fault.name == "y"


def test_chance_inside_a_branch_is_judged_by_what_comes_out(tmp_path):
    body = f"""
        {VECTOR} y = cond(pred = bool(true)) {{
            {VECTOR} noise = random_uniform(shape = {ints(64)});
            {VECTOR} a = softplus(x = noise);
            {VECTOR} b = add(x = a, y = x);
        }} -> (b) {{
            {VECTOR} c = relu(x = x);
        }} -> (c);"""
    source = write_program(tmp_path, f"{VECTOR} x", body, "y")
    assert judged(source, converted(source, optimize=False)).verified
    with lowered_as("softplus", lambda g, x: g.Relu(x)):
        assert judged(source, converted(source, optimize=False)).cause == "draws"
