"""ONNX Runtime's execution providers: their short names, and how to get each."""

import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import UsageError


@dataclass(frozen=True)
class KnownProvider:
    full_name: str  # ONNX Runtime's
    install: str
    plugin_module: str | None = None  # for one that comes as a package beside ONNX Runtime
    uses_cuda: bool = False


_REPLACE = "pip uninstall -y onnxruntime && pip install"
KNOWN = {
    "cpu": KnownProvider("CPUExecutionProvider", "pip install onnxruntime"),
    "cuda": KnownProvider("CUDAExecutionProvider", f"{_REPLACE} 'onnxruntime-gpu[cuda,cudnn]'", uses_cuda=True),
    "tensorrt": KnownProvider("TensorrtExecutionProvider", f"{_REPLACE} onnxruntime-gpu tensorrt", uses_cuda=True),
    "openvino": KnownProvider("OpenVINOExecutionProvider", f"{_REPLACE} onnxruntime-openvino"),
    "directml": KnownProvider("DmlExecutionProvider", f"on Windows: {_REPLACE} onnxruntime-directml"),
    "coreml": KnownProvider("CoreMLExecutionProvider", "on macOS: pip install onnxruntime"),
    "qnn": KnownProvider("QNNExecutionProvider", "pip install onnxruntime-qnn", "onnxruntime_qnn"),
    "migraphx": KnownProvider("MIGraphXExecutionProvider", f"{_REPLACE} onnxruntime-migraphx"),
    "webgpu": KnownProvider("WebGpuExecutionProvider", "pip install onnxruntime-ep-webgpu", "onnxruntime_ep_webgpu"),
    "xnnpack": KnownProvider("XnnpackExecutionProvider", "use ONNX Runtime's Android, iOS or web package"),
}
BY_FULL_NAME = {known.full_name: known for known in KNOWN.values()}
CPU = KNOWN["cpu"].full_name


@dataclass(frozen=True)
class Provider:
    """One that is installed, and the options to start it with."""

    name: str = CPU
    options: Mapping[str, str] = field(default_factory=dict)
    is_plugin: bool = False

    @property
    def uses_cuda(self) -> bool:
        return self.name in BY_FULL_NAME and BY_FULL_NAME[self.name].uses_cuda


@functools.cache
def _registered() -> dict[str, set[str]]:
    """Register the providers that come as packages of their own. For each package, those that found a device."""
    import pkgutil

    known_modules = {known.plugin_module for known in KNOWN.values()}
    modules = [module.name for module in pkgutil.iter_modules()]
    return {name: _register(name) for name in modules if name.startswith("onnxruntime_ep_") or name in known_modules}


def _register(module: str) -> set[str]:
    import onnxruntime

    try:
        package = importlib.import_module(module)
        before = {device.ep_name for device in onnxruntime.get_ep_devices()}
        onnxruntime.register_execution_provider_library(module, package.get_library_path())
        return {device.ep_name for device in onnxruntime.get_ep_devices()} - before
    except Exception:  # one that cannot start here must not stop the others
        return set()


def _plugins() -> set[str]:
    return {name for names in _registered().values() for name in names}


def installed() -> list[str]:
    """Their full names."""
    import onnxruntime

    names = [*onnxruntime.get_available_providers(), *sorted(_plugins())]
    # The Azure provider only forwards requests to a service: it takes none of a model's nodes.
    return [name for name in dict.fromkeys(names) if name != "AzureExecutionProvider"]


def find(name: str, options: Mapping[str, str] | None = None) -> Provider:
    """By its short or its full name."""
    known = KNOWN.get(name.lower()) or BY_FULL_NAME.get(name)
    full_name = known.full_name if known else name
    if full_name == CPU:
        return Provider(CPU, dict(options or {}))
    if full_name in installed():
        return Provider(full_name, dict(options or {}), is_plugin=full_name in _plugins())
    if known is None:
        raise UsageError(f"there is no provider '{name}' here", hint=f"use one of {', '.join(KNOWN)}")
    if known.plugin_module in _registered():
        problem = f"the provider '{name}' is installed, but did not start or found no device"
        raise UsageError(problem, hint="check the device and its driver, and upgrade onnxruntime")
    raise UsageError(f"the provider '{name}' is not installed", hint=known.install)
