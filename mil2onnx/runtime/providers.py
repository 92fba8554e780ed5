"""ONNX Runtime's execution providers: their short names, and how to get each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import UsageError
from .plugins import Device, devices, plugins


@dataclass(frozen=True)
class KnownProvider:
    full_name: str  # ONNX Runtime's
    install: str
    plugin_module: str | None = None  # for one that comes as a package beside ONNX Runtime
    uses_cuda: bool = False


_REPLACE = "pip uninstall -y onnxruntime && pip install"
_CUDA = f"{_REPLACE} 'onnxruntime-gpu[cuda,cudnn]'"
KNOWN = {
    "cpu": KnownProvider("CPUExecutionProvider", "pip install onnxruntime"),
    "cuda": KnownProvider("CUDAExecutionProvider", _CUDA, uses_cuda=True),
    # ONNX Runtime is linked to TensorRT 10, and to cuDNN.
    "tensorrt": KnownProvider("TensorrtExecutionProvider", f"{_CUDA} 'tensorrt>=10,<11'", uses_cuda=True),
    "openvino": KnownProvider("OpenVINOExecutionProvider", f"{_REPLACE} onnxruntime-openvino"),
    "directml": KnownProvider("DmlExecutionProvider", f"on Windows: {_REPLACE} onnxruntime-directml"),
    "coreml": KnownProvider("CoreMLExecutionProvider", "on macOS: pip install onnxruntime"),
    "qnn": KnownProvider("QNNExecutionProvider", "pip install onnxruntime-qnn", "onnxruntime_qnn"),
    "migraphx": KnownProvider("MIGraphXExecutionProvider", f"{_REPLACE} onnxruntime-migraphx"),
    "webgpu": KnownProvider("WebGpuExecutionProvider", "pip install onnxruntime-ep-webgpu", "onnxruntime_ep_webgpu"),
    "xnnpack": KnownProvider("XnnpackExecutionProvider", "use ONNX Runtime's Android, iOS or web package"),
}
BY_FULL_NAME = {known.full_name: known for known in KNOWN.values()}
CPU, CUDA, TENSORRT = (KNOWN[name].full_name for name in ("cpu", "cuda", "tensorrt"))


@dataclass(frozen=True)
class Provider:
    """One that is installed, and the options to start it with."""

    name: str = CPU
    options: Mapping[str, str] = field(default_factory=dict)
    device: Device | None = None  # of a plug-in

    @property
    def label(self) -> str:
        """What `find` takes for it."""
        return self.name if self.device is None else f"{self.name}:{self.device.index}"

    @property
    def uses_cuda(self) -> bool:
        return self.name in BY_FULL_NAME and BY_FULL_NAME[self.name].uses_cuda


def _from_plugins() -> list[str]:
    return [name for plugin in plugins() for name in plugin.providers]


def installed() -> list[str]:
    """Their full names."""
    import onnxruntime

    from_plugins = _from_plugins()
    # The Azure provider only forwards requests to a service: it takes none of a model's nodes.
    names = dict.fromkeys([*onnxruntime.get_available_providers(), *from_plugins])
    return [name for name in names if name != "AzureExecutionProvider"]


def find(name: str, options: Mapping[str, str] | None = None) -> Provider:
    """By its short or its full name. A plug-in's may be followed by a device's kind or number: qnn:npu, webgpu:1."""
    name, _, wanted_device = name.partition(":")
    known = KNOWN.get(name.lower()) or BY_FULL_NAME.get(name)
    full_name = known.full_name if known else name
    options = dict(options or {})
    if full_name != CPU and full_name in _from_plugins():
        device = _chosen_device(full_name, wanted_device)
        if full_name == KNOWN["qnn"].full_name and not options.keys() & {"backend_type", "backend_path"}:
            options["backend_type"] = "gpu" if device.kind == "gpu" else "htp"  # on a CPU it has no default
        return Provider(full_name, options, device)
    if full_name != CPU and full_name not in installed():
        raise _not_available(name, known)
    if wanted_device:
        problem = f"the provider '{name}' is no plug-in, so a device cannot follow its name"
        raise UsageError(problem, hint="choose one with its own `provider_options`, such as device_id or device_type")
    return Provider(full_name, options)


def _chosen_device(provider: str, wanted: str) -> Device:
    """By default the first that is not a CPU."""
    offered = devices(provider)
    if not wanted:
        return min(offered, key=lambda device: device.kind == "cpu")
    for device in offered:
        if wanted.lower() in (device.kind, str(device.index)):
            return device
    raise UsageError(f"{provider} has no device '{wanted}'", hint=f"it has {', '.join(map(str, offered))}")


def _not_available(name: str, known: KnownProvider | None) -> UsageError:
    failed = [plugin for plugin in plugins() if plugin.problem]
    if known is None:
        reasons = "".join(f"; {plugin.module} did not start: {plugin.problem}" for plugin in failed)
        return UsageError(f"there is no provider '{name}' here{reasons}", hint=f"use one of {', '.join(KNOWN)}")
    for plugin in failed:
        if plugin.module == known.plugin_module:
            problem = f"the provider '{name}' is installed, but did not start: {plugin.problem}"
            return UsageError(problem, hint="check the device and its driver, and upgrade onnxruntime")
    return UsageError(f"the provider '{name}' is not installed", hint=known.install)
