"""The habits of ONNX Runtime that `lower/weights/folding.py` rests on. A failure here means that one has changed."""

import numpy as np
import onnx
import onnxruntime
import pytest

from mil2onnx import read
from mil2onnx.lower.weights import folding, intermediates
from mil2onnx.lower.weights.plan import Plan
from mil2onnx.options import Options
from mil2onnx.passes import optimize
from samples.writer import Writer

from .test_small_in_memory import ENCODINGS, Loaded, layer

SIDE, LAYERS = 512, 64


@pytest.fixture
def staged(tmp_path, monkeypatch):
    monkeypatch.setattr(folding, "_LEAST_STAGED", 1)
    w = Writer()
    x = w.input("x", (1, 9, SIDE))
    for number in range(LAYERS):
        x = w.linear(x, weight=ENCODINGS[("palette4", "int4 blocks")[number % 2]](w, SIDE, SIDE))
    return Loaded(w, tmp_path, w.cast(x, dtype="fp32"))


def test_every_stage_is_expanded_at_load(staged):
    assert set(staged.kinds) <= {"Cast", "Gemm", "Reshape"} and staged.kinds["Gemm"] == LAYERS
    assert staged.error(x=np.random.default_rng(0).standard_normal((1, 9, SIDE))) < 1e-5


@pytest.mark.usefixtures("staged")
def test_each_stage_has_a_round_of_its_own(tmp_path, capfd):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    capfd.readouterr()
    onnxruntime.InferenceSession(tmp_path / "out.onnx", options)
    log = capfd.readouterr().err.replace("\0", "")  # Windows logs in UTF-16
    assert log.count("GraphTransformer ConstantFolding modified: 1") == folding._STAGES


def test_a_weight_that_waits_for_the_run_is_not_folded(tmp_path):
    w = Writer()
    loaded = Loaded(w, tmp_path, layer(w, w.palette(SIDE, SIDE), 3), weights="packed")
    assert loaded.kinds["GatherElements"] and loaded.held < 1.2


def made_by_constant_nodes(path):
    """The bytes of every tensor that follows from initializers alone, by running the nodes."""
    model = onnx.load(path)
    fixed = {tensor.name for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        if fixed.issuperset(node.input):
            fixed.update(node.output)
            nodes.append(node)
    results = [onnx.helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    graph = onnx.helper.make_graph(nodes, "weights", [], results, model.graph.initializer)
    part = onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return sum(array.nbytes for array in onnxruntime.InferenceSession(part.SerializeToString()).run(None, {}))


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_intermediates_are_counted_right(tmp_path, encoding, count):
    w = Writer()
    x = w.input("x", (3, 1024))
    for _ in range(count):
        x = w.linear(x, weight=ENCODINGS[encoding](w, 1024, 1024))
    source = Loaded(w, tmp_path, x).source
    plan = Plan(optimize(read.load(source).functions["main"], Options()), Options())
    counted = intermediates.all_at_load(plan) + intermediates.expanded_bytes(plan)
    assert counted == pytest.approx(made_by_constant_nodes(tmp_path / "out.onnx"), rel=0.2)
