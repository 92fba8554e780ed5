"""What the commands `run`, `bench` and `providers` return."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..mil.description import Classifier
from ..mil.types import Array
from ..runtime.images.detections import Detection
from ..runtime.plugins import Device
from ..runtime.providers import BY_FULL_NAME, KNOWN, KnownProvider
from ..runtime.session import Placement
from . import FORMAT
from .formatting import finite, printable, size_text, table

_SHOWN_LABELS = 5
_SHOWN_ELEMENTS = 6
_SHOWN_ROWS = 5


@dataclass(frozen=True)
class Output:
    dtype: str
    shape: list[int]
    start: str  # its first elements


@dataclass(frozen=True)
class Prediction:
    """What is shown of one. It holds no arrays, as there may be thousands."""

    outputs: dict[str, Output]  # and the states after the run
    likeliest: list[tuple[str | int, float]]  # a classifier's labels and their probabilities
    boxes: list[Detection] | None  # a detector's
    picture: str | None  # in a series
    files: list[str]

    @staticmethod
    def of(
        arrays: dict[str, Array],
        classifier: Classifier | None,
        boxes: list[Detection] | None,
        picture: Path | None,
        files: list[Path],
    ) -> "Prediction":
        outputs = {
            name: Output(str(array.dtype), list(array.shape), _start_of(array)) for name, array in arrays.items()
        }
        likeliest = _likeliest(classifier, arrays) if classifier else []
        return Prediction(outputs, likeliest, boxes, str(picture) if picture else None, list(map(str, files)))

    def to_json(self) -> dict[str, Any]:
        outputs = {name: {"dtype": output.dtype, "shape": output.shape} for name, output in self.outputs.items()}
        data: dict[str, Any] = {"outputs": outputs, "files": self.files}
        if self.likeliest:
            data["top"] = [{"label": label, "probability": probability} for label, probability in self.likeliest]
        if self.boxes is not None:
            data["detections"] = [asdict(detection) for detection in self.boxes]
        return data

    def __str__(self) -> str:
        lines = [
            table([[name, f"{output.dtype} {output.shape}", output.start] for name, output in self.outputs.items()])
        ]
        if self.likeliest:
            lines.append(table([[f"  {probability:.4f}", str(label)] for label, probability in self.likeliest]))
        if self.boxes:
            heading = ["  score", "label", "left", "top", "right", "bottom"]
            lines.append(table([heading, *map(_box_cells, self.boxes)]))
        elif self.boxes is not None:
            lines.append("  no boxes")
        return "\n".join(lines)


@dataclass(frozen=True)
class RunReport:
    predictions: list[Prediction]
    file: str | None  # where they were written
    placement: Placement | None
    failures: dict[str, str]  # why each picture of a series could not be used

    @property
    def _is_series(self) -> bool:
        return self.predictions[0].picture is not None

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = {"format": FORMAT, "file": self.file}
        if self._is_series:
            data["results"] = [{"picture": entry.picture, **entry.to_json()} for entry in self.predictions]
            data["failed"] = [{"picture": picture, "error": problem} for picture, problem in self.failures.items()]
        else:
            data |= self.predictions[0].to_json()
        if self.placement:
            data["placement"] = asdict(self.placement)
        return data

    def __str__(self) -> str:
        if self._is_series:
            lines = [
                f"{printable(str(entry.picture))}\n{textwrap.indent(str(entry), '  ')}" for entry in self.predictions
            ]
        else:
            lines = [str(self.predictions[0])]
        if self.placement:
            lines.append(_placement_text(self.placement))
        return "\n".join(lines)

    @property
    def problem(self) -> str:
        """Empty if every picture was used."""
        if not self.failures:
            return ""
        count = len(self.failures) + len(self.predictions)
        lines = [printable(f"  {picture}: {problem}") for picture, problem in self.failures.items()]
        return "\n".join([f"{len(self.failures)} of {count} pictures could not be used:", *lines])


@dataclass(frozen=True)
class TableReport:
    columns: dict[str, list[Any]]  # of the outputs
    file: str | None  # where they were written
    problem = ""

    def to_json(self) -> dict[str, Any]:
        count = len(next(iter(self.columns.values())))
        results = {"columns": list(self.columns)} if self.file else {"table": finite(self.columns)}
        return {"format": FORMAT, "file": self.file, "rows": count, **results}

    def __str__(self) -> str:
        """All the rows, unless they were written."""
        rows = list(zip(*self.columns.values(), strict=True))
        cells = [
            [f"{cell:.7g}" if isinstance(cell, float) else str(cell) for cell in row]
            for row in rows[: _SHOWN_ROWS if self.file else None]
        ]
        written = [printable(f"Wrote {len(rows):,} rows to {self.file}.")] if self.file else []
        return "\n".join([table([list(self.columns), *cells]), *written])


def _likeliest(classifier: Classifier, arrays: dict[str, Array]) -> list[tuple[str | int, float]]:
    name = classifier.probabilities_output
    if name is None or name not in arrays or arrays[name].size != len(classifier.labels):  # or of several examples
        return []
    labels: Sequence[str | int] = classifier.labels
    pairs = zip(labels, arrays[name].ravel().tolist(), strict=False)
    return sorted(pairs, key=lambda pair: -pair[1])[:_SHOWN_LABELS]


def _box_cells(detection: Detection) -> list[str]:
    return [f"  {detection.confidence:.4f}", str(detection.label), *(f"{round(edge, 2):g}" for edge in detection.box)]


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


@dataclass(frozen=True)
class GenerationReport:
    text: str
    prompt_tokens: int
    tokens: list[int]
    stopped_at: Literal["end token", "max tokens", "context"]
    prefill_seconds: float  # until the first token
    tokens_per_second: float | None  # after that one

    @staticmethod
    def of(text: str, prompt: list[int], tokens: list[int], times: list[float], stopped_at: Any) -> "GenerationReport":
        """`times` has the start, and the time of each token."""
        rate = (len(tokens) - 1) / (times[-1] - times[1]) if times[-1] > times[1] else None
        return GenerationReport(text, len(prompt), tokens, stopped_at, times[1] - times[0], rate)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rate = self.tokens_per_second or 1 / self.prefill_seconds
        full = "The context is full. " if self.stopped_at == "context" else ""
        prefill = f"{self.prompt_tokens:,} tokens of prompt in {self.prefill_seconds:.2f} s"
        return f"{full}{prefill}, then {len(self.tokens):,} at {rate:,.1f} tokens a second"
