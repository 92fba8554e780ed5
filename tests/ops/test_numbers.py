"""Where rounding decides a result, and where a runtime's approximation would be magnified.

The right values come from NumPy's float16, from ml_dtypes and from float64.
"""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import mil2onnx
from mil2onnx import compiler, read, reference
from mil2onnx.mil.ir import Value
from mil2onnx.mil.types import TensorType
from samples.writer import Writer

from ..support import node_counts, write_program
from .engines import converted

THIRD = np.float16(1 / 3)
COUNTS = np.arange(-60, 600).astype(np.float16)


def on_every_engine(w, folder, output, **inputs):
    source = w.save(folder / "model", output) / "model.mil"
    models = [mil2onnx.load(source, provider="reference"), converted(source, False), converted(source, True)]
    return [model.predict(inputs)[output.name] for model in models]


JUMPS = {
    "floor": (lambda w, q: w.floor(q), np.floor),
    "ceil": (lambda w, q: w.ceil(q), np.ceil),
    "round": (lambda w, q: w.round(w.add(q, 0.5)), lambda q: np.rint(q + np.float16(0.5))),
    "cast": (lambda w, q: w.cast(q, dtype="int32"), lambda q: q.astype(np.int32)),
    "floor_div": (lambda w, q: w.floor_div(q, 2.0), lambda q: q // np.float16(2)),
    "mod": (lambda w, q: w.mod(q, 2.0), lambda q: np.fmod(q, np.float16(2))),
    "greater_equal": (lambda w, q: w.greater_equal(q, 3.0), lambda q: q >= 3),
    "less": (lambda w, q: w.less(q, 3.0), lambda q: q < 3),
    "equal": (lambda w, q: w.equal(q, 3.0), lambda q: q == 3),
    "sign": (lambda w, q: w.sign(w.sub(q, 1.0)), lambda q: np.sign(q - np.float16(1))),
    "through moves": (lambda w, q: w.floor(w.reverse(w.relu(q))), lambda q: np.floor(np.maximum(q, 0)[::-1])),
    "through fp32": (lambda w, q: w.floor(w.cast(q, dtype="fp32")), np.floor),
    "a long chain": (
        lambda w, q: w.floor(w.real_div(w.mul(w.add(q, 0.1), 7.0), 0.7)),
        lambda q: np.floor((q + np.float16(0.1)) * np.float16(7) / np.float16(0.7)),
    ),
}


@pytest.mark.parametrize("name", JUMPS)
def test_a_jump_gets_what_float16_gives(tmp_path, name):
    build, expected = JUMPS[name]
    w = Writer()
    y = build(w, w.mul(w.input("x", COUNTS.shape), THIRD))
    for got in on_every_engine(w, tmp_path, y, x=COUNTS):
        np.testing.assert_array_equal(got, expected(COUNTS * THIRD))


@pytest.mark.parametrize("size", [3, 9, 300])
def test_a_third_of_a_flexible_size(tmp_path, size):
    w = Writer()
    x = w.input("x", (None,))
    third = w.cast(w.mul(w.cast(w.shape(x, like="int32"), dtype="fp16"), THIRD), dtype="int32")
    y = w.slice_by_index(x, begin=[0], end=third)
    assert {len(got) for got in on_every_engine(w, tmp_path, y, x=np.ones(size))} == {size // 3}
    fixed = mil2onnx.convert(tmp_path / "model", tmp_path / "fixed.onnx", shape={"x": [size]}, verify=False)
    assert fixed.to_json()["signature"]["outputs"][0]["shape"] == [size // 3]


def test_a_loop_counts_in_float16(tmp_path):
    w = Writer()
    w.input("x", ())
    w.lines.append("""
        fp16 y = while_loop(loop_vars = (x))
        (fp16 a) { bool more = less(x = a, y = fp16(30)); } -> (more)
        (fp16 b) { fp16 next = add(x = b, y = fp16(0.1)); } -> (next);""")
    want = np.float16(0)
    while want < 30:
        want += np.float16(0.1)
    assert on_every_engine(w, tmp_path, Value("y", TensorType("fp16", ())), x=0) == [want] * 3


SQUARED = np.float16([300, 10.01, -0.3, 45.3])
WIDE_SQUARES = SQUARED.astype(np.float32) ** 2
# Each makes `v` from `x`, with the squares in it.
SHARED = {
    "plain": "T v = mul(x = x, y = x);",
    "moved": "T s = mul(x = x, y = x); T r = reverse(x = s); T v = reverse(x = r);",
    "split": """T s = mul(x = x, y = x);
        tensor<fp16, [2]> a, tensor<fp16, [2]> b = split(x = s, num_splits = int32(2), axis = int32(0));
        T v = concat(values = (a, b), axis = int32(0));""",
    "branch": """fp16 m = reduce_max(x = x); bool p = greater(x = m, y = fp16(0));
        T v = cond(pred = p) { T a = mul(x = x, y = x); } -> (a) { T b = identity(x = x); } -> (b);""",
    "loop": """int32 n, T v = while_loop(loop_vars = (int32(0), x))
        (int32 i, T a) { bool more = less(x = i, y = int32(1)); } -> (more)
        (int32 j, T b) { int32 k = add(x = j, y = int32(1)); T c = mul(x = b, y = b); } -> (k, c);""",
}


@pytest.mark.parametrize("name", SHARED)
def test_only_the_jump_gets_the_rounded_value(tmp_path, name):
    body = f"""{SHARED[name]}
        T third = mul(x = v, y = fp16(0x1.554p-2));
        T whole = floor(x = third);
        tensor<fp32, [4]> wide = cast(x = third, dtype = string("fp32"));"""
    source = write_program(tmp_path, "tensor<fp16, [4]> x", body.replace("T ", "tensor<fp16, [4]> "), "whole, wide")
    for model in (mil2onnx.load(source, "reference"), converted(source, False), converted(source, True)):
        got = model.predict({"x": SQUARED})
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(got["whole"], np.floor(SQUARED * SQUARED * THIRD))
        np.testing.assert_allclose(got["wide"], WIDE_SQUARES * np.float32(THIRD), rtol=1e-6)


FRACTIONS = np.float16([0.3, 1.7, -2.4, 2.5, 100.6, -7.75, 0.001])
# Each is written once, for MIL and for NumPy.
MAGIC = {
    "whole numbers": lambda m, x: m.sub(m.add(x, 1536.0), 1536.0),
    "added twice": lambda m, x: m.add(-1100.0, m.add(1100.0, x)),
    "subtracted first": lambda m, x: m.add(m.sub(x, 1536.0), 1536.0),
    "mirrored": lambda m, x: m.sub(1536.0, m.sub(1536.0, x)),
    "quarters": lambda m, x: m.sub(m.add(m.mul(x, 0.7), 384.0), 384.0),
    "clipped": lambda m, x: m.sub(m.clip(m.add(x, 1536.0), alpha=1530.0, beta=1600.0), 1536.0),
}
NOT_MAGIC = {
    "a small shift": lambda m, x: m.sub(m.add(x, 1.0), 1.0),
    "a mean of pixels": lambda m, x: m.add(m.sub(x, 127.5), 127.5),
    "two shifts": lambda m, x: m.sub(m.add(x, 1536.0), 1500.0),
    "the same sign": lambda m, x: m.add(m.add(x, 1536.0), 1536.0),
    "scaled up and down": lambda m, x: m.mul(m.mul(m.mul(x, 512.0), 256.0), 2.0**-10),
    "scaled up": lambda m, x: m.mul(m.mul(x, 512.0), 256.0),
    "scaled by the largest number and back": lambda m, x: m.mul(m.mul(m.mul(x, 65504.0), 2.0), 2.0**-14),
    "large constants": lambda m, x: m.mul(m.mul(x, m.mul(512.0, 256.0)), 2.0**-10),
}


def in_numpy(dtype):
    def stored(function):
        return lambda *operands: function(*(np.float16(x).astype(dtype) if type(x) is float else x for x in operands))

    def clip(x, alpha, beta):
        return np.clip(x, dtype(alpha), dtype(beta))

    return SimpleNamespace(add=stored(np.add), sub=stored(np.subtract), mul=stored(np.multiply), clip=clip)


@pytest.mark.parametrize("name", MAGIC | NOT_MAGIC)
def test_a_sum_is_rounded_only_where_that_is_all_it_is_for(tmp_path, name):
    build, dtype = (MAGIC | NOT_MAGIC)[name], np.float16 if name in MAGIC else np.float32
    w = Writer()
    y = w.cast(build(w, w.input("x", FRACTIONS.shape)), dtype="fp32")
    for got in on_every_engine(w, tmp_path, y, x=FRACTIONS):
        np.testing.assert_allclose(got, build(in_numpy(dtype), FRACTIONS.astype(dtype)), rtol=1e-6, atol=2e-5)


def _flags(w, x):
    return w.cast(w.greater(x, 0.0), dtype="fp16")


MASKS = {
    "floats": (lambda w, x: w.mul(w.mul(x, -65504.0), 2.0), -np.inf),
    "flags": (lambda w, x: w.mul(w.mul(_flags(w, x), -512.0), 256.0), -np.inf),
    "cast": (lambda w, x: w.cast(w.mul(_wide(w, x), np.float32(-1e9)), dtype="fp16"), -np.inf),
    "selected": (lambda w, x: w.select(cond=w.greater(x, 0.0), a=w.cast(np.float32(-1e6), dtype="fp16"), b=x), -np.inf),
    "flags that are scaled back": (lambda w, x: w.mul(w.mul(w.mul(_flags(w, x), 512.0), 256.0), 2.0**-10), 128),
    "flags under a root": (lambda w, x: w.sqrt(w.mul(w.mul(_flags(w, x), 512.0), 512.0)), 512),
}


@pytest.mark.parametrize("name", MASKS)
def test_only_a_mask_overflows(tmp_path, name):
    build, masked = MASKS[name]
    w = Writer()
    for got in on_every_engine(w, tmp_path, _wide(w, build(w, w.input("x", (2,)))), x=[0, 1]):
        assert got.tolist() == [0, masked]


def test_nothing_is_rounded_where_nothing_jumps(tmp_path):
    w = Writer()
    y = w.cast(w.mul(w.input("x", (1,)), THIRD), dtype="fp32")
    assert on_every_engine(w, tmp_path, y, x=[3]) == [3 * np.float32(THIRD)] * 3


NARROW = {"bf16": ml_dtypes.bfloat16, "fp8e4m3fn": ml_dtypes.float8_e4m3fn, "fp8e5m2": ml_dtypes.float8_e5m2}


def around_every_tie(narrow):
    """Each number of a type, the points half-way between neighbours, and the fp32 numbers next to those."""
    codes = np.arange(1 << 8 * np.dtype(narrow).itemsize).astype(f"u{np.dtype(narrow).itemsize}")
    with np.errstate(all="ignore"):
        numbers = np.unique(codes.view(narrow).astype(np.float64))
        numbers = numbers[np.isfinite(numbers) & (np.abs(numbers) > 1e-30)]
        beyond = 2 * numbers[-1] - numbers[-2]
        extended = np.concatenate([[-beyond], numbers, [beyond]])
        ties = ((extended[1:] + extended[:-1]) / 2).astype(np.float32)
        near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    points = np.concatenate([numbers, ties, *near, [np.inf, -np.inf, np.nan, 3e38, 1e-9]]).astype(np.float32)
    return points[~(np.abs(points) < 1e-30) | (points == 0)]


@pytest.mark.parametrize("dtype", ["fp16", *NARROW])
def test_a_cast_rounds_to_the_nearest_even(tmp_path, dtype):
    narrow = NARROW.get(dtype, np.float16)
    x, w = around_every_tie(narrow), Writer(dtype="fp32")
    y = w.cast(w.cast(w.input("x", x.shape), dtype=dtype), dtype="fp32")
    with np.errstate(all="ignore"):
        want = x.astype(narrow).astype(np.float32)
    if dtype == "fp16":  # which is rounded only before a jump
        y, want = w.thresholded_relu(y, alpha=-np.inf), np.where(want >= -np.inf, want, 0)
        x[np.isnan(x)] = 0
    for got in on_every_engine(w, tmp_path, y, x=x):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("dtype", "want"),
    [("fp8e4m3fn", [0.3125, -18, 448, -448]), ("fp8e5m2", [0.3125, -16, 1024, -57344]), ("int4", [0, -8, 7, -8])],
)
def test_quantize_saturates(tmp_path, dtype, want):
    w = Writer(dtype="fp32")
    levels = w.quantize(input=w.input("x", (4,)), scale=0.5, output_dtype=dtype, like=dtype)
    for got in on_every_engine(
        w, tmp_path, w.dequantize(input=levels, scale=1.0, like="fp32"), x=[0.15, -8.6, 500, -1e6]
    ):
        assert got.tolist() == want


@pytest.mark.parametrize("dtype", ["bf16", "fp8e4m3fn"])
def test_an_output_of_a_type_that_numpy_lacks_is_refused(tmp_path, dtype):
    w = Writer(dtype="fp32")
    source = w.save(tmp_path / "model", w.cast(w.input("x", (2,)), dtype=dtype, name="y"))
    with pytest.raises(mil2onnx.Error, match=f"'y' is {dtype}"):
        mil2onnx.convert(source, tmp_path / "out.onnx")


def test_the_interpreter_can_round_everything_or_nothing(tmp_path):
    w = Writer()
    y = w.cast(w.sub(w.add(w.mul(w.input("x", (1,)), 1e-3), 4096.0), 4092.0), dtype="fp32")
    function = compiler.select(read.load(w.save(tmp_path / "model", y)), None)

    def result(arithmetic):
        return reference.run(function, {"x": np.float16([1])}, arithmetic=arithmetic)[0][y.name].item()

    assert result(reference.Arithmetic.DECLARED) == 4
    assert result(reference.Arithmetic.FP32) == 4 + 2**-10
    assert result(reference.Arithmetic.FP64) == np.float32(4 + float(np.float16(1e-3)))


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


FAR = np.float32([-5, -14, -18, -19, -30, -60])
MAGNIFIED = {
    "log": (lambda w, x: w.log(w.sigmoid(x)), lambda x: np.log(_sigmoid(x))),
    "log of a mean": (
        lambda w, x: w.log(w.reduce_mean(w.reshape(w.sigmoid(x), shape=[3, 2]), axes=[1])),
        lambda x: np.log(_sigmoid(x).reshape(3, 2).mean(1)),
    ),
    "divisor": (lambda w, x: w.real_div(1.0, w.silu(x)), lambda x: 1 / (x * _sigmoid(x))),
    "large factor": (lambda w, x: w.mul(w.sigmoid(x), 1e12), lambda x: _sigmoid(x) * 1e12),
    "threshold": (lambda w, x: w.greater(w.sigmoid(x), 1e-10), lambda x: _sigmoid(x) > 1e-10),
    "ranking": (lambda w, x: w.argsort(w.sigmoid(x), ascending=True, like="int32"), np.argsort),
    "softmax": (lambda w, x: w.log(w.softmax(w.mul(x, 1.65))), lambda x: 1.65 * x - np.log(np.exp(1.65 * x).sum())),
    "elu": (lambda w, x: w.real_div(x, w.elu(w.mul(x, 1e-8))), lambda x: x / np.expm1(x * 1e-8)),
}


@pytest.mark.parametrize("name", MAGNIFIED)
def test_small_results_are_right_where_they_are_magnified(tmp_path, name):
    build, exact = MAGNIFIED[name]
    w = Writer(dtype="fp32")
    for got in on_every_engine(w, tmp_path, build(w, w.input("x", FAR.shape)), x=FAR):
        np.testing.assert_allclose(got, exact(FAR.astype(np.float64)), rtol=1e-5, atol=1e-6)


def test_a_gate_keeps_the_fast_kernel(tmp_path):
    w = Writer(dtype="fp32")
    y = w.log(w.linear(w.silu(w.input("x", (1, 4))), weight=w.normal(4, 4)))
    mil2onnx.convert(w.save(tmp_path / "model", y), tmp_path / "out.onnx", verify=False)
    assert node_counts(tmp_path / "out.onnx")["Sigmoid"] == 1


def _angles(w, position):
    frequencies = np.geomspace(1, 1e-3, 8, dtype=np.float32)[:, None]
    return w.sin(w.linear(position, weight=frequencies))


def _logged(w, x):
    return w.log(w.linear(x, weight=np.float32([[0.5, 0.25]])))


def _wide(w, x):
    return w.cast(x, dtype="fp32")


def _count(w, x):
    return _wide(w, w.reduce_sum(w.cast(w.greater(x, 0.0), dtype="int32")))


BEYOND_FP16 = {
    "a position": ("int32", [[4001]], lambda w, x: _angles(w, w.cast(x, dtype="fp32"))),
    "a time step": ("fp32", [[998.7]], _angles),
    "a square": ("fp32", [[300, 400]], lambda w, x: w.sqrt(w.linear(w.square(x), weight=np.float32([[0.5, 0.25]])))),
    "an exponential": ("fp32", [[12, 13]], lambda w, x: w.log(w.linear(w.exp(x), weight=np.float32([[0.5, 0.25]])))),
    "a scale": ("fp32", [[3, 4]], lambda w, x: w.log(w.linear(w.mul(x, 32768.0), weight=np.float32([[0.5, 0.25]])))),
    "a small divisor": ("fp32", [[300, 400]], lambda w, x: _logged(w, w.real_div(x, 0.001))),
    "scales in turn": ("fp16", [[3, 4]], lambda w, x: _logged(w, w.mul(w.reverse(w.mul(_wide(w, x), 200.0)), 200.0))),
    "a mean of squares": ("fp32", [[600, 800]], lambda w, x: _logged(w, w.real_div(w.square(x), _count(w, x)))),
    "an index": ("fp16", [[1025, 2047]], lambda w, x: w.sin(_wide(w, w.cast(w.mul(_wide(w, x), 3.0), dtype="int32")))),
    "a stored mask": ("fp16", [[1] * 2000], lambda w, x: w.softmax(w.add(_wide(w, x), np.full((1, 2000), -1e30)))),
    "a repaired mask": ("fp16", [[0, 1]], lambda w, x: w.softmax(w.mul(_wide(w, x), -np.inf))),
}


@pytest.mark.parametrize("name", BEYOND_FP16)
def test_half_precision_leaves_in_fp32_what_needs_it(tmp_path, name):
    """onnx's own evaluator really computes in fp16, as a GPU does."""
    dtype, values, build = BEYOND_FP16[name]
    w, x = Writer(dtype="fp32"), np.array(values, dtype.replace("fp", "float"))
    first = build(w, w.input("x", x.shape, dtype))
    source = w.save(tmp_path / "model", w.linear(first, weight=w.normal(4, first.shape[-1]), name="y"))
    mil2onnx.convert(source, tmp_path / "out.onnx", precision="fp16", verify=False)
    model = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "out.onnx"))
    (got,) = ReferenceEvaluator(model).run(None, {"x": x})
    want = mil2onnx.load(source, provider="reference").predict({"x": x})["y"]
    np.testing.assert_allclose(got, want, rtol=5e-3, atol=5e-3)
    types = {info.name: info.type.tensor_type.elem_type for info in model.graph.value_info}
    products = [types[node.output[0]] for node in model.graph.node if node.op_type == "Gemm"]
    assert products == [onnx.TensorProto.FLOAT] * (len(products) - 1) + [onnx.TensorProto.FLOAT16]


