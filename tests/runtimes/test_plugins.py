"""How providers are started, against a stand-in for ONNX Runtime that acts as the real packages do."""

import json
import sys
from types import SimpleNamespace

import onnxruntime
import pytest

from mil2onnx import Error
from mil2onnx.cli import main
from mil2onnx.runtime import plugins, providers
from mil2onnx.runtime.session import Session

QNN = "QNNExecutionProvider"
PACKAGE = f"def get_ep_name(): return {QNN!r}\ndef get_library_path(): return 'qnn.so'"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package whose library finds devices of these kinds, under the name that it is registered with."""
    monkeypatch.syspath_prepend(tmp_path)
    registered = []
    monkeypatch.setattr(onnxruntime, "get_ep_devices", lambda: registered)
    plugins.plugins.cache_clear()

    def call(module, code, kinds=()):
        def register(name, path):
            hardware = [SimpleNamespace(type=SimpleNamespace(name=kind), vendor="Acme") for kind in kinds]
            registered.extend(SimpleNamespace(ep_name=name, device=device) for device in hardware)

        (tmp_path / f"{module}.py").write_text(code)
        monkeypatch.setattr(onnxruntime, "register_execution_provider_library", register)

    yield call
    plugins.plugins.cache_clear()
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def started(monkeypatch):
    """The providers and options that each session is asked for."""
    asked = []

    def session(model, options, built_in, enable_fallback, disabled_optimizers):
        asked.extend(built_in or ())
        names = [QNN] if built_in is None else [name for name, _ in built_in]
        return SimpleNamespace(get_providers=lambda: names, get_outputs=list)

    def add(self, devices, options):
        asked.append(([entry.device.type.name for entry in devices], options))

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime.SessionOptions, "add_provider_for_devices", add)
    return asked


@pytest.mark.parametrize(
    ("name", "options", "wanted"),
    [
        ("qnn", {}, (["NPU"], {"backend_type": "htp"})),
        ("qnn:gpu", {}, (["GPU"], {"backend_type": "gpu"})),
        (f"{QNN}:0", {"backend_path": "own.so"}, (["CPU"], {"backend_path": "own.so"})),
    ],
)
def test_a_plugin_starts_on_the_chosen_device(install, started, tmp_path, name, options, wanted):
    install("onnxruntime_qnn", PACKAGE, ["CPU", "NPU", "GPU"])
    provider = providers.find(name, options)
    assert providers.find(provider.label, provider.options) == provider
    Session(tmp_path / "m.onnx", provider)
    assert started == [wanted]


def test_devices_are_listed_and_checked(install, capsys):
    install("onnxruntime_qnn", PACKAGE, ["CPU", "NPU"])
    assert main(["providers"]) == 0 and "0: cpu (Acme), 1: npu (Acme)" in capsys.readouterr().out
    with pytest.raises(Error, match=r"(?s)no device 'gpu'.*it has 0: cpu"):
        providers.find("qnn:gpu")
    with pytest.raises(Error, match="'cpu' is no plug-in"):
        providers.find("cpu:1")


@pytest.mark.parametrize(
    ("code", "why"), [("raise OSError('no driver')", "no driver"), (PACKAGE, "it found no device")]
)
def test_a_plugin_that_does_not_start_says_why(install, capsys, code, why):
    install("onnxruntime_qnn", code)
    with pytest.raises(Error, match=f"is installed, but did not start: {why}"):
        providers.find("qnn")
    assert main(["providers", "--json"]) == 0
    entries = json.loads(capsys.readouterr().out)["providers"]
    assert {entry["name"]: entry["problem"] for entry in entries if entry["problem"]} == {"qnn": why}


def test_tensorrt_loads_its_libraries_and_falls_back_to_cuda(install, started, tmp_path, monkeypatch):
    install("tensorrt_libs", "")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [providers.TENSORRT, providers.CUDA])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    options = {"device_id": "1", "trt_fp16_enable": "1"}
    Session(tmp_path / "m.onnx", providers.find("tensorrt", options))
    assert started == [(providers.TENSORRT, options), (providers.CUDA, {"device_id": "1"})]
    assert "tensorrt_libs" in sys.modules
