import numpy as np
import onnx
import pytest

import mil2onnx
from samples.generate import generate
from tests.support import SAMPLES, node_counts

MODELS = sorted(SAMPLES.glob("*.mlmodelc"))
MODES = [
    {},
    {"optimize": False},
    {"weights": "dense"},
    {"weights": "qdq"},
    {"weights": "int8"},
    {"weights": "int8", "target": "ort"},
    {"precision": "fp16"},
    {"precision": "fp16", "weights": "qdq"},
    {"precision": "fp16", "weights": "dense", "io": "fp32"},
]


def test_samples_are_what_the_generator_writes(tmp_path):
    generate(tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) >= 10
    for path in files:
        assert path.read_bytes() == (SAMPLES / path.relative_to(tmp_path)).read_bytes(), path


@pytest.mark.parametrize("sample", MODELS, ids=lambda path: path.stem)
@pytest.mark.parametrize("options", MODES, ids=lambda options: "-".join(map(str, options.values())))
def test_sample_converts_in_every_mode(tmp_path, sample, options):
    report = mil2onnx.convert(sample, tmp_path / "out.onnx", **options)
    assert report.verified is True
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    model = onnx.load(tmp_path / "out.onnx")
    assert {node.domain for node in model.graph.node} == {""} or options.get("target") == "ort"
    assert [path.name for path in tmp_path.iterdir()] == ["out.onnx"]


def test_same_source_gives_the_same_bytes(tmp_path):
    for name in ("a", "b"):
        mil2onnx.convert(SAMPLES / "neural_engine.mlmodelc", tmp_path / name / "m.onnx", verify=False, split_data=10**6)
    first, second = (sorted((tmp_path / name).iterdir()) for name in ("a", "b"))
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_neural_engine_layout_is_undone(tmp_path):
    mil2onnx.convert(SAMPLES / "neural_engine.mlmodelc", tmp_path / "out.onnx", weights="dense", verify=False)
    counts = node_counts(tmp_path / "out.onnx")
    assert (counts["Conv"], counts["Split"], counts["ReduceMean"], counts["Cast"]) == (0, 0, 0, 0)
    assert (counts["Softmax"], counts["LayerNormalization"]) == (2, 5)
    assert counts["Transpose"] <= 2 + 2 * 5  # in, out, and what each attention needs


def test_fp16_computes_products_in_fp16_and_sums_in_fp32(tmp_path):
    mil2onnx.convert(SAMPLES / "blockwise.mlmodelc", tmp_path / "out.onnx", precision="fp16", verify=False)
    model = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "out.onnx"))
    types = {info.name: info.type.tensor_type.elem_type for info in (*model.graph.value_info, *model.graph.output)}

    def types_of(*kinds):
        return {
            onnx.helper.tensor_dtype_to_np_dtype(types[n.output[0]]) for n in model.graph.node if n.op_type in kinds
        }

    assert types_of("Gemm", "MatMul") == {np.dtype(np.float16)}
    assert types_of("ReduceMean", "Pow") == {np.dtype(np.float32)}
