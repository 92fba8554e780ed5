"""The inputs that verification makes are valid and telling, and comparing nothing is not a pass."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx.verification import budgets

from ..read import build
from ..read.models import classifier
from ..support import SHARED, literal, needs_shared, write_program
from .models import cached_attention, change_weight, converted, edited, ints, judged, ranges, residual_network, weight

VECTOR = "tensor<fp32, [64]>"


def fed(source, name, **keywords):
    verdict = judged(source, **keywords)
    assert verdict.verified, verdict.summary
    return [inputs[name] for inputs, _ in verdict.cases]


def test_the_same_seed_gives_the_same_inputs(tmp_path):
    source = residual_network(tmp_path, layers=1)
    first, again, other = (fed(source, "x0", seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_indices_fill_their_table_through_casts_offsets_and_wrapping(tmp_path):
    t = "tensor<int32, [400]>"
    body = f"""
        {t} whole = cast(x = ids, dtype = string("int32"));
        {t} moved = add(x = whole, y = int32(2));
        tensor<bool, [400]> plain = greater_equal(x = moved, y = int32(0));
        {t} wrapped = add(x = moved, y = int32(30));
        {t} picked = select(cond = plain, a = moved, b = wrapped);
        tensor<fp32, [400]> y = gather(x = {weight(30)}, indices = picked);"""
    ids = fed(write_program(tmp_path, "tensor<fp32, [400]> ids", body, "y"), "ids")[0]
    assert set(ids) == set(range(28))


def test_an_index_with_a_bound_that_cannot_be_seen_is_made_smaller(tmp_path):
    body = f"""
        tensor<int32, [40]> flat = add(x = row, y = column);
        tensor<int32, [40]> twice = add(x = flat, y = flat);
        tensor<int32, [40]> again = add(x = twice, y = twice);
        tensor<fp32, [40]> y = gather(x = {weight(200)}, indices = again);"""
    source = write_program(tmp_path, "tensor<int32, [40]> row, tensor<int32, [40]> column", body, "y")
    assert fed(source, "row")[0].max() > 1


def test_a_mask_keeps_a_prefix(tmp_path):
    t = "tensor<fp32, [3, 12]>"
    body = f"""
        {t} kept = cast(x = m, dtype = string("fp32"));
        {t} hidden = sub(x = fp32(1), y = kept);
        {t} bias = mul(x = hidden, y = fp32(-10000));
        {t} scores = add(x = x, y = bias);
        {t} y = softmax(x = scores);"""
    masks = fed(write_program(tmp_path, f"{t} x, tensor<int32, [3, 12]> m", body, "y"), "m")
    assert (masks[0][:, 0] == 1).all() and (masks[0][:, -1] == 0).all() and (np.diff(masks[0]) <= 0).all()
    assert masks[1].all()


def test_a_length_covers_most_of_what_it_masks_after_subsampling(tmp_path):
    body = f"""
        tensor<int32, [1]> frames = floor_div(x = length, y = int32(8));
        tensor<bool, [64]> valid = less(x = {ints(*range(64))}, y = frames);
        {VECTOR} y = select(cond = valid, a = x, b = fp32(0));"""
    lengths = fed(write_program(tmp_path, f"{VECTOR} x, tensor<int32, [1]> length", body, "y"), "length")
    assert all(250 <= length <= 512 for length in lengths) and len(np.unique(lengths)) > 1


@pytest.mark.parametrize("kind", ["log", "sqrt", "rsqrt", "acos", "atanh"])
def test_an_input_stays_in_its_ops_domain(tmp_path, kind):
    verdict = judged(write_program(tmp_path, f"{VECTOR} x", f"{VECTOR} y = {kind}(x = x);", "y"))
    assert verdict.verified and len(verdict.cases) == 6
    assert all(np.isfinite(outputs["y"]).all() for _, outputs in verdict.cases)


def test_a_classifier_gets_pixels_and_an_exact_label(tmp_path):
    source = build.write(tmp_path / "c.mlpackage", classifier("package", ["a", "b", "c"]))
    pixels = np.array(fed(source, "picture"))
    assert pixels.min() >= 0 and 100 < pixels.max() <= 255 and (pixels % 1 == 0).all()
    assert [(row.name, row.limit) for row in judged(source).outputs] == [("label", 0), ("scores", 2e-3)]


def test_a_useless_default_size_is_passed_over(tmp_path):
    body = f"""
        tensor<fp32, [1, 1, ?]> padded = pad(x = audio, pad = {ints(0, 0, 0, 0, 200, 200)}, mode = string("reflect"));
        tensor<fp32, [1, 2, ?]> y = conv(x = padded, weight = {weight(2, 1, 400)}, strides = {ints(160)});"""
    flexible = ranges(audio=([1, 1, 1], [[1, 1], [1, 1], [1, 480000]]))
    source = write_program(tmp_path, "tensor<fp32, [1, 1, ?]> audio", body, "y", attributes=flexible)
    sizes = {audio.size for audio in fed(source, "audio")}
    assert len(sizes) > 1 and min(sizes) > 200


@pytest.mark.parametrize("inputs", [None, {"x": np.float32([1, 2])}], ids=["made", "given"])
def test_a_source_that_cannot_run_at_the_default_size_of_its_author_never_passes(tmp_path, inputs):
    body = """
        tensor<int32, [1]> sizes = shape(x = x);
        tensor<int32, [1]> twice = add(x = sizes, y = sizes);
        tensor<int32, [1]> place = sub(x = twice, y = int32(3));
        tensor<fp32, [1]> y = gather(x = x, indices = place);"""
    source = write_program(tmp_path, "tensor<fp32, [?]> x", body, "y", attributes=ranges(x=([5], [[2, 64]])))
    verdict = judged(source, inputs=inputs)
    assert verdict.cause == "unproved" and "cannot run at its own default size, x=5 (model.mil:7" in verdict.summary
    assert judged(source, converted(source, shape={"x": (2,)})).verified


def test_a_state_is_carried_through_steps_at_several_sizes(tmp_path):
    verdict = judged(cached_attention(tmp_path))
    assert verdict.verified and verdict.trials[2].endswith("step 3")
    (_, first), (second, _) = verdict.cases[:2]
    assert np.array_equal(second["keys"], first["keys_out"].astype(np.float16))
    masks = {inputs["mask"].shape for inputs, _ in verdict.cases}
    assert (1, 1) in masks and any(1 < new < seen for new, seen in masks)


def test_given_inputs_are_used_and_the_rest_are_made_to_fit(tmp_path):
    t, flexible = "tensor<fp32, [1, ?]>", ranges(a=([1, 4], [[1, 1], [1, 99]]), b=([1, 4], [[1, 1], [1, 99]]))
    source = write_program(tmp_path, f"{t} a, {t} b", f"{t} y = mul(x = a, y = b);", "y", attributes=flexible)
    a = np.arange(23.0)[None]
    assert all(np.array_equal(given, a) for given in fed(source, "a", inputs={"a": a}))
    assert len(fed(source, "a", inputs={"a": a, "b": a})) == 1
    with pytest.raises(mil2onnx.Error, match="no input 'c'"):
        judged(source, inputs={"c": a})


def test_given_inputs_that_the_source_refuses_are_an_error(tmp_path):
    body = f"tensor<fp32, [2]> y = gather(x = {weight(5)}, indices = i);"
    with pytest.raises(mil2onnx.Error, match="index 9, which is out of range") as raised:
        judged(write_program(tmp_path, "tensor<int32, [2]> i", body, "y"), inputs={"i": [1, 9]})
    assert raised.value.exit_code == 2


def sure_of_itself(folder, bias=(0,), factor=1, output="y"):
    """A classifier whose probabilities are the same for every input."""
    row = f"tensor<fp32, [1, {len(bias)}]>"
    body = f"""
        {VECTOR} bounded = tanh(x = x);
        {VECTOR} scaled = mul(x = bounded, y = fp32({factor}));
        tensor<fp32, [1, 64]> features = expand_dims(x = scaled, axes = {ints(0)});
        {row} logits = linear(x = features, weight = {weight(len(bias), 64, scale=4)}, bias = {literal(bias)});
        {row} y = softmax(x = logits);
        {row} zeros = mul(x = y, y = fp32(0));"""
    return write_program(folder, f"{VECTOR} x", body, output)


@pytest.mark.parametrize("bias", [(0,), (0, 600)], ids=["one class", "saturated"])
def test_a_constant_last_softmax_is_judged_by_its_logits(tmp_path, bias):
    source = sure_of_itself(tmp_path, bias)
    model = converted(source)
    assert judged(source, model).verified
    with edited(model) as graph:
        change_weight(graph, "logits", lambda values: np.multiply(values, 1.1, out=values))
    assert judged(source, model).fault.name == "logits"


@pytest.mark.parametrize("changes", [{"factor": 0}, {"output": "y, zeros"}, {"output": "zeros"}], ids=str)
def test_a_softmax_excuses_no_other_constant_output(tmp_path, changes):
    verdict = judged(sure_of_itself(tmp_path, **changes))
    assert not verdict.verified and "is constant" in verdict.summary


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (f"{VECTOR} y = mul(x = x, y = fp32(0));", "'y' is constant"),
        (f"{VECTOR} a = mul(x = x, y = fp32(0));\n{VECTOR} y = add(x = a, y = {weight(64)});", "'y' is constant"),
        (f"fp32 gain = const()[val = fp32(nan)];\n{VECTOR} y = mul(x = x, y = gain);", "constants ('gain')"),
        (
            f"{VECTOR} a = sub(x = x, y = x);\n{VECTOR} b = real_div(x = a, y = a);\n{VECTOR} y = tanh(x = b);",
            "first NaN comes from real_div 'b' (model.mil:5)",
        ),
        (f"{VECTOR} a = sub(x = x, y = x);\n{VECTOR} y = mul(x = a, y = fp32(-inf));", "multiplies 0 by infinity"),
    ],
    ids=["zero", "bias", "stored NaN", "made NaN", "infinite mask"],
)
def test_comparing_nothing_is_not_a_pass(tmp_path, body, said):
    verdict = judged(write_program(tmp_path, f"{VECTOR} x", body, "y"))
    assert (verdict.verified, verdict.cause) == (False, "unproved")
    assert said in verdict.summary


def test_other_inputs_are_tried_until_an_output_moves(tmp_path):
    body = f"{VECTOR} a = sub(x = x, y = fp32(100));\n{VECTOR} y = relu(x = a);"
    source = write_program(tmp_path, f"{VECTOR} x", body, "y")
    assert np.max(fed(source, "x")) > 100
    assert judged(source, inputs={"x": np.zeros(64)}).coverage["stood_in_for"] == ["y"]


def test_an_output_that_does_not_depend_on_the_inputs_may_be_constant(tmp_path):
    body = f"tensor<int32, [1]> n = shape(x = x);\ntensor<fp32, [2]> y = relu(x = {literal([1.0, 1.0])});"
    assert judged(write_program(tmp_path, f"{VECTOR} x", body, "n, y")).verified


@needs_shared
@pytest.mark.parametrize("name", ["silero_v6", "dtln_aec_128_part1", "token_duration", "transpose_encoder"])
def test_real_models_verify(tmp_path, name):
    source = sorted((SHARED / "corpus" / "models" / name).glob("*.ml*"))[0]
    assert mil2onnx.convert(source, tmp_path / "model.onnx").verified


@needs_shared
def test_a_real_model_with_nan_scales_says_so(tmp_path):
    with pytest.raises(mil2onnx.Error, match="NaN is stored in 200 of its constants") as raised:
        mil2onnx.convert(SHARED / "corpus/weightless/minilm.mlmodelc", tmp_path / "model.onnx", random_weights=True)
    assert raised.value.exit_code == 1


def test_a_large_fixed_tensor_does_not_keep_other_sizes_from_being_tried(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "SHAPE_WORK", 10_000)
    body = """
        tensor<fp32, [900000]> spread = tile(x = seed, reps = tensor<int32, [1]>([300000]));
        fp32 total = reduce_mean(x = spread);
        tensor<fp32, [?]> y = add(x = x, y = total);"""
    signature = "tensor<fp32, [3]> seed, tensor<fp32, [?]> x"
    source = write_program(tmp_path, signature, body, "y", attributes=ranges(x=([1], [[1, 64]])))
    assert max(map(len, fed(source, "x"))) == 64


def test_a_flexible_model_tried_at_one_size_says_so(tmp_path):
    body = f"{VECTOR} y = add(x = x, y = {weight(64)});"
    source = write_program(tmp_path, "tensor<fp32, [?]> x", body, "y", attributes=ranges(x=([64], [[2, 64]])))
    verdict = judged(source)
    assert verdict.verified and "only one size" in verdict.notes[-1]


def test_a_source_that_refuses_every_input_proves_nothing(tmp_path):
    body = f"""
        tensor<int32, [2]> square = mul(x = i, y = i);
        tensor<int32, [2]> beyond = add(x = square, y = int32(5));
        tensor<fp32, [2]> y = gather(x = {weight(5)}, indices = beyond);"""
    verdict = judged(write_program(tmp_path, "tensor<int32, [2]> i", body, "y"))
    assert (verdict.cause, verdict.trials) == ("unproved", [])
    assert "the source ran on none of the" in verdict.summary and "model.mil:6" in verdict.summary
