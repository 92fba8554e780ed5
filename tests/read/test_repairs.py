"""Exporters' mistakes are repaired and listed, and a program that has a meaning keeps it."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import mil2onnx
from mil2onnx import read
from mil2onnx.cli import main
from samples.writer import Typed, Writer
from tests.support import write_program

INF, LOWEST = np.inf, np.finfo(np.float32).min
SIZE = 4
SCORES = np.random.default_rng(0).standard_normal((SIZE, SIZE)).astype(np.float16)
KEPT = np.array([[1, 1, 1, 0], [0, 1, 0, 1], [1, 1, 1, 1], [0, 0, 0, 0]], np.int32)  # the last row is wholly masked
INPUTS = {"scores": SCORES, "kept": KEPT}
ABOVE = np.triu(np.ones((SIZE, SIZE), bool), 1)
engines = pytest.mark.parametrize("engine", ["reference", "cpu"])


def original(masked):
    """What the network gave before the cast to fp16."""
    scores = SCORES.astype(np.float32) + masked * LOWEST
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def start():
    w = Writer()
    scores, kept = w.input("scores", SCORES.shape), w.input("kept", KEPT.shape, "int32")
    return w, scores, w.sub(1.0, w.cast(kept, dtype="fp16"), name="dropped")


def fill(w, value):
    return w.fill(shape=w.shape(w.inputs[0], like="int32"), value=value, like="fp16", result=(None, None))


def palette(w):
    indices, table = Typed(np.ones((SIZE, SIZE)), "uint1"), np.reshape([0, -INF], (1, 1, 2, 1))
    return w.constexpr_lut_to_dense(indices=indices, lut=table, result=(SIZE, SIZE))


def twice(w, scores, mask):
    bias = w.mul(mask, -INF)
    return w.add(w.add(scores, bias), bias)


def also_compared(w, scores, mask):
    """A comparison makes the engines round what leads to it."""
    product = w.mul(mask, -INF)
    return w.select(cond=w.equal(product, 0.0), a=scores, b=product)


def booleans(w):
    return w.cast(w.equal(w.inputs[1], 0), dtype="fp16")


SPELLINGS = {
    "plain": lambda w, s, m: w.add(s, w.mul(m, -INF)),
    "swapped": lambda w, s, m: w.add(w.mul(-INF, m), s),
    "subtracted": lambda w, s, m: w.sub(s, w.mul(m, INF)),
    "product negated": lambda w, s, m: w.add(s, w.mul(w.mul(m, INF), -1.0)),
    "factor negated": lambda w, s, m: w.add(s, w.mul(m, w.sub(0.0, INF))),
    "mask negated": lambda w, s, m: w.add(s, w.mul(w.mul(m, -1.0), INF)),
    "booleans": lambda w, s, m: w.add(s, w.mul(booleans(w), -INF)),
    "selected flags": lambda w, s, m: w.add(s, w.mul(w.select(cond=w.equal(w.inputs[1], 0), a=1.0, b=0.0), -INF)),
    "vector": lambda w, s, m: w.add(s, w.mul(m, [-INF] * SIZE)),
    "weight file": lambda w, s, m: w.add(s, w.mul(m, np.full((SIZE, SIZE), -INF))),
    "palette": lambda w, s, m: w.add(s, w.mul(m, palette(w))),
    "fill": lambda w, s, m: w.add(s, w.mul(m, fill(w, -INF))),
    "fill_like": lambda w, s, m: w.add(s, w.mul(w.fill_like(ref_tensor=m, value=-INF), m)),
    "expanded": lambda w, s, m: w.add(s, w.mul(m, w.tile(w.reshape([-INF], shape=[1, 1]), reps=[SIZE, 1]))),
    "cast infinity": lambda w, s, m: w.add(s, w.mul(m, w.cast(np.float32(-INF), dtype="fp16"))),
    "cast overflows": lambda w, s, m: w.add(s, w.mul(m, w.cast(np.float32(-1e9), dtype="fp16"))),
    "product overflows": lambda w, s, m: w.add(s, w.mul(m, w.mul(-60000.0, 60000.0))),
    "in fp32": lambda w, s, m: w.add(s, w.cast(w.mul(w.cast(m, dtype="fp32"), np.float32(-INF)), dtype="fp16")),
    "added twice": twice,
    "bounded": lambda w, s, m: w.maximum(w.add(s, w.mul(m, -INF)), np.float16(-INF)),
    "masked again": lambda w, s, m: w.select(cond=w.greater(s, 99.0), a=-INF, b=w.add(s, w.mul(m, -INF))),
}


def kinds(source):
    return [repair.kind for repair in read.load(source).functions["main"].repairs]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_mask_times_infinity_gives_what_the_finite_number_gave(tmp_path, spelling):
    w, scores, mask = start()
    source = w.save(tmp_path, w.softmax(SPELLINGS[spelling](w, scores, mask), name="y"))
    assert kinds(source) == ["infinite_mask"]
    for engine in ("reference", "cpu"):
        np.testing.assert_allclose(mil2onnx.load(source, engine).predict(INPUTS)["y"], original(1 - KEPT), atol=1e-3)
    # onnx's own evaluator computes in real fp16, as a GPU does.
    mil2onnx.convert(source, tmp_path / "half.onnx", precision="fp16", verify=False)
    (half,) = ReferenceEvaluator(str(tmp_path / "half.onnx")).run(None, INPUTS)
    np.testing.assert_allclose(half, original(1 - KEPT), atol=2e-3)


@engines
@pytest.mark.parametrize("triangle", ["stored", "cut from a fill"])
def test_a_causal_mask_times_a_mask(tmp_path, engine, triangle):
    w, scores, mask = start()
    if triangle == "stored":
        causal = np.where(ABOVE, -INF, 0)
    else:
        filled = fill(w, -INF)
        causal = w.sub(filled, w.band_part(filled, lower=-1, upper=0))
    source = w.save(tmp_path, w.softmax(w.add(scores, w.mul(causal, mask)), name="y"))
    got = mil2onnx.load(source, engine).predict(INPUTS)["y"]
    np.testing.assert_allclose(got, original(ABOVE & (KEPT == 0)), atol=1e-3)


@engines
def test_a_repaired_mask_that_is_rounded_has_no_nan(tmp_path, engine):
    w, scores, mask = start()
    source = w.save(tmp_path, w.softmax(also_compared(w, scores, mask), name="y"))
    np.testing.assert_allclose(
        mil2onnx.load(source, engine).predict(INPUTS)["y"][:3], original(1 - KEPT)[:3], atol=1e-3
    )


@engines
def test_a_float_mask_of_fused_attention(tmp_path, engine):
    w = Writer()
    scores, dropped = w.input("scores", (1, SIZE, SIZE)), w.input("dropped", (1, SIZE, SIZE))
    identity = np.eye(SIZE)[None]
    attention = {"query": scores, "key": identity * SIZE**0.5, "value": identity, "attn_mask": w.mul(dropped, -INF)}
    source = w.save(tmp_path, w.scaled_dot_product_attention(**attention, name="y"))
    got = mil2onnx.load(source, engine).predict({"scores": SCORES[None], "dropped": 1 - KEPT[None]})["y"]
    np.testing.assert_allclose(got[0], original(1 - KEPT), atol=1e-3)


@engines
def test_masks_with_no_softmax_and_other_users_of_the_infinity(tmp_path, engine):
    w, scores, mask = start()
    infinity = w.const(-INF)
    floats = w.sub(1.0, w.input("floats", KEPT.shape))
    outputs = (
        w.mul(mask, infinity, name="bias"),
        w.add(scores, w.mul(floats, infinity), name="logits"),
        w.cast(w.add(scores, infinity), dtype="fp32", name="other"),
    )
    got = mil2onnx.load(w.save(tmp_path, *outputs), engine).predict(INPUTS | {"floats": KEPT})
    np.testing.assert_array_equal(got["bias"], np.where(KEPT, 0, -INF))
    np.testing.assert_array_equal(got["logits"], np.where(KEPT, SCORES, -INF))
    assert (got["other"] == -INF).all()


@engines
def test_a_mask_in_a_branch(tmp_path, engine):
    body = """
        fp16 lowest = const()[val = fp16(-inf)];
        tensor<fp16, [3]> z = cond(pred = p)
            { tensor<fp16, [3]> a = mul(x = m, y = lowest); } -> (a)
            { tensor<fp16, [3]> b = identity(x = m); } -> (b);
        tensor<fp16, [3]> y = softmax(x = z);
    """
    source = write_program(tmp_path, "bool p, tensor<fp16, [3]> m", body, "y")
    assert mil2onnx.load(source, engine).predict({"p": True, "m": [0, 1, 0]})["y"].tolist() == [0.5, 0, 0.5]


def without_nans(w, x):
    return w.select(cond=w.not_equal(x, x), a=0.0, b=x)


def where_negative(w, x, otherwise):
    return w.select(cond=w.less(x, 0.0), a=x, b=otherwise)


MEANINGFUL = {
    "the sign of a number": lambda w, s, m: w.tanh(w.mul(s, INF)),
    "a step": lambda w, s, m: w.sigmoid(w.mul(w.sub(1.0, s), INF)),
    "an infinity that is returned": lambda w, s, m: w.mul(s, INF),
    "a mask by selection": lambda w, s, m: w.softmax(w.select(cond=w.equal(m, 0.0), a=s, b=-INF)),
    "a scaled constant mask": lambda w, s, m: w.softmax(w.add(s, w.mul(np.where(ABOVE, -INF, 0), 0.5))),
    "scaled masked scores": lambda w, s, m: w.softmax(w.mul(w.add(s, np.where(ABOVE, -INF, 0)), w.exp(s))),
    "a finite mask": lambda w, s, m: w.softmax(w.add(s, w.mul(m, -65504.0))),
    "a mask that overflows": lambda w, s, m: w.softmax(w.add(s, w.mul(w.mul(m, -65504.0), 2.0))),
    "NaN that is selected away": lambda w, s, m: w.select(cond=w.equal(m, 0.0), a=s, b=w.mul(m, -INF)),
    "NaN that is tested for": lambda w, s, m: w.not_equal(*[w.mul(m, INF)] * 2),
    "NaN that is replaced": lambda w, s, m: w.softmax(w.add(s, without_nans(w, w.mul(m, -INF)))),
    "NaN that is replaced in the scores": lambda w, s, m: w.softmax(without_nans(w, w.add(s, w.mul(m, -INF)))),
    "NaN that fails a comparison": lambda w, s, m: w.softmax(where_negative(w, w.mul(m, -INF), s)),
    "scores that are selected": lambda w, s, m: w.softmax(w.select(cond=w.equal(m, 0.0), a=s, b=twice(w, s, m))),
    "signs": lambda w, s, m: w.minimum(s, w.mul(w.select(cond=w.equal(m, 0.0), a=1.0, b=-1.0), INF)),
    "a divisor": lambda w, s, m: w.softmax(w.real_div(s, w.mul(w.exp(s), INF))),
    "a temperature": lambda w, s, m: w.softmax(w.add(s, w.mul(np.where(ABOVE, -INF, 0), w.input("t", (1,))))),
    "empty rows that are replaced": lambda w, s, m: without_nans(w, w.softmax(w.mul(w.exp(s), np.triu(SCORES - INF)))),
}


@pytest.mark.parametrize("program", MEANINGFUL)
def test_a_program_with_a_meaning_is_left_alone(tmp_path, program):
    w, scores, mask = start()
    assert kinds(w.save(tmp_path, MEANINGFUL[program](w, scores, mask))) == []


NOT_SLIPS = {
    "a count of -1 / -1": """
        tensor<int32, [2]> wanted = concat(axis = int32(0), values = (int32(2), int32(-1)));
        tensor<int32, [2]> reps = real_div(x = wanted, y = tensor<int32, [2]>([1, -1]));
        tensor<fp16, [2, ?]> y = tile(reps = reps, x = x);""",
    "a select whose size is left unknown": """
        tensor<fp16, [1, ?]> y = select(cond = tensor<bool, [1, 2]>([[true, false]]), a = x, b = x);""",
}


@pytest.mark.parametrize("program", NOT_SLIPS)
def test_sizes_with_a_meaning_are_left_alone(tmp_path, program):
    assert kinds(write_program(tmp_path, "tensor<fp16, [1, ?]> x", NOT_SLIPS[program], "y")) == []


def test_inspect_still_needs_no_weight_file(tmp_path):
    w, scores, mask = start()
    source = w.save(tmp_path, w.softmax(SPELLINGS["weight file"](w, scores, mask)))
    shutil.rmtree(source / "weights")
    assert mil2onnx.inspect(source).repairs == []


ALL_KINDS = """
    tensor<int32, [2]> wanted = concat(axis = int32(0), values = (int32(2), int32(-1)));
    tensor<int32, [2]> reps = real_div(x = wanted, y = tensor<int32, [2]>([1, 3]));
    tensor<fp16, [2, 3]> rows = tile(reps = reps, x = x);
    tensor<bool, [2, 3]> is_large = greater(x = rows, y = fp16(0.5));
    fp16 flags = select(cond = is_large, a = fp16(1), b = fp16(0));
    fp16 bias = mul(x = flags, y = fp16(-inf));
    tensor<fp16, [2, 3]> masked = add(x = rows, y = bias);
    tensor<fp16, [2, 3]> y = softmax(x = masked);
    tensor<int16, [1]> narrow = cast(x = ids, dtype = string("int16"));
    int16 picked = squeeze(x = narrow);
    int32 id = cast(x = picked, dtype = string("int32"));
