"""Attention becomes the runtime's kernel with `--target ort`, and ONNX's own op from opset 23."""

import numpy as np
import onnx
import pytest

import mil2onnx
from tests.llama import RECIPES
from tests.support import node_counts, relative_error

from .test_reassociate import cross_attention

HEADS, WIDTH = 4, 8
KERNELS = {"MultiHeadAttention": {"target": "ort"}, "Attention": {"opset": 23}}


def heads_of(w, name, batch, tokens, heads=HEADS):
    x = w.input(name, (batch, tokens, heads * WIDTH))
    cut = w.reshape(x, shape=[batch, -1, heads, WIDTH], result=(batch, tokens, heads, WIDTH))
    return w.transpose(cut, perm=[0, 2, 1, 3])


def attention(w, batch=2, tokens=5, masks=(), axis=-1, groups=HEADS):
    query = heads_of(w, "q", batch, tokens)
    keys, values = (heads_of(w, name, batch, 7, groups) for name in "kv")
    scores = w.matmul(query, keys, transpose_y=True)
    for number, shape in enumerate(masks):
        scores = w.add(scores, w.input(f"mask{number}", shape))
        scores = w.mul(scores, 0.7)
    weights = w.softmax(w.real_div(scores, 3.0), axis=axis)
    return w.transpose(w.matmul(weights, values), perm=[0, 2, 1, 3]), weights


def by_numpy(q, k, v, **masks):
    q, k, v = (x.reshape(*x.shape[:2], -1, WIDTH).swapaxes(1, 2) for x in (q, k, v))
    scores = q @ k.swapaxes(2, 3)
    for mask in masks.values():
        scores = (scores + mask) * 0.7
    weights = np.exp((scores - scores.max(-1, keepdims=True)) / 3)
    return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2)


def converted(w, folder, *outputs, **options):
    report = mil2onnx.convert(w.save(folder / "source", *outputs), folder / "out.onnx", **options)
    onnx.checker.check_model(folder / "out.onnx", full_check=True)
    assert report.verified
    return report, node_counts(folder / "out.onnx")


def error_against_numpy(w, folder, report, **given):
    shapes = {port.name: [size or 6 for size in port.type.shape] for port in report.signature.inputs}
    inputs = {name: w.random.standard_normal(shape) for name, shape in shapes.items()} | given
    (got,) = mil2onnx.load(folder / "out.onnx").predict(inputs).values()
    return relative_error(got, by_numpy(**inputs))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("batch", "tokens"), [(1, 5), (2, 5), (1, None), (2, None)])
def test_plain_attention_is_one_kernel_with_no_transpose(w, tmp_path, kernel, batch, tokens):
    report, counts = converted(w, tmp_path, attention(w, batch, tokens)[0], **KERNELS[kernel])
    assert (counts[kernel], counts["Softmax"], counts["Transpose"]) == (1, 0, 0)
    assert error_against_numpy(w, tmp_path, report) < 1e-6


@pytest.mark.parametrize("groups", [HEADS, 1])
@pytest.mark.parametrize("masks", [[(5, 7)], [(2, 1, 1, 7)], [(1, HEADS, 5, 1)], [(7,), (2, HEADS, 5, 7)]], ids=str)
def test_only_onnx_s_op_gets_masks(w, tmp_path, masks, groups):
    output = attention(w, masks=masks, groups=groups)[0]
    assert converted(w, tmp_path, output, target="ort")[1]["MultiHeadAttention"] == 0
    report, counts = converted(w, tmp_path, output, opset=23)
    assert (counts["Attention"], counts["Softmax"]) == (1, 0)
    assert error_against_numpy(w, tmp_path, report) < 1e-6


def test_a_query_that_sees_nothing_gets_the_mean(w, tmp_path):
    query, keys, values = (w.input(name, (1, 2, 3, WIDTH)) for name in "qkv")
    output = w.scaled_dot_product_attention(query=query, key=keys, value=values, attn_mask=w.input("mask", (3, 3)))
    assert converted(w, tmp_path, output, opset=23)[1]["Attention"] == 1
    inputs = {name: w.random.standard_normal(query.shape) for name in "qkv"}
    inputs["mask"] = np.full((3, 3), np.finfo(np.float32).min)
    (got,) = mil2onnx.load(tmp_path / "out.onnx").predict(inputs).values()
    assert relative_error(got, inputs["v"].mean(2, keepdims=True).repeat(3, 2)) < 1e-6


@pytest.mark.parametrize("miss", ["weights are returned", "softmax over the queries", "a mask adds queries"])
def test_what_only_looks_like_it_stays_plain(w, tmp_path, miss):
    changes = {"softmax over the queries": {"axis": 2}, "a mask adds queries": {"tokens": 1, "masks": [(5, 7)]}}
    outputs = attention(w, **changes.get(miss, {}))
    counts = converted(w, tmp_path, *outputs[: 2 if miss == "weights are returned" else 1], opset=23)[1]
    assert (counts["Attention"], counts["Softmax"]) == (0, 1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_few_queries_still_go_through_the_weights(w, tmp_path, kernel):
    counts = converted(w, tmp_path, cross_attention(w, None, frames=300, features=128)[0], **KERNELS[kernel])[1]
    assert (counts[kernel], counts["If"]) == (0, 2)


@pytest.mark.parametrize("kernel", KERNELS)
def test_in_fp16(w, tmp_path, kernel):
    assert converted(w, tmp_path, attention(w)[0], precision="fp16", **KERNELS[kernel])[1][kernel] == 1


@pytest.mark.parametrize("options", [{"opset": 23}, {"opset": 24, "precision": "fp16"}], ids=str)
@pytest.mark.parametrize("recipe", ["slices", "blend for each layer"])
def test_a_decoder_gets_all_three_of_onnx_s_ops(tmp_path, recipe, options):
    assert mil2onnx.convert(RECIPES[recipe].save(tmp_path), tmp_path / "out.onnx", **options).verified
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    counts = node_counts(tmp_path / "out.onnx")
    assert counts["Attention"] and counts["RotaryEmbedding"] and counts["RMSNormalization"]
    assert not counts["Softmax"] + counts["Sqrt"]
