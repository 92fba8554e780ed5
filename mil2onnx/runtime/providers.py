"""ONNX Runtime's execution providers: their short names, and how to get each."""

import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import UsageError

_SWAP = "pip uninstall -y onnxruntime && pip install"
# Short name -> ONNX Runtime's name, and how to install it.
KNOWN = {
    "cpu": ("CPUExecutionProvider", "pip install onnxruntime"),
    "cuda": ("CUDAExecutionProvider", f"{_SWAP} 'onnxruntime-gpu[cuda,cudnn]'"),
    "tensorrt": ("TensorrtExecutionProvider", f"{_SWAP} onnxruntime-gpu tensorrt"),
    "openvino": ("OpenVINOExecutionProvider", f"{_SWAP} onnxruntime-openvino"),
    "directml": ("DmlExecutionProvider", f"on Windows: {_SWAP} onnxruntime-directml"),
    "coreml": ("CoreMLExecutionProvider", "on macOS: pip install onnxruntime"),
    "qnn": ("QNNExecutionProvider", "pip install onnxruntime-qnn"),
    "migraphx": ("MIGraphXExecutionProvider", f"{_SWAP} onnxruntime-migraphx"),
    "webgpu": ("WebGpuExecutionProvider", "pip install onnxruntime-ep-webgpu"),
    "xnnpack": ("XnnpackExecutionProvider", "use ONNX Runtime's Android, iOS or web package"),
}
CPU = KNOWN["cpu"][0]


@dataclass(frozen=True)
class Provider:
    name: str = CPU
    options: Mapping[str, str] = field(default_factory=dict)
    is_plugin: bool = False


@functools.cache
def _registered() -> dict[str, set[str]]:
    """Register the providers that come as packages of their own. For each package, those that found a device."""
    import pkgutil

    import onnxruntime

    found: dict[str, set[str]] = {}
    for module in pkgutil.iter_modules():
        if module.name.startswith("onnxruntime_ep_") or module.name == "onnxruntime_qnn":
            try:
                package = importlib.import_module(module.name)
                before = {device.ep_name for device in onnxruntime.get_ep_devices()}
                onnxruntime.register_execution_provider_library(module.name, package.get_library_path())
                found[module.name] = {device.ep_name for device in onnxruntime.get_ep_devices()} - before
            except Exception:  # one that cannot start here must not stop the others
                found[module.name] = set()
    return found


def plugins() -> set[str]:
    return {name for names in _registered().values() for name in names}


def installed() -> list[str]:
    import onnxruntime

    # The Azure provider only forwards requests to a service: it takes none of a model's nodes.
    names = [*onnxruntime.get_available_providers(), *sorted(plugins())]
    return [name for name in dict.fromkeys(names) if name != "AzureExecutionProvider"]


def find(name: str, options: Mapping[str, str] | None = None) -> Provider:
    full, how = KNOWN.get(name.lower()) or next((e for e in KNOWN.values() if e[0] == name), (name, None))
    if full == CPU:
        return Provider(CPU, dict(options or {}))
    if full not in installed():
        if how is None:
            raise UsageError(f"there is no provider '{name}' here", hint=f"use one of {', '.join(KNOWN)}")
        if how.split()[-1].replace("-", "_") in _registered():
            problem = f"the provider '{name}' is installed, but did not start or found no device"
            raise UsageError(problem, hint="check the device and its driver, and upgrade onnxruntime")
        raise UsageError(f"the provider '{name}' is not installed", hint=how)
    return Provider(full, dict(options or {}), full in plugins())


def how_to_install(full_name: str) -> str | None:
    return next((how for full, how in KNOWN.values() if full == full_name), None)
