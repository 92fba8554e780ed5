"""`--for`. `tox -e destinations` runs its models on each destination's nearest platform."""

import json
import shutil
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

import mil2onnx
from mil2onnx.lower import memory
from mil2onnx.options import DESTINATIONS
from samples.writer import Writer
from tests.guides import standins
from tests.guides.reader import follow
from tests.read.build import write
from tests.runtimes import kernel_lists
from tests.support import SAMPLES, node_counts, write_program
from tests.wrappers.models import BOXES, WEIGHTS

from .test_pictures import source as picture_model

PALETTE = SAMPLES / "palette.mlmodelc"


@pytest.mark.parametrize("destination", DESTINATIONS)
@pytest.mark.parametrize("sample", ["palette", "blockwise"])
def test_each_destination_verifies_without_a_warning(tmp_path, destination, sample):
    source = SAMPLES / f"{sample}.mlmodelc"
    with warnings.catch_warnings(action="error"):
        report = mil2onnx.convert(source, tmp_path / "out.onnx", destination=destination)
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert report.verified and mil2onnx.verify(source, tmp_path / "out.onnx").verified
    assert report.destination.chosen == DESTINATIONS[destination].defaults
    assert mil2onnx.inspect(tmp_path / "out.onnx").options["destination"] == destination


def test_a_flag_overrides_it_even_with_the_usual_default(run):
    _, out, _ = run("convert", PALETTE, "out.onnx", "--for", "gpu", "--precision", "fp32", "--json")
    report = json.loads(out)
    assert (report["options"]["precision"], report["options"]["opset"]) == ("fp32", 17)
    assert report["destination"]["chosen"] == {"opset": 17}
    _, out, _ = run("convert", PALETTE, "out.onnx", "--for", "phone", "--opset", 23)
    assert "--for phone chose --io fp32 --image-io uint8 --weights packed --target ort" in out
    assert "needs ONNX Runtime 1.23 or later" in out


@pytest.mark.parametrize(("sample", "weights"), [("affine", "qdq"), ("palette", "dense"), ("blockwise", "dense")])
def test_an_npu_gets_qdq_where_its_opset_can_hold_the_integers(tmp_path, sample, weights):
    source = SAMPLES / f"{sample}.mlmodelc"
    report = mil2onnx.convert(source, tmp_path / "out.onnx", destination="npu")
    assert report.destination.chosen["weights"] == weights
    assert bool(node_counts(tmp_path / "out.onnx")["DequantizeLinear"]) == (weights == "qdq")
    given = mil2onnx.convert(source, tmp_path / "out.onnx", destination="npu", weights="compact")
    assert given.options.weights == "compact"


def test_an_npu_gets_the_default_shape_or_asks_for_one(tmp_path, refused):
    listed = picture_model(tmp_path, size=(16, 12), sizes=[(16, 12), (30, 40)])
    report = mil2onnx.convert(listed, "out.onnx", destination="npu")
    assert report.signature.inputs[0].type.shape == (1, 3, 16, 12)
    flexible = write_program(tmp_path, "tensor<fp32, [?]> x", "tensor<fp32, [?]> y = relu(x = x);", "y")
    refused("convert", flexible, "out.onnx", "--for", "npu", match="needs fixed shapes.*'x'.*give one with --shape")


@pytest.mark.parametrize(("destination", "is_listed"), [("web", True), ("phone", True), ("server", False)])
def test_optional_inputs(tmp_path, destination, is_listed):
    source = write(tmp_path / "Detector.mlpackage", standins.detector(WEIGHTS, BOXES))
    mil2onnx.convert(source, tmp_path / "out.onnx", destination=destination, image_io="float")
    names = [port.name for port in onnxruntime.InferenceSession(tmp_path / "out.onnx").get_inputs()]
    assert ("confidenceThreshold" in names) == is_listed
    model, image = mil2onnx.load(tmp_path / "out.onnx"), np.full((1, 3, 32, 32), 100)
    assert [
        len(model.predict({"image": image, **more})["confidence"]) for more in ({}, {"confidenceThreshold": 0.5})
    ] == [3, 2]


