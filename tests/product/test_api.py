"""What an editor can show of the public API, and that the library leaves the process as it found it."""

import dataclasses
import inspect
import pickle
import re
import shutil
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import mil2onnx
from mil2onnx import Model, State, errors
from mil2onnx.options import DESTINATIONS, OPTIONS
from tests.espresso.cases import CASES as ESPRESSO_CASES
from tests.read.build import write
from tests.support import SAMPLES, write_program

STATEFUL = SAMPLES / "blockwise.mlmodelc"
FUNCTIONS = [mil2onnx.convert, mil2onnx.verify, mil2onnx.inspect, mil2onnx.load]
METHODS = [method for owner in (Model, State) for name, method in vars(owner).items() if not name.startswith("_")]


def test_every_error_is_exported():
    assert errors.Error is mil2onnx.Error
    assert {error.__name__ for error in errors.Error.__subclasses__()} <= set(mil2onnx.__all__)


@pytest.mark.parametrize("function", [*FUNCTIONS, mil2onnx.wrap, *METHODS], ids=lambda function: function.__name__)
def test_a_docstring_explains_every_parameter(function):
    arguments = inspect.getdoc(function).partition("Args:")[2].partition("Raises:")[0]
    explained = re.findall(r"^    (\w+): \S", arguments, flags=re.M)
    assert explained == [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_keywords_are_the_options_of_the_command_with_their_defaults(function):
    command = "run" if function is mil2onnx.load else function.__name__
    elsewhere = {"json", "report", "verbose", *(("inputs", "outputs", "fit") if command == "run" else ())}
    declared = {name: row.default for name, row in OPTIONS.items() if command in row.commands and name not in elsewhere}
    if command == "convert":  # None leaves these to the destination, and no picture is fitted unless that is asked for
        declared |= dict.fromkeys(["fit", *(name for row in DESTINATIONS.values() for name in row.defaults)])
    parameters = inspect.signature(function).parameters.values()
    taken = {one.name: one.default for one in parameters if one.default is not one.empty and one.name != "progress"}
    assert taken == declared


def test_results_and_modes_have_real_types():
    returned = [typing.get_type_hints(function)["return"] for function in FUNCTIONS]
    assert returned == [mil2onnx.Report, mil2onnx.Report, mil2onnx.Summary, Model]
    for name in ("weights", "precision", "io", "target"):
        of_convert, of_load = (typing.get_type_hints(function)[name] for function in (mil2onnx.convert, mil2onnx.load))
        assert typing.get_origin(of_load) is typing.Literal and of_convert == of_load | None
    assert typing.get_type_hints(mil2onnx.VerificationError)["report"] is mil2onnx.Report


def test_each_key_of_a_summary_is_a_field(tmp_path):
    for name in ("a", "b"):
        shutil.copytree(STATEFUL, tmp_path / "both" / f"{name}.mlmodelc")
    mil2onnx.convert(STATEFUL, tmp_path / "model.onnx", verify=False, tolerance=0.01)
    source, model, folder = map(mil2onnx.inspect, (STATEFUL, tmp_path / "model.onnx", tmp_path / "both"))
    inferred = mil2onnx.inspect(write(tmp_path / "compiled", ESPRESSO_CASES["batchnorm"].files()))
    keys = {key for summary in (source, model, folder, inferred) for key in summary.to_json()}
    assert keys == {field.name for field in dataclasses.fields(mil2onnx.Summary)}
    assert (source.options, model.flops, folder.signature) == (None, None, None)
    assert list(folder.to_json()) == ["format", "path", "models", "failed", "unsupported"]


@pytest.mark.parametrize(("provider", "io", "dtype"), [("cpu", "fp32", "fp32"), ("reference", "source", "fp16")])
def test_a_model_gives_its_signature(provider, io, dtype):
    model = mil2onnx.load(STATEFUL, provider, io=io)
    signature = model.signature
    assert [(port.name, port.type.dtype) for port in signature.inputs] == [("position", "int32"), ("token", "int32")]
    assert [port.name for port in signature.outputs] == ["logits"]
    assert {port.name: port.type.dtype for port in signature.states} == {"keys": dtype, "values": dtype}

    state = model.make_state()
    inputs = {port.name: np.zeros(port.default_shape) for port in signature.inputs}
    assert model.predict(inputs, state)["logits"].shape == signature.outputs[0].type.shape
    assert state.read_state("keys").shape == signature.states[0].type.shape
    assert STATEFUL / "model.mil" in model.files and model.placement(inputs) is None


def test_a_failed_verification_can_cross_a_process_boundary(tmp_path):
    source = write_program(tmp_path, "tensor<fp32, [4]> x", "tensor<fp32, [4]> y = mul(x = x, y = fp32(0));", "y")
    with pytest.raises(mil2onnx.VerificationError, match="'y' is constant") as raised:
        mil2onnx.convert(source, tmp_path / "model.onnx")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.report.to_json()) == (str(raised.value), raised.value.report.to_json())


def test_loading_from_threads_leaves_stdout_alone(tmp_path, monkeypatch):
    mil2onnx.convert(STATEFUL, tmp_path / "model.onnx", verify=False)
    stdout, seen = sys.stdout, []
    both_are_loading, start_session = threading.Barrier(2, timeout=60), onnxruntime.InferenceSession

    def start_together(*arguments, **keywords):
        both_are_loading.wait()
        seen.append(sys.stdout)
        return start_session(*arguments, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", start_together)
    monkeypatch.setattr(sys, "stdout", stdout)  # so that a failure here does not spoil other tests
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(mil2onnx.load, [tmp_path / "model.onnx"] * 2))
    assert [*seen, sys.stdout] == [stdout] * 3