"""


def test_every_report_and_the_metadata_list_the_repairs(tmp_path, capsys):
    source = str(write_program(tmp_path, "tensor<fp16, [1, 3]> x, tensor<int32, [1]> ids", ALL_KINDS, "y, id"))
    model, page = str(tmp_path / "m.onnx"), tmp_path / "m.html"
    expected = [
        ("select_shape", "flags", "model.mil:8"),
        ("narrow_integers", "narrow", "model.mil:12"),
        ("expanded_axis", "rows", "model.mil:6"),
        ("infinite_mask", "bias", "model.mil:9"),
    ]

    def listed(repairs):
        return [(repair["kind"], repair["name"], repair["where"]) for repair in repairs]

    commands = (["convert", source, model, "--report", str(page)], ["verify", source, model], ["inspect", source])
    for command in (*commands, ["inspect", model]):
        assert main(command) == 0
        text = capsys.readouterr().out
        assert text.count("repaired") == 4 and "'bias' (model.mil:9): a mask was multiplied by an infinity" in text
        assert main([*command, "--json"]) == 0
        assert listed(json.loads(capsys.readouterr().out)["repairs"]) == expected
    assert all(f"<td>{name}</td><td>{where}</td>" in page.read_text() for _, name, where in expected)
    (record,) = onnx.load(model).metadata_props
    assert listed(json.loads(record.value)["repairs"]) == expected
