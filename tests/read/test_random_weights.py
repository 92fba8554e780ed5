import hashlib

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read, reference
from mil2onnx.mil.signature import Signature
from mil2onnx.mil.types import NUMPY, TensorType, is_float
from mil2onnx.random_weights import fill_missing_weights
from mil2onnx.random_weights.distribution import Distribution, Mask, Palette, default_distribution
from mil2onnx.random_weights.draws import RandomConstant
from tests.support import SHARED, needs_shared, relative_error, write_program

from . import build as b
from . import models as m


def size(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def load_filled(path):
    program = read.load(path, allow_missing_weights=True)
    fill_missing_weights(program)
    return program


def predict(path, **inputs):
    return mil2onnx.load(path, "reference", random_weights=True).predict(inputs)


def test_every_form_of_weight_keeps_activations_near_one(tmp_path):
    # With a mean in the input, a mean in the weights would show.
    x = np.random.default_rng(0).uniform(0, 1.7, (8, 512))
    outputs = predict(b.write(tmp_path, {"model.mil": m.compressed_text(512)}), x=x)
    assert {name: size(y) for name, y in outputs.items()} == pytest.approx(dict.fromkeys(outputs, 1), abs=0.2)


def test_the_bytes_drawn_are_those_of_the_first_release(tmp_path):
    """A model converted with random weights is verified by drawing them again."""
    program = load_filled(b.write(tmp_path, {"model.mil": m.compressed_text(64)}))
    drawn = b"".join(value.constant.array().tobytes() for value in program.functions["main"].constants())
    assert hashlib.sha256(drawn).hexdigest()[:16] == "f7bacf58b39c96f7"


def test_random_weights_are_declared_repeatable_and_only_for_what_is_missing(tmp_path):
    b.write(tmp_path, {"model.mil": m.linear_text()})
    assert load_filled(tmp_path).random_weights
    np.testing.assert_equal(predict(tmp_path, **m.INPUTS), predict(tmp_path, **m.INPUTS))
    assert not load_filled(b.write(tmp_path, m.COMPILED)).random_weights
    assert predict(tmp_path, **m.INPUTS)["y"].tolist() == m.ANSWER


@pytest.mark.parametrize(
    ("dtype", "distribution"),
    [
        *[(dtype, Distribution(0, 1)) for dtype in ("fp16", "fp32", "bf16", "fp8e4m3fn", "int4", "int32")],
        ("uint3", Distribution(4, 2)),
        ("uint6", Distribution(is_raw_bits=True)),
        ("fp16", Distribution(0, 1, palette=Palette(8, 3))),
        ("uint1", Distribution(mask=Mask(777, 1_000_001))),
    ],
)
def test_any_range_reads_as_part_of_the_whole(dtype, distribution):
    constant = RandomConstant(TensorType(dtype, (1_000_001,)), 5, distribution)
    whole = constant.array()
    for start, stop in ((0, 1), (3, 3), (13, 4099), (196_001, 400_003), (999_990, 1_000_001)):
        np.testing.assert_array_equal(constant.flat(start, stop), whole[start:stop])
    if distribution.mask:
        assert whole.sum() == 777
    elif not distribution.is_raw_bits:
        assert (whole.mean(dtype="f8"), whole.std(dtype="f8")) == pytest.approx(
            (distribution.mean, distribution.std), abs=0.15
        )


def test_a_huge_weight_is_made_only_where_it_is_read():
    constant = RandomConstant(TensorType("fp32", (2**17, 2**17)), 0, default_distribution("fp32"))
    assert constant.rows(2**17 - 1, 2**17).std() == pytest.approx(0.5, abs=0.05)


def _weight(index, *shape):
    return b.blob(f"tensor<fp32, {list(shape)}>", 64 * index)


@pytest.mark.parametrize("activation", ["relu", "silu", "tanh"])
def test_a_deep_network_without_norms_neither_fades_nor_overflows(tmp_path, activation):
    type, lines = "tensor<fp32, [16, 128]>", []
    for n in range(1, 41):
        lines += [
            f"{type} l{n} = linear(weight = {_weight(n, 128, 128)}, x = h{n - 1});",
            f"{type} s{n} = add(x = l{n}, y = h{n - 1});" if n % 2 else f"{type} s{n} = identity(x = l{n});",
            f"{type} h{n} = {activation}(x = s{n});",
        ]
    path = write_program(tmp_path, f"{type} h0", "\n".join(lines), "h40")
    assert 0.02 < size(predict(path, h0=np.random.default_rng(0).standard_normal((16, 128)))["h40"]) < 50


def test_attention_is_not_sharp_when_its_scale_was_folded_into_a_weight(tmp_path):
    body = f"""
        tensor<fp32, [32, 256]> q = linear(weight = {_weight(1, 256, 256)}, x = x);
        tensor<fp32, [32, 256]> k = linear(weight = {_weight(2, 256, 256)}, x = x);
        tensor<fp32, [32, 32]> scores = matmul(transpose_y = bool(true), x = q, y = k);
        tensor<fp32, [32, 32]> shares = softmax(x = scores);
    """
    path = write_program(tmp_path, "tensor<fp32, [32, 256]> x", body, "scores, shares")
    assert 1 < size(predict(path, x=np.random.default_rng(0).standard_normal((32, 256)))["scores"]) < 2


def test_variances_divisors_indices_and_stored_settings_are_valid(tmp_path):
    indices = b.blob("tensor<int32, [50]>", 256)
    body = f"""
        tensor<fp32, [1, 12, 1, 1, 1]> n = batch_norm(mean = {_weight(1, 12)}, variance = {_weight(2, 12)}, x = x);
        tensor<fp32, [1, 12, 1, 1, 1]> d = real_div(x = n, y = {_weight(3, 12, 1, 1, 1)});
        tensor<fp32, [1, 50, 1, 1, 1]> g = gather(axis = int32(1), indices = {indices}, x = d);
        tensor<fp32, [1, 50, 1, 1, 4]> y = pad(pad = {b.blob("tensor<int32, [10]>", 320)}, x = g);
    """
    path = write_program(tmp_path, "tensor<fp32, [1, 12, 1, 1, 1]> x", body, "y")
    y = predict(path, x=np.ones((1, 12, 1, 1, 1)))["y"]
    assert 0.5 < y.sum(-1).min() < y.sum(-1).max() < 2
    assert len(np.unique(y)) > 8


@needs_shared
@pytest.mark.parametrize("name", ["dtln_aec_128_part2.mlmodel", "kokoro_duration.mlmodel", "deepfilternet3.mlmodelc"])
def test_published_programs_follow_their_inputs_without_chaos(name):
    function = load_filled(SHARED / "corpus/weightless" / name).functions["main"]

    def run(nudge):
        inputs = {}
        for port in Signature.of(function).inputs:
            noise, change = np.random.default_rng(0).standard_normal((2, *port.default_shape))
            values = noise + nudge * change if is_float(port.type.dtype) else np.ones_like(noise)
            inputs[port.name] = values.astype(NUMPY[port.type.dtype])
        return np.concatenate([y.ravel() for y in reference.run(function, inputs)[0].values() if y.dtype.kind == "f"])

    assert 1e-4 < relative_error(run(0.01), run(0)) < 0.05
