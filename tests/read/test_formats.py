import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.errors import UnsupportedError
from mil2onnx.mil.build import Builder
from mil2onnx.mil.ir import Block, Function, Value
from mil2onnx.mil.types import IOS18, TensorType
from mil2onnx.read.formats import FORMATS, Format
from mil2onnx.read.kinds import Kind
from mil2onnx.read.metadata import described_program

from . import build as b

REFUSED = [kind for kind, format in FORMATS.items() if format.read is None or format.is_stage_only]


@pytest.mark.parametrize("kind", REFUSED, ids=lambda kind: kind.name)
def test_a_kind_without_a_reader_is_refused_by_name(tmp_path, kind):
    with pytest.raises(UnsupportedError, match=f"(?i)this is a {kind.name} model") as caught:
        read.load(b.write(tmp_path, {"a": b.model(b"", kind.value, b"")}) / "a")
    assert caught.value.hint


def read_doubler(message, description, context):
    """A reader for a made-up format, whose models double their input."""
    (input_name,), (output_name,) = description.main.inputs, description.main.outputs
    x, y = (Value(name, TensorType("fp32", (1,))) for name in (input_name, output_name))
    op = Builder(IOS18, context.where).define("add", [y], x=x, y=x)
    function = Function("main", IOS18, Block([x], [op], [y]), [output_name])
    return described_program({"main": function}, description, context.where)


def described(input_name, output_name):
    return b.description({input_name: b.array(1)}, {output_name: b.array(1)})


def doubler(input_name, output_name):
    return b.model(described(input_name, output_name), Kind.scaler.value, b"")


_TWICE = b.pipeline(described("x", "y"), doubler("x", "h"), doubler("h", "y"))


@pytest.mark.parametrize(
    ("files", "answer"),
    [({"a.mlmodel": doubler("x", "y")}, 6), (b.package(doubler("x", "y")), 6), (b.package(_TWICE), 12)],
    ids=["file", "package", "pipeline"],
)
def test_one_row_adds_a_format_to_every_container(tmp_path, monkeypatch, files, answer):
    monkeypatch.setitem(FORMATS, Kind.scaler, Format(read_doubler))
    assert mil2onnx.load(b.write(tmp_path, files), "reference").predict({"x": [3]}) == {"y": [answer]}
