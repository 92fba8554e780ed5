"""A user's program, written against commit 6b8c920. Run it in an empty folder.

It must keep passing as it is: when it fails, the product has broken a promise. Later versions may add keywords,
attributes and JSON keys, and may reword hints, so nothing here forbids that.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import mil2onnx

HERE = Path(__file__).resolve().parent
NETWORK, COUNTER = HERE / "network.mlmodelc", HERE / "source.mil"
WEIGHTS = NETWORK / "weights" / "weight.bin"
INPUTS, EXPECTED = dict(np.load(HERE / "inputs.npz")), dict(np.load(HERE / "expected.npz"))
DEFAULTS = {"weights": "compact", "precision": "fp32", "io": "source", "target": "portable", "optimize": True}
SELECTION = {"function": "main", "shape": {"frames": (1, 64, 1, 6)}}
SOURCE_KEYWORDS = {**SELECTION, "weights_file": WEIGHTS, "random_weights": False}
PROVIDER_KEYWORDS = {"provider": "cpu", "provider_options": {}}

FOLDER_KEYS = "format source model verified random_weights options seconds"
REPORT_KEYS = f"{FOLDER_KEYS} function files signature compression source_weight_bytes model_bytes ops nodes"
VERIFICATION_KEYS = "verified summary cause provider limit outputs trials fault notes placement depth"
FAULT_KEYS = "cause name kind where error worst detail fused reproducer"
SUMMARY_KEYS = "format path kind function metadata signature ops bytes unsupported"
SOURCE_SUMMARY_KEYS = f"{SUMMARY_KEYS} functions parameters compression flops static memory"
MODEL_SUMMARY_KEYS = f"{SUMMARY_KEYS} files options random_weights"

CLASSIFIER = """program(1.3) {
    func main<ios18>(tensor<fp32, [1, 3, 1, 1]> picture) {
        tensor<fp32, [1, 3]> p = reshape(shape = tensor<int32, [2]>([1, 3]), x = picture);
    } -> (p);
}"""
CLASSIFIER_METADATA = {
    "author": "someone",
    "inputSchema": [{"name": "picture", "type": "Image", "colorspace": "RGB", "width": "1", "height": "1"}],
    "outputSchema": [{"name": "label", "type": "String"}, {"name": "scores", "type": "Dictionary"}],
    "classLabels": ["red", "green", "blue"],
}


def assert_keys(data, keys):
    missing = set(keys.split()) - set(data)
    assert not missing, missing


def assert_attributes_match(thing, data, keys):
    for key in keys.split():
        assert getattr(thing, key) == data[key], key


def assert_right(outputs, limit=1e-3):
    error = np.linalg.norm(outputs["scores"] - EXPECTED["scores"]) / np.linalg.norm(EXPECTED["scores"])
    assert error < limit, error


def assert_report_keys(data):
    assert_keys(data, f"{REPORT_KEYS} verification")
    assert data["format"] == 1
    assert_keys(data["options"], " ".join(DEFAULTS))
    assert_keys(data["signature"], "inputs outputs states classifier")
    assert_keys(data["signature"]["inputs"][0], "name dtype shape")
    assert_keys(data["verification"], VERIFICATION_KEYS)
    assert_keys(data["verification"]["outputs"][0], "name error worst limit verdict against")
    assert_keys(data["verification"]["depth"][0], "position name kind error")


def refusal(words, function, *arguments, **keywords):
    """The error that a call raises, whose message must hold the words."""
    try:
        function(*arguments, **keywords)
    except mil2onnx.Error as error:
        assert words in error.message and error.message in str(error), str(error)
        return error
    raise AssertionError(f"not refused: {words}")


def command(*arguments, status=0):
    done = subprocess.run([sys.executable, "-m", "mil2onnx", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def write_sources():
    text = COUNTER.read_text("utf-8")
    function = text[text.index("    func main") : text.rindex("}")]
    Path("two.mil").write_text(text.replace(function, function + function.replace("main", "other")), "utf-8")
    Path("custom.mil").write_text(text.replace("= mul(", "= custom("), "utf-8")
    Path("broken.mil").write_text(text.replace("y = sum", "y = nothing"), "utf-8")
    shutil.copy(NETWORK / "model.mil", "weightless.mil")
    Path("colours.mlmodelc").mkdir()
    Path("colours.mlmodelc/model.mil").write_text(CLASSIFIER, "utf-8")
    Path("colours.mlmodelc/metadata.json").write_text(json.dumps([CLASSIFIER_METADATA]), "utf-8")
    Image.new("RGB", (1, 1), (10, 200, 30)).save("green.png")
    for name in ("a", "b"):
        shutil.copytree(NETWORK, f"several/{name}.mlmodelc")
    np.save("frames.npy", INPUTS["frames"])


def convert_and_read_the_report():
    steps = []
    report = mil2onnx.convert(
        source="weightless.mil",
        output="model.onnx",
        verify=True,
        inputs=INPUTS,
        expected=EXPECTED,
        seed=1,
        single_file=True,
        split_data=None,
        test_data="data",
        progress=steps.append,
        **DEFAULTS,
        **SOURCE_KEYWORDS,
        **PROVIDER_KEYWORDS,
    )
    assert steps and all(isinstance(step, str) for step in steps)
    assert Path("data/test_data_set_0/input_0.pb").is_file()
    assert report.verified is True and "model.onnx: verified" in str(report)
    assert (report.source, report.model, report.function) == ("weightless.mil", "model.onnx", "main")
    assert (report.files, report.models, report.random_weights) == (["model.onnx"], [], False)
    assert (report.model_bytes, report.nodes) == (
        Path("model.onnx").stat().st_size,
        len(onnx.load("model.onnx").graph.node),
    )
    assert report.ops > 0 and report.seconds > 0
    assert_attributes_match(report.options, DEFAULTS, " ".join(DEFAULTS))

    data = json.loads(json.dumps(report.to_json()))
    assert_report_keys(data)
    assert_attributes_match(report, data, "source model verified function files compression model_bytes ops nodes")
    assert data["source_weight_bytes"] == sum(report.compression.values()) > 0

    verdict, verification = report.verdict, data["verification"]
    assert_attributes_match(verdict, verification, "verified summary cause provider limit trials fault notes placement")
    assert (verdict.verified, verdict.cause, verdict.fault, verdict.limit) == (True, None, None, 2e-3)
    assert [(row.name, row.verdict, row.against) for row in verdict.outputs] == [
        ("scores", "ok", "reference"),
        ("scores", "ok", "expected"),
    ]
    assert_attributes_match(verdict.outputs[0], verification["outputs"][0], "name error worst limit verdict against")
    assert_attributes_match(verdict.depth[0], verification["depth"][0], "position name kind error")
    assert verdict.to_json() == report.to_json()["verification"] and "scores" in str(verdict)
    inputs, outputs = verdict.cases[0]
    np.testing.assert_array_equal(inputs["frames"], INPUTS["frames"])
    assert_right(outputs)


def read_a_signature():
    signature = mil2onnx.convert(COUNTER, "counter.onnx", verify=False).signature
    (x,), (y,), (total,) = signature.inputs, signature.outputs, signature.states
    assert (x.name, x.type.dtype, x.type.shape, x.default_shape) == ("x", "fp16", (None, 2), (1, 2))
    assert (x.feature.ranges, x.feature.enumerated, x.feature.image) == (((1, 8), (2, 2)), None, None)
    assert (y.name, total.name, total.result, signature.classifier) == ("y", "total", "total_out", None)
    assert signature.to_json()["states"][0]["output"] == "total_out"


def convert_in_each_mode():
    for mode in (
        {"weights": "dense"},
        {"weights": "qdq"},
        {"weights": "int8"},
        {"weights": "int8", "target": "ort"},
        {"weights": "int8", "target": "avx2"},
        {"precision": "fp16"},
        {"io": "fp32"},
        {"optimize": False},
    ):
        report = mil2onnx.convert(NETWORK, Path("mode.onnx"), **mode)
        assert report.verified, mode
        assert_attributes_match(report.options, DEFAULTS | mode, " ".join(DEFAULTS))
        assert_right(mil2onnx.load("mode.onnx").predict(INPUTS), limit=2e-2)
        assert_right(mil2onnx.load(NETWORK, **mode).predict(INPUTS), limit=2e-2)

    report = mil2onnx.convert(NETWORK, "parts.onnx", weights="dense", split_data=30_000, verify=False)
    assert (report.verified, report.verdict, report.to_json()["verification"]) == (None, None, None)
    assert report.files == ["parts.onnx", "parts.onnx.data", "parts.onnx.data.1"]
    assert mil2onnx.convert("weightless.mil", "random.onnx", random_weights=True).random_weights is True
    assert mil2onnx.inspect("random.onnx").random_weights is True


def convert_into_a_folder():
    report = mil2onnx.convert("two.mil", "functions/")
    assert report.verified and [one.function for one in report.models] == ["main", "other"]
    assert_keys(report.to_json(), f"{FOLDER_KEYS} models")
    assert mil2onnx.inspect("functions/other.onnx").function == "other"
    report = mil2onnx.convert("several", "models/", verify=False)
    assert [Path(one.model).name for one in report.models] == ["a.onnx", "b.onnx"]


def verify_a_right_model_and_a_changed_one():
    steps = []
    report = mil2onnx.verify(
        source="weightless.mil",
        model="model.onnx",
        inputs={"frames": "frames.npy"},
        expected=HERE / "expected.npz",
        against=None,
        seed=2,
        test_data="more_data",
        progress=steps.append,
        **SOURCE_KEYWORDS,
        **PROVIDER_KEYWORDS,
    )
    assert report.verified is True and steps and Path("more_data/test_data_set_0/output_0.pb").is_file()
    assert_report_keys(report.to_json())

    model = onnx.load("model.onnx")
    (tanh,) = (node for node in model.graph.node if node.op_type == "Tanh")
    tanh.op_type = "Relu"
    onnx.save(model, "changed.onnx")
    report = mil2onnx.verify(NETWORK, "changed.onnx")
    assert (report.verified, report.verdict.cause, report.verdict.outputs[0].verdict) == (False, "model", "FAILED")
    fault = report.verdict.fault
    assert (fault.cause, fault.name, fault.kind) == ("model", "hidden", "tanh") and "tanh 'hidden'" in str(fault)
    assert_attributes_match(fault, report.to_json()["verification"]["fault"], FAULT_KEYS)


def inspect_sources_and_models():
    summary = mil2onnx.inspect(path="weightless.mil", **SELECTION)
    assert_attributes_match(summary, summary.to_json(), SOURCE_SUMMARY_KEYS)
    assert (summary.format, summary.path, summary.kind) == (1, "weightless.mil", "ML Program, ios18")
    assert (summary.function, summary.functions, summary.unsupported, summary.static) == ("main", ["main"], [], True)
    assert (summary.ops["conv"], summary.parameters, summary.flops) == (3, 13_680, 159_744)
    assert summary.bytes == sum(summary.compression.values())
    assert summary.signature["inputs"][0]["shape"] == [1, 64, 1, 6] and "frames: fp16 [1, 64, 1, 6]" in str(summary)
    assert_keys(summary.memory, "compact dense qdq int8")
    assert_keys(summary.metadata, "author license description version user")
    assert mil2onnx.inspect("colours.mlmodelc").metadata["author"] == "someone"
    assert mil2onnx.inspect(COUNTER, shape={"x": (3, 2)}).signature["inputs"][0]["shape"] == [3, 2]

    (entry,) = mil2onnx.inspect("custom.mil").unsupported
    assert (entry["op"], entry["count"], entry["where"]) == ("custom", 1, "custom.mil:8")
    several = mil2onnx.inspect("several")
    assert [model["function"] for model in several.models] == ["main", "main"] and several.unsupported == []

    summary = mil2onnx.inspect("model.onnx")
    assert_attributes_match(summary, summary.to_json(), MODEL_SUMMARY_KEYS)
    assert summary.files == ["model.onnx"] and DEFAULTS.items() <= summary.options.items()


def predict():
    model = mil2onnx.load(path="weightless.mil", threads=1, **DEFAULTS, **SOURCE_KEYWORDS, **PROVIDER_KEYWORDS)
    assert_right(model.predict(inputs=INPUTS, state=None))
    assert_right(mil2onnx.load(NETWORK, "reference").predict(INPUTS))

    converted, interpreted = mil2onnx.load("counter.onnx", "cpu"), mil2onnx.load(COUNTER, provider="reference")
    state = converted.make_state()
    assert state.read_state("total").tolist() == [0, 0]
    assert converted.predict({"x": [[1, 2], [3, 4]]}, state)["y"].tolist() == [8, 12]
    state.write_state(name="total", value=state.read_state(name="total") + 1)
    assert interpreted.predict({"x": [[1, 1]]}, state=state)["y"].tolist() == [12, 16]
    assert converted.predict({"x": [[1, 1]]})["y"].tolist() == [2, 2]

    for picture in (Image.open("green.png"), "green.png"):
        outputs = mil2onnx.load("colours.mlmodelc").predict({"picture": picture})
        assert outputs == {"label": "green", "scores": {"red": 10, "green": 200, "blue": 30}}


def catch_errors():
    error = refusal("'nothing' is not defined", mil2onnx.convert, "broken.mil", "no.onnx")
    assert (error.where, error.exit_code) == ("broken.mil:6", 2) and error.hint in str(error)
    refusal("weight.bin", mil2onnx.load, "weightless.mil")
    refusal("custom", mil2onnx.convert, "custom.mil", "no.onnx")
    refusal("'tiny'", mil2onnx.convert, NETWORK, "no.onnx", weights="tiny")
    refusal("'frames' is missing", mil2onnx.load("model.onnx").predict, {})
    refusal("no state 'other'", mil2onnx.load("counter.onnx").make_state().read_state, "other")

    wrong = {"scores": -EXPECTED["scores"]}
    error = refusal("was not written", mil2onnx.convert, NETWORK, "no.onnx", inputs=INPUTS, expected=wrong)
    assert (error.exit_code, error.report.verified, error.report.verdict.cause) == (1, False, "expected")
    assert not Path("no.onnx").exists()
    assert str(mil2onnx.Error("what", where="here", hint="do")) == "here: what\n hint: do"


def use_the_command_line():
    source = ["--function", "main", "--shape", "frames=1,64,1,6", "--weights-file", WEIGHTS, "--random-weights"]
    conversion = ["--weights", "dense", "--precision", "fp32", "--io", "fp32", "--target", "ort", "--no-optimize"]
    running = ["--inputs", "frames=frames.npy", "--provider", "cpu", "--provider-option", "use_arena=1"]
    checking = ["--expected", HERE / "expected.npz", "--seed", 3, "--report", "page.html", "--test-data", "cli_data"]

    assert command("--version") == f"mil2onnx {mil2onnx.__version__}\n"
    data = command("convert", NETWORK, "cli.onnx", "--single-file", *source, *conversion, *running, *checking, "--json")
    assert_report_keys(data)
    assert (data["verified"], data["options"]["weights"], data["options"]["optimize"]) == (True, "dense", False)
    assert "scores" in Path("page.html").read_text("utf-8")
    assert command("convert", NETWORK, "quick.onnx", "--no-verify", "--split-data", "1MB", "--json")["verified"] is None

    data = command("verify", NETWORK, "cli.onnx", *source, *running, *checking, "--json")
    assert_report_keys(data)
    assert data["verified"] is True
    data = command("verify", NETWORK, "changed.onnx", "--json", status=1)
    assert data["verified"] is False
    assert_keys(data["verification"]["fault"], FAULT_KEYS)

    data = command("run", NETWORK, "--outputs", "out.npz", "--threads", 1, *source, *conversion, *running, "--json")
    assert (data["format"], data["file"]) == (1, "out.npz")
    assert (data["outputs"]["scores"]["dtype"], data["outputs"]["scores"]["shape"]) == ("float32", [1, 16, 1, 6])
    assert_right(np.load("out.npz"))
    np.savez("counts.npz", x=[[1, 2]], total=[10, 20])
    command("run", COUNTER, "--provider", "reference", "--inputs", "counts.npz", "--outputs", "counted.npz")
    assert np.load("counted.npz")["total_out"].tolist() == [11, 22]
    best = command("run", "colours.mlmodelc", "--inputs", "picture=green.png", "--json")["top"][0]
    assert (best["label"], best["probability"]) == ("green", 200)

    assert_keys(command("inspect", COUNTER, "--function", "main", "--shape", "x=3,2", "--json"), SOURCE_SUMMARY_KEYS)
    assert_keys(command("inspect", "cli.onnx", "--json"), MODEL_SUMMARY_KEYS)

    data = command("bench", NETWORK, "--runs", 1, "--threads", 1, *source, *conversion, *running, "--json")
    assert_keys(data, "format path model_bytes shapes providers")
    assert_keys(data["providers"][0], "provider load_seconds first_run_seconds median_seconds best_seconds peak_bytes")

    data = command("providers", "--json")
    assert_keys(data, "format onnxruntime providers")
    (cpu,) = (entry for entry in data["providers"] if entry["name"] == "cpu")
    assert (cpu["full_name"], cpu["installed"], "install" in cpu) == ("CPUExecutionProvider", True, True)

    data = command("convert", "broken.mil", "no.onnx", "--json", status=2)
    assert "'nothing' is not defined" in data["error"] and data["where"] == "broken.mil:6" and data["hint"]


if __name__ == "__main__":
    write_sources()
    convert_and_read_the_report()
    read_a_signature()
    convert_in_each_mode()
    convert_into_a_folder()
    verify_a_right_model_and_a_changed_one()
    inspect_sources_and_models()
    predict()
    catch_errors()
    use_the_command_line()
    print(f"passed with {Path(mil2onnx.__file__).parent}")
