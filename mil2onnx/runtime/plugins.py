"""Providers that come as a package of their own, beside ONNX Runtime, and the devices that they find."""

import functools
import importlib
from dataclasses import dataclass
from typing import Any

_PREFIX = "onnxruntime_ep_"
_OTHER_MODULES = ("onnxruntime_qnn",)


@dataclass(frozen=True)
class Device:
    index: int  # among its provider's
    kind: str  # cpu, gpu or npu
    vendor: str

    def __str__(self) -> str:
        return f"{self.index}: {self.kind} ({self.vendor})"


@dataclass(frozen=True)
class Plugin:
    module: str
    providers: tuple[str, ...] = ()  # the full names of those that found a device
    problem: str = ""  # why there are none


@functools.cache
def plugins() -> list[Plugin]:
    """Every one that is installed. The first call registers them with ONNX Runtime."""
    import pkgutil

    modules = sorted({module.name for module in pkgutil.iter_modules()})
    return [_register(name) for name in modules if name.startswith(_PREFIX) or name in _OTHER_MODULES]


def _register(module: str) -> Plugin:
    import onnxruntime

    def names() -> set[str]:
        return {device.ep_name for device in onnxruntime.get_ep_devices()}

    try:
        package = importlib.import_module(module)
        # QNN's provider takes the name that it is registered under, so that must be the package's own.
        own_names = package.get_ep_names() if hasattr(package, "get_ep_names") else [package.get_ep_name()]
        if names().isdisjoint(own_names):  # or the caller has registered it already
            onnxruntime.register_execution_provider_library(own_names[0], package.get_library_path())
    except Exception as error:  # one that cannot start here must not stop the others
        return Plugin(module, problem=" ".join(str(error).split()) or type(error).__name__)
    started = tuple(sorted(names().intersection(own_names)))
    return Plugin(module, started, "" if started else "it found no device")


def runtime_devices(provider: str) -> list[Any]:
    """ONNX Runtime's own objects, in the order of `devices`."""
    import onnxruntime

    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider]


def devices(provider: str) -> list[Device]:
    hardware = [entry.device for entry in runtime_devices(provider)]
    return [Device(index, device.type.name.lower(), device.vendor) for index, device in enumerate(hardware)]
