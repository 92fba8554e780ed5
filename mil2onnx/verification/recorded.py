"""Outputs that come from elsewhere: a recording, or Core ML itself."""

import importlib
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import RunError, UsageError
from ..mil.ir import Function
from ..mil.signature import Port, Signature
from ..mil.types import Array
from .compare import difference
from .trials import Trial
from .verdict import Row, Verdict

_FP16_LIMIT = 2e-2


def _outputs(signature: Signature) -> dict[str, str]:
    """What a recording may call an output -> what the model calls it."""
    names = {port.name: port.result or port.name for port in (*signature.states, *signature.outputs)}
    return names | {port.result: port.result for port in signature.states}


def check(expected: Mapping[str, Any], signature: Signature, has_inputs: bool) -> None:
    names = _outputs(signature)
    if not has_inputs:
        raise UsageError("the expected outputs need the inputs that gave them", hint="give every input with `inputs`")
    if not expected or not set(expected) <= set(names):
        problem = f"there is no output '{min(set(expected) - set(names))}'" if expected else "no outputs are given"
        raise UsageError(f"{problem} to compare with", hint=f"the outputs are {', '.join(names)}")


def compare(
    verdict: Verdict, against: str, given: Mapping[str, Any], got: Mapping[str, Array], source: Function
) -> None:
    """Add a row for each recorded output. A program in fp16 may have been recorded in fp16, so it gets that limit."""
    signature = Signature.of(source)
    names = _outputs(signature)
    is_half = any(value.dtype == "fp16" for op in source.body.walk() for value in op.outputs)
    limit = max(verdict.limit, _FP16_LIMIT) if is_half else verdict.limit
    for name, value in given.items():
        result = got[names[name]]
        want = _as_array(name, value, result, signature)
        found = difference(result, want)
        is_blank = want.dtype.kind == "f" and want.size and np.isnan(want).all()
        said = "all NaN" if is_blank else "ok" if found.within(limit) else "FAILED"
        verdict.outputs.append(Row(name, found.error, found.worst, 0.0 if found.is_exact else limit, said, against))
        if said != "ok" and verdict.verified:
            how = "is all NaN there" if is_blank else f"has an error of {found.error:.1e}"
            summary = f"The model agrees with the source, but not with the {against} outputs: '{name}' {how}."
            verdict.failed("expected", f"{summary} Check that they came from this model and these inputs.")


def _as_array(name: str, value: Any, like: Array, signature: Signature) -> Array:
    if isinstance(value, Mapping) and signature.classifier:
        value = [value.get(label, np.nan) for label in signature.classifier.labels]
    elif hasattr(value, "getbands"):
        image = next(port.feature.image for port in signature.outputs if port.name == name)
        pixels = np.atleast_3d(np.asarray(value))[..., :3].transpose(2, 0, 1)
        value = pixels[::-1] if image and image.colorspace == "BGR" else pixels
    try:
        array = np.asarray(np.load(value, allow_pickle=False) if isinstance(value, Path) else value)
        array = array.astype(str).astype(object) if like.dtype.kind == "O" else array
        array = array.astype(np.float32) if like.dtype.kind == "f" else array
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise UsageError(f"the expected '{name}' is not an array of numbers", hint="give an .npz file") from error
    # Core ML returns a label or a scalar without its axes, or with one more.
    return array.reshape(like.shape) if array.squeeze().shape == like.squeeze().shape else array


class CoreML:
    """The source, run by Core ML through coremltools."""

    def __init__(self, source: Path, function: Function) -> None:
        if platform.system() != "Darwin":
            raise UsageError("Core ML runs only on macOS", hint="record its outputs there, and give them as `expected`")
        try:
            self._tools = importlib.import_module("coremltools")
        except ImportError:
            raise UsageError("comparing with Core ML needs coremltools", hint="pip install coremltools") from None
        bundles = [path for path in (source, *source.resolve().parents) if path.suffix in (".mlmodelc", ".mlpackage")]
        if not bundles and source.suffix != ".mlmodel":
            raise UsageError(f"Core ML cannot load {source}", hint="give a .mlpackage, .mlmodelc or .mlmodel, unzipped")
        self._path, self._function, self._signature = (bundles or [source])[0], function.name, Signature.of(function)

    def predict(self, trial: Trial) -> dict[str, Any]:
        models = self._tools.models
        load = models.CompiledMLModel if self._path.suffix == ".mlmodelc" else models.MLModel
        chosen = {} if self._function == "main" else {"function_name": self._function}
        feeds = {port.name: _for_coreml(port, trial.inputs[port.name]) for port in self._signature.inputs}
        try:
            model = load(str(self._path), compute_units=self._tools.ComputeUnit.CPU_ONLY, **chosen)
            if not self._signature.states:
                return dict(model.predict(feeds))
            state = model.make_state()
            for port in self._signature.states:
                state.write_state(port.name, trial.inputs[port.name].astype(np.float32))
            return dict(model.predict(feeds, state=state))
        except Exception as error:  # coremltools raises Exception itself
            raise RunError(f"Core ML could not run {self._path}: {error}", hint="verify without `against`") from error


def _for_coreml(port: Port, array: Array) -> Any:
    if port.feature.image is None:
        return array.astype(np.float32) if array.dtype.kind == "f" else array
    from PIL import Image

    pixels, colorspace = array.reshape(array.shape[-3:]), port.feature.image.colorspace
    if colorspace.startswith("Grayscale"):
        return Image.fromarray(pixels[0].astype(np.uint8 if colorspace == "Grayscale" else np.float32))
    return Image.fromarray((pixels[::-1] if colorspace == "BGR" else pixels).transpose(1, 2, 0).astype(np.uint8))
