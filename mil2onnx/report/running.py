"""What the commands `run`, `bench` and `providers` return."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..mil.description import Classifier
from ..mil.types import Array
from ..runtime.plugins import Device
from ..runtime.providers import BY_FULL_NAME, KNOWN, KnownProvider
from ..runtime.session import Placement
from . import FORMAT
from .formatting import printable, size_text, table

_SHOWN_LABELS = 5
_SHOWN_ELEMENTS = 6


@dataclass(frozen=True)
class RunReport:
    outputs: dict[str, Array]  # and the states after the run
    file: str | None  # where they were written
    classifier: Classifier | None
    placement: Placement | None

    def _likeliest(self) -> list[tuple[str | int, float]] | None:
        """Labels and their probabilities, if the model gives those."""
        name = self.classifier.probabilities_output if self.classifier else None
        if self.classifier is None or name is None or name not in self.outputs:
            return None
        labels: Sequence[str | int] = self.classifier.labels
        pairs = zip(labels, self.outputs[name].ravel().tolist(), strict=False)
        return sorted(pairs, key=lambda pair: -pair[1])[:_SHOWN_LABELS]

    def to_json(self) -> dict[str, Any]:
        outputs = {
            name: {"dtype": str(array.dtype), "shape": list(array.shape)} for name, array in self.outputs.items()
        }
        data: dict[str, Any] = {"format": FORMAT, "file": self.file, "outputs": outputs}
        if likeliest := self._likeliest():
            data["top"] = [{"label": label, "probability": probability} for label, probability in likeliest]
        if self.placement:
            data["placement"] = asdict(self.placement)
        return data

    def __str__(self) -> str:
        rows = [[name, f"{array.dtype} {list(array.shape)}", _start_of(array)] for name, array in self.outputs.items()]
        lines = [table(rows)]
        if likeliest := self._likeliest():
            lines.append(table([[f"  {probability:.4f}", str(label)] for label, probability in likeliest]))
        if self.placement:
            lines.append(_placement_text(self.placement))
        return "\n".join(lines)


def _start_of(array: Array) -> str:
    elements = np.ravel(array)[:_SHOWN_ELEMENTS].tolist()
    words = [f"{element:.5g}" if isinstance(element, float) else str(element) for element in elements]
    if array.size > _SHOWN_ELEMENTS:
        words.append("...")
    return " ".join(words)


def _placement_text(placement: Placement) -> str:
    on_cpu = ", ".join(f"{op_type} {count}" for op_type, count in placement.on_cpu.items())
    on_cuda = f", and CUDA {placement.on_cuda}" if placement.on_cuda else ""
    return f"{placement.provider} took {placement.nodes} nodes{on_cuda}; on the CPU provider: {on_cpu or 'none'}"


@dataclass(frozen=True)
class Timing:
    """Of one provider."""

    provider: str
    load_seconds: float
    first_run_seconds: float
    median_seconds: float
    best_seconds: float
    peak_bytes: int
    placement: Placement | None = None  # on a provider other than the CPU

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class BenchReport:
    path: str
    model_bytes: int
    shapes: dict[str, list[int]]  # of the inputs
    timings: list[Timing]

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "path": self.path,
            "model_bytes": self.model_bytes,
            "shapes": self.shapes,
            "providers": [timing.to_json() for timing in self.timings],
        }

    def __str__(self) -> str:
        rows = [["provider", "load", "first run", "median", "best", "peak memory"]]
        for timing in self.timings:
            times = (timing.load_seconds, timing.first_run_seconds, timing.median_seconds, timing.best_seconds)
            milliseconds = [f"{1000 * seconds:,.2f} ms" for seconds in times]
            rows.append([timing.provider, *milliseconds, size_text(timing.peak_bytes)])
        shapes = ", ".join(f"{name} {shape}" for name, shape in self.shapes.items())
        lines = [printable(f"{self.path}: {size_text(self.model_bytes)}; {shapes}"), table(rows)]
        lines += [_placement_text(timing.placement) for timing in self.timings if timing.placement]
        return "\n".join(lines)


@dataclass(frozen=True)
class ProvidersReport:
    onnxruntime_version: str
    installed: list[str]  # full names
    devices: dict[str, list[Device]]  # of each plug-in's provider
    problems: dict[str, str]  # by the module of a plug-in that did not start

    def _entries(self) -> list[dict[str, Any]]:
        """The providers that we know, and then any others that are installed."""
        known = dict(KNOWN)
        known |= {name: KnownProvider(name, "") for name in self.installed if name not in BY_FULL_NAME}
        known_modules = {provider.plugin_module for provider in KNOWN.values()}
        known |= {module: KnownProvider(module, "", module) for module in self.problems if module not in known_modules}
        return [
            {
                "name": name,
                "full_name": provider.full_name,
                "installed": provider.full_name in self.installed,
                "install": provider.install or None,
                "devices": [asdict(device) for device in self.devices.get(provider.full_name, ())],
                "problem": self.problems.get(provider.plugin_module or ""),
            }
            for name, provider in known.items()
        ]

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "onnxruntime": self.onnxruntime_version, "providers": self._entries()}

    def __str__(self) -> str:
        rows = [[entry["name"], _provider_state(entry)] for entry in self._entries()]
        return f"ONNX Runtime {self.onnxruntime_version}\n{table(rows)}"


def _provider_state(entry: dict[str, Any]) -> str:
    if entry["devices"]:
        return f"installed, with the devices {', '.join(str(Device(**device)) for device in entry['devices'])}"
    if entry["installed"]:
        return "installed"
    return f"did not start: {entry['problem']}" if entry["problem"] else str(entry["install"])
