"""The 16-bit integers that coremltools puts around a gather or a topk do not wrap, and the author's own do."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.mil.ir import Value
from mil2onnx.mil.types import TensorType
from samples.writer import Writer

LONG = 70_000
IDS = np.int32([3, 40_000, 69_999, -2])
RAMP = np.arange(LONG, dtype=np.float32)


def narrow(w, x, dtype="int16"):
    return w.cast(x, dtype=dtype)


def wide(w, x):
    return w.cast(x, dtype="int32")


def guarded(w, ids):
    """As coremltools 9.0 writes it."""
    index = wide(w, narrow(w, ids))
    return narrow(w, w.select(cond=w.greater_equal(index, 0), a=index, b=w.add(index, LONG)))


def best(w, x):
    """Its 16-bit indices."""
    topk = f'topk(x = {x.name}, output_indices_dtype = string("uint16"))'
    w.lines.append(f"tensor<fp32, [1]> top, tensor<uint16, [1]> best = {topk};")
    return Value("best", TensorType("uint16", (1,)))


def argmax(w, x):
    return w.reduce_argmax(x, keep_dims=True, output_dtype="uint16", like="uint16")


def measured(w, x):
    return wide(w, w.gather(narrow(w, w.shape(x, like="int32")), indices=[0]))


SLIPS = {
    "a size": (lambda w, x, ids: measured(w, x), [LONG]),
    "gathered numbers": (lambda w, x, ids: wide(w, w.gather(narrow(w, ids), indices=[2, 1])), IDS[[2, 1]]),
    "squeezed numbers": (lambda w, x, ids: w.cast(w.squeeze(narrow(w, ids)), dtype="fp32"), IDS),
    "indices": (lambda w, x, ids: w.gather_along_axis(x, indices=narrow(w, ids)), RAMP[IDS]),
    "unsigned indices": (lambda w, x, ids: w.gather(x, indices=narrow(w, ids, "uint16")), RAMP[IDS]),
    "guarded indices": (lambda w, x, ids: w.gather(x, indices=guarded(w, ids)), RAMP[IDS]),
    "coordinates": (lambda w, x, ids: w.gather_nd(x, indices=narrow(w, w.expand_dims(ids, axes=[1]))), RAMP[IDS]),
    "topk": (lambda w, x, ids: wide(w, w.reverse(best(w, x))), [LONG - 1]),
    "topk into a gather": (lambda w, x, ids: w.gather(x, indices=best(w, x)), [LONG - 1]),
    "argmax": (lambda w, x, ids: wide(w, argmax(w, x)), [LONG - 1]),
}
WRAPPED = IDS.astype(np.int16)
UNLISTED = {
    "cast straight back": (lambda w, x, ids: wide(w, narrow(w, ids)), WRAPPED),
    "moved and cast back": (lambda w, x, ids: wide(w, w.reverse(narrow(w, ids))), WRAPPED[::-1]),
    "gathered and computed on": (lambda w, x, ids: wide(w, w.abs(w.gather(narrow(w, ids), indices=[1]))), [25536]),
    "gathered and returned": (lambda w, x, ids: w.gather(narrow(w, ids), indices=[1]), WRAPPED[[1]]),
    "wrapped and then gathered at": (lambda w, x, ids: w.gather(x, indices=wide(w, narrow(w, ids))), RAMP[WRAPPED]),
    "a hash table": (
        lambda w, x, ids: w.gather(RAMP[: 1 << 16], indices=narrow(w, ids, "uint16")),
        IDS.astype(np.uint16),
    ),
    "a size that fits": (lambda w, x, ids: measured(w, ids), [len(IDS)]),
    "an index that counts from the end": (
        lambda w, x, ids: w.gather(RAMP[:9], indices=narrow(w, w.gather(ids, indices=[3]), "uint16")),
        [7],
    ),
}


def kinds(source):
    return {repair.kind for repair in read.load(source).functions["main"].repairs}


@pytest.mark.parametrize("name", SLIPS | UNLISTED)
def test_values(tmp_path, name):
    build, want = (SLIPS | UNLISTED)[name]
    w = Writer(dtype="fp32")
    y = build(w, w.input("x", (None,)), w.input("ids", IDS.shape, "int32"))
    source = w.save(tmp_path, y)
    assert kinds(source) == ({"narrow_integers"} if name in SLIPS else set())
    for engine in ("reference", "cpu"):
        np.testing.assert_array_equal(mil2onnx.load(source, engine).predict({"x": RAMP, "ids": IDS})[y.name], want)


@pytest.mark.parametrize(("most", "listed"), [(32_767, set()), (32_768, {"narrow_integers"})])
def test_a_size_is_listed_only_if_its_declared_range_can_wrap(tmp_path, most, listed):
    w = Writer(dtype="fp32")
    ranges = "tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>"
    w.attributes = f'[FlexibleShapeInformation = tuple<{ranges}>((("RangeDims", {{{{"x", [[1, {most}]]}}}})))] '
    y = measured(w, w.relu(w.input("x", (None,))))
    assert kinds(w.save(tmp_path, y)) == listed