def test_half_precision_is_not_given_up_for_modest_factors_or_a_mean(tmp_path):
    w = Writer(dtype="fp32")
    x = w.input("x", (1, 2))
    modest = w.real_div(w.mul(w.tanh(w.mul(x, 200.0)), 200.0), _count(w, x))
    source = w.save(tmp_path / "model", w.linear(modest, weight=w.normal(4, 2)))
    mil2onnx.convert(source, tmp_path / "out.onnx", precision="fp16", verify=False)
    assert {tensor.data_type for tensor in onnx.load(tmp_path / "out.onnx").graph.initializer if 4 in tensor.dims} == {
        onnx.TensorProto.FLOAT16
    }


def test_a_cache_that_is_also_read_keeps_its_new_entry_unrounded(tmp_path):
    w = Writer()
    cache = w.concat(values=[w.input("past", (2,)), w.mul(w.input("x", (1,)), 1024.0)], axis=0, name="cache")
    source = w.save(tmp_path / "model", cache, w.mul(cache, 2.0**-10, name="y"))
    got = mil2onnx.load(source).predict({"past": [1024, 2048], "x": [300]})
    assert (got["cache"].tolist(), got["y"].tolist()) == ([1024, 2048, np.inf], [1, 2, 300])


@pytest.mark.parametrize("shape", [None, {"x": [1, 1, 6]}], ids=["flexible", "fixed"])
def test_fixing_a_size_adds_no_window_to_a_pool(tmp_path, shape):
    """As in PyTorch, there is none that starts beyond the input."""
    w = Writer(dtype="fp32")
    y = w.avg_pool(w.input("x", (1, 1, None)), kernel_sizes=[2], strides=[3], pad_type="valid", ceil_mode=True)
    mil2onnx.convert(w.save(tmp_path / "model", y), tmp_path / "out.onnx", shape=shape)
    got = mil2onnx.load(tmp_path / "out.onnx").predict({"x": [[[1, 2, 3, 4, 5, 6]]]})
    assert got[y.name].tolist() == [[[1.5, 4.5]]]
