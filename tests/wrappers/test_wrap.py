"""`wrap`, without a compiler. `test_classes.py` runs what it writes."""

import pytest

import mil2onnx
from mil2onnx.emit import identifiers
from tests.guides import standins
from tests.read.build import write
from tests.support import SAMPLES, write_program

from . import models

SUFFIXES = pytest.mark.parametrize("suffix", [".ts", ".kt", ".cs"])


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    return models.convert_all(tmp_path_factory.mktemp("models"))


@SUFFIXES
def test_a_class_has_only_what_its_model_needs(converted, tmp_path, suffix):
    texts = {
        name: mil2onnx.wrap(path, tmp_path / f"{name}{suffix}").read_text("utf-8") for name, path in converted.items()
    }

    def having(word):
        return {name for name, text in texts.items() if word.lower() in text.lower()}

    assert all(f"class {name} " in text for name, text in texts.items())
    assert having("makeState") == {"Decoder", "Halves"}
    assert having("toBoxes") == {"Detector"}
    assert having("toPicture") == {"Style", "StyleBytes"}
    assert having("Decoder.onnx_data_1") == {"Decoder"}
    assert not having("\u2028")


@pytest.mark.parametrize(
    ("name", "camel", "pascal"),
    [
        ("classLabel_probs", "classLabelProbs", "ClassLabelProbs"),
        ("URLPath", "urlPath", "URLPath"),
        ("RGB", "rgb", "RGB"),
        ("3 ways", "input3Ways", "Input3Ways"),
        ("*/", "input", "Input"),
        ("größe 猫😀", "größe猫", "Größe猫"),
    ],
)
def test_identifiers(name, camel, pascal):
    assert (identifiers.camel_case(name, "Input"), identifiers.pascal_case(name, "Input")) == (camel, pascal)


def test_text_stays_text():
    assert identifiers.string('"\\$\n\u2028猫\U000e0001', also_escaped="$") == r'"\"\\\$\u000a\u2028猫\udb40\udc01"'
    assert identifiers.block_comment("a /*/ b\n\u202ec") == "a / * / b c"
    assert identifiers.xml_comment("</summary>\u2028&") == "&lt;/summary&gt; &amp;"


@SUFFIXES
def test_only_an_unchanged_class_is_replaced(converted, tmp_path, run, refused, suffix):
    path = tmp_path / f"my-model{suffix}"
    assert run("wrap", converted["Style"], path)[0] == 0
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert run("wrap", converted["Detector"], path)[0] == 0
    assert "class MyModel " in path.read_text("utf-8")
    edited = path.read_bytes() + b"// mine\n"
    path.write_bytes(edited)
    refused("wrap", converted["Style"], path, match="would overwrite .*not an unchanged class")
    assert path.read_bytes() == edited and [file.name for file in tmp_path.iterdir()] == [path.name]


def test_refusals(converted, tmp_path, refused):
    refused("wrap", converted["Style"], "Style.swift", match=r"cannot tell the language.*\.ts, \.kt, \.cs")
    refused("wrap", converted["Style"], "State.kt", match="cannot be called State")
    refused("wrap", SAMPLES / "affine.mlmodelc", "Affine.ts", match="not an ONNX model.*convert it first")
    refused("wrap", "missing.onnx", "Missing.ts", match="cannot read missing.onnx")
    source = write_program(
        tmp_path, "tensor<uint16, [2]> x", 'tensor<fp32, [2]> y = cast(x = x, dtype = string("fp32"));', "y"
    )
    mil2onnx.convert(source, "narrow.onnx")
    refused("wrap", "narrow.onnx", "Narrow.kt", match="'x' is uint16, which .* Kotlin cannot hold")


@pytest.mark.parametrize(("suffix", "can_set"), [(".ts", False), (".kt", False), (".cs", True)])
def test_a_default_that_the_model_holds(tmp_path, run, suffix, can_set):
    mil2onnx.convert(write(tmp_path / "d.mlpackage", standins.detector(models.WEIGHTS, models.BOXES)), "plain.onnx")
    status, _, err = run("wrap", "plain.onnx", f"Plain{suffix}")
    assert status == 0 and ("--for web" in err) != can_set
    assert ("iouThreshold" in (tmp_path / f"Plain{suffix}").read_text("utf-8")) == can_set