def test_data_for_the_web_has_other_names_and_replaces_the_usual(tmp_path):
    def files(**options):
        mil2onnx.convert(SAMPLES / "blockwise.mlmodelc", tmp_path / "m.onnx", weights="dense", verify=False, **options)
        return sorted(path.name for path in tmp_path.iterdir())

    assert files(split_data=100_000)[:3] == ["m.onnx", "m.onnx.data", "m.onnx.data.1"]
    for _ in range(2):
        assert files(split_data=100_000, destination="web")[:3] == ["m.onnx", "m.onnx_data", "m.onnx_data_1"]
    assert files(destination="web") == ["m.onnx"]


def test_a_large_model_for_the_web_is_in_parts(tmp_path):
    w = Writer()
    x = w.input("x", (1, 4096))
    for _ in range(2):
        x = w.linear(x, weight=w.palette(4096, 4096, bits=1))
    assert memory.SMALL_MODEL < 2 * 4 * 4096**2
    report = mil2onnx.convert(
        w.save(tmp_path / "in", x), tmp_path / "m.onnx", destination="web", weights="dense", verify=False
    )
    assert [name.rpartition("m.onnx")[2] for name in report.files] == ["", "_data", "_data_1"]


def test_the_report_names_the_nodes_that_fall_to_the_cpu(tmp_path, run):
    body = """
        tensor<int32, [2]> sizes = shape(x = x);
        tensor<int32, [1]> count = reduce_prod(x = sizes, keep_dims = bool(true));
        tensor<int32, [?]> flat = reshape(x = x, shape = count);
        tensor<int32, [?, ?]> product = matmul(x = x, y = x, transpose_y = bool(true));
    """
    source = write_program(tmp_path, "tensor<int32, [?, ?]> x", body, "flat, product")
    report = mil2onnx.convert(source, "out.onnx", destination="gpu")
    assert [(node.op, node.name) for node in report.destination.left_to_cpu["CUDA"]] == [("MatMul", "product")]
    _, out, _ = run("convert", source, "out.onnx", "--for", "gpu", "--report", "page.html")
    assert "DirectML would leave these nodes to the CPU: MatMul 'product'." in out
    assert "CUDA lacks</th><td>product" in (tmp_path / "page.html").read_text("utf-8")


def test_a_kernel_serves_one_definition_of_its_op():
    text = """## Operators implemented by X
|**Operator Domain:** *ai.onnx*||||
|Pad|*in* data:**T**<br> *out* y:**T**|18+|**T** = tensor(float), tensor(bfloat16)|
|||[13, 17]|**T** = tensor(float16)|
|Where|*in* c:**B**<br> *in* X:**T**|16+|**B** = tensor(bool)<br/> **T** = tensor(int32)|
"""
    lines = list(kernel_lists.lines(kernel_lists.operator_kernels(text, "X")))
    assert lines == ["Pad 13 17 fp16", "Pad 18 18 fp32", "Where 16 24 int32"]


def test_genai_has_no_other_destination(refused):
    refused("convert", PALETTE, "out", "--for", "web", "--format", "genai", match="leave out --for")


@pytest.mark.parametrize("page", ["server.md", "gpu.md", "npu.md"])
def test_the_pages(tmp_path, page):
    shutil.copytree(SAMPLES, tmp_path / "samples", ignore=shutil.ignore_patterns("node_modules"))
    names = follow(page, tmp_path, in_process=True)
    if page == "server.md":
        assert len(set(names["tokens"])) > 2
    else:
        want = mil2onnx.load(SAMPLES / "affine.mlmodelc", "reference").predict(names["inputs"])
        np.testing.assert_allclose(names["scores"], next(iter(want.values())), atol=3e-2)


def test_a_conversion_prints_little_and_says_what_to_do_next(run):
    _, brief, _ = run("convert", PALETTE, "my model.onnx", "--for", "web")
    _, verbose, _ = run("convert", PALETTE, "my model.onnx", "--verbose")
    assert brief.startswith("Wrote my model.onnx: verified, ") and "Against the source, the largest error is" in brief
    assert brief.endswith("mil2onnx wrap 'my model.onnx' MyModel.ts\n")
    assert "worst element" in verbose and "worst element" not in brief


def test_the_help_leads_with_five_flags(run):
    first = run("convert", "--help")[1].partition("what most people need:")[2].partition("\n\n")[0]
    flags = [line.split()[0] for line in first.splitlines() if line.startswith("  --")]
    assert flags == ["--for", "--weights", "--shape", "--inputs", "--fit"]
