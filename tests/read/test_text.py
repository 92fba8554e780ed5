import gc
import re
import weakref

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.mil.printer import to_text
from tests.support import program_text

from .models import VARIED


def printed(program):
    return to_text(program.functions["main"])


ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be".split()
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    **{name: lambda text, name=name: text.encode(name) for name in ENCODINGS},
    "utf-16-be with a mark": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32-be with a mark": lambda text: f"\ufeff{text}".encode("utf-32-be"),
    "tabs": lambda text: text.replace("    ", "\t").replace(" = ", "\t=\t").encode(),
    "no spaces": lambda text: text.replace(" = ", "=").replace(", ", ",").encode(),
    "more lines": lambda text: f"\n\n{text.replace(', ', f',{chr(10)}')}\n\n".encode(),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "comments": lambda text: ("// a\n/* b;\n */" + text.replace(";\n", '; // "größe\n# c\n')).encode("cp1252"),
    "DOS end of file": lambda text: f"{text}\r\n\x1a".encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_text_reads_the_same_however_it_was_saved(tmp_path, way):
    (tmp_path / "a.txt").write_bytes(SAVED_AS[way](VARIED))
    assert printed(read.load(tmp_path / "a.txt")) == printed(read.parse(VARIED))


def test_printed_text_computes_the_same(tmp_path):
    inputs = {"ids": [[4, 0]], "x": np.random.default_rng(0).standard_normal((1, 2, 4, 4))}
    results = []
    for name, text in (("a.mil", VARIED), ("b.mil", printed(read.parse(VARIED)))):
        (tmp_path / name).write_text(text)
        results.append(mil2onnx.load(tmp_path / name, "reference").predict(inputs))
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    ("type", "written", "values"),
    [
        ("fp16", "0x1p-24", 2.0**-24),
        ("fp32", "-0x1.efp+2", -7.734375),
        ("fp32", "1e-2", np.float32(0.01)),
        ("tensor<fp16, [3]>", "[inf, -inf, nan]", [np.inf, -np.inf, np.nan]),
        ("tensor<int4, [2, 1]>", "[[-8], [7]]", [[-8], [7]]),
        ("tensor<bool, [2]>", "[true, false]", [True, False]),
        ("tensor<int32, [0]>", "[]", []),
        ("string", r'"a\"b\\ // é;)"', 'a"b\\ // é;)'),
    ],
)
def test_literals(type, written, values):
    program = read.parse(program_text("", f"{type} c = const()[val = {type}({written})];", "c"))
    np.testing.assert_array_equal(program.functions["main"].body.outputs[0].constant.array(), values)


def test_nothing_keeps_a_literal_alive_after_its_program():
    program = read.parse(program_text("", "fp32 c = const()[val = fp32(3)];", "c"))
    literal = weakref.ref(program.functions["main"].body.outputs[0].constant)
    del program
    gc.collect()
    assert literal() is None


_X = "tensor<fp32, [2, 3]>"
_DEEP = f"{_X} y = cond(pred = p) {{ " * 40 + "} -> (x) { } -> (x);" * 40
REFUSED = {
    "syntax error at column": f"{_X} y = relu(x = x) relu;",
    "'z' is not defined": f"{_X} y = relu(x = z);",
    "'y' is not defined": f"{_X} y = relu(x = y);",
    "'x' is defined twice": f"{_X} x = relu(x = x);",
    "'x' is given twice": f"{_X} y = relu(x = x, x = x);",
    "no parameter 'alpha'": f"{_X} y = relu(alpha = x, x = x);",
    "needs the argument 'y'": f"{_X} y = add(x = x);",
    "'fp17' is not an element type": "tensor<fp17, [2, 3]> y = relu(x = x);",
    "needs 6 values, but has 2": f"{_X} y = const()[val = {_X}([1, 2])];",
    "300 does not fit in uint8": "uint8 y = const()[val = uint8(300)];",
    "'abc' is not a value": "fp32 y = const()[val = fp32(abc)];",
    "but its value is": f"{_X} y = const()[val = fp32(1)];",
    "rank 17, over the limit": f"tensor<fp32, {[1] * 17}> y = relu(x = x);",
    "too large": "tensor<fp32, [1000000, 1000000]> y = fill(shape = tensor<int32, [2]>([1000000, 1000000]));",
    "nested deeper": _DEEP,
    "gives the shape [2, 3]": "tensor<fp32, [3, 2]> y = relu(x = x);",
    "gives the shape [3, 2]": f"{_X} y = transpose(perm = tensor<int32, [2]>([1, 0]), x = x);",
    "gives fp32": "tensor<int32, [2, 3]> y = relu(x = x);",
    "gives bool": f"{_X} y = less(x = x, y = x);",
    "gives fp16": f'{_X} y = cast(dtype = string("fp16"), x = x);',
    "1 result, but declares 2": f"{_X} y, {_X} z = relu(x = x);",
    "1 result, but declares 0": "relu(x = x);",
    "cannot broadcast [2, 3] with [2]": f"{_X} y = add(x = x, y = tensor<fp32, [2]>([1, 2]));",
    "inner sizes to agree, but they are 3 and 2": f"{_X} y = matmul(x = x, y = x);",
    "cannot turn [2, 3] into [4]": "tensor<fp32, [4]> y = reshape(shape = tensor<int32, [1]>([4]), x = x);",
    "needs 2 values for 'begin', not 0": f"{_X} y = slice_by_size(begin = tensor<int32, [0]>([]), size = x, x = x);",
    "the axis 2": f"{_X} y = softmax(axis = int32(2), x = x);",
    "needs an integer for 'axis'": f'{_X} y = softmax(axis = string("last"), x = x);',
    "cannot take tensor<fp32, [2, 3]> x as 'input'": f"{_X} y = read_state(input = x);",
    "needs 2 blocks": f"{_X} y = cond(pred = p);",
    "passes 2 values": f"{_X} y = cond(pred = p) {{ }} -> (x) {{ }} -> (x, x);",
}


@pytest.mark.parametrize("said", REFUSED)
def test_a_bad_statement_is_refused_at_its_line(said):
    with pytest.raises(mil2onnx.Error, match=rf"^net\.mil:4: .*{re.escape(said)}") as caught:
        read.parse(program_text(f"bool p, {_X} x", REFUSED[said], "y"), "net.mil")
    assert caught.value.hint


def test_only_ios15_may_read_a_widened_input_as_fp16():
    parts = f"{_X} x", "tensor<fp16, [2, 3]> y = relu(x = x);", "y"
    assert read.parse(program_text(*parts, opset="ios15")).functions["main"].body.outputs[0].dtype == "fp16"
    with pytest.raises(mil2onnx.Error, match="gives fp32"):
        read.parse(program_text(*parts, opset="ios16"))


def test_text_cut_anywhere_is_refused():
    problem = r"syntax error: the text ends in the middle|'\w+' is not an element type"
    for end in range(10, len(VARIED), 53):
        with pytest.raises(mil2onnx.Error, match=rf"^model\.mil:\d+: ({problem})"):
            read.parse(VARIED[:end])


def test_the_debug_form_is_explained():
    text = "main[CoreML5](%x: (1, 3, fp32)(Tensor)) {\n  block0() {\n    %y: (1, 3, fp32) = relu(x=%x)\n  } -> (%y)\n}"
    with pytest.raises(mil2onnx.Error, match=r"(?s)debug form.*save the model"):
        read.parse(text)
