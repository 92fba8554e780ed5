"""Runs the source in Core ML, through coremltools."""

import importlib
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import RunError, UsageError
from ...mil.ir import Function
from ...mil.signature import Port, Signature
from ...mil.types import Array, holds_floats
from ...runtime.images import to_picture
from ..probe.trial import Trial


@dataclass(frozen=True)
class CoreMLSource:
    path: Path
    is_multifunction: bool  # Core ML takes a function's name only then


class CoreML:
    """Refuses at once where Core ML cannot run the source, so that no trial is made in vain."""

    def __init__(self, source: CoreMLSource, function: Function) -> None:
        if platform.system() != "Darwin":
            raise UsageError("Core ML runs only on macOS", hint="record its outputs there, and give them as `expected`")
        try:
            self._coremltools = importlib.import_module("coremltools")
        except ImportError:
            raise UsageError("comparing with Core ML needs coremltools", hint="pip install coremltools") from None
        self._path = _loadable_path(source.path)
        self._keywords = {"function_name": function.name} if source.is_multifunction else {}
        self._signature = Signature.of(function)

    def predict(self, trial: Trial) -> dict[str, Any]:
        models = self._coremltools.models
        load = models.CompiledMLModel if self._path.suffix == ".mlmodelc" else models.MLModel
        feeds = {port.name: _as_feed(port, trial.inputs[port.name]) for port in self._signature.inputs}
        try:
            model = load(str(self._path), compute_units=self._coremltools.ComputeUnit.CPU_ONLY, **self._keywords)
            if not self._signature.states:
                return dict(model.predict(feeds))
            state = model.make_state()
            for port in self._signature.states:
                state.write_state(port.name, trial.inputs[port.name].astype(np.float32))
            return dict(model.predict(feeds, state=state))
        except Exception as error:  # coremltools raises Exception itself
            raise RunError(f"Core ML could not run {self._path}: {error}", hint="verify without `against`") from error


def _loadable_path(source: Path) -> Path:
    """The model folder that the source is, or is in. Failing that, a .mlmodel file."""
    for path in (source, *source.resolve().parents):
        if path.suffix in (".mlmodelc", ".mlpackage"):
            return path
    if source.suffix != ".mlmodel":
        raise UsageError(f"Core ML cannot load {source}", hint="give a .mlpackage, .mlmodelc or .mlmodel, unzipped")
    return source


def _as_feed(port: Port, array: Array) -> Any:
    if port.feature.image is not None:
        return to_picture(port.feature.image, array, port.name)
    if array.ndim == 0:  # Core ML has no such array: it is a number, such as a detector's threshold
        return array.item()
    return array.astype(np.float32) if holds_floats(array) else array
