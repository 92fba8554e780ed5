"""Compares a model's outputs with ones that come from elsewhere: a recording, or Core ML itself."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError
from ...mil.description import Image
from ...mil.ir import Function
from ...mil.signature import Signature
from ...mil.types import Array, holds_floats
from ...runtime.images import in_layout_of, is_picture
from .. import limits
from ..result import Baseline, OutputResult, OutputStatus, RecordingFailure, Result
from .measure import is_all_nan, unmasked_difference


def _model_names(signature: Signature) -> dict[str, str]:
    """What a recording may call an output -> what the model calls it."""
    names = {port.name: port.result or port.name for port in signature.states + signature.outputs}
    return names | {port.result: port.result for port in signature.states}


def check_recording(recording: Mapping[str, Any], signature: Signature, has_every_input: bool) -> None:
    """Refuse, before any trial is run, a recording that cannot be compared."""
    if not has_every_input:
        raise UsageError("the expected outputs need the inputs that gave them", hint="give every input with `inputs`")
    names = _model_names(signature)
    hint = f"the outputs are {', '.join(names)}"
    if not recording:
        raise UsageError("no outputs are given to compare with", hint=hint)
    if unknown := set(recording) - set(names):
        raise UsageError(f"there is no output '{min(unknown)}' to compare with", hint=hint)


def with_recording(
    result: Result, baseline: Baseline, recording: Mapping[str, Any], outputs: Mapping[str, Array], source: Function
) -> Result:
    """The result, with an entry for each recorded output. The first that differs fails a model that had passed."""
    signature = Signature.of(source)
    names = _model_names(signature)
    limit = result.tolerance.limit
    holds_fp16 = any(value.dtype == "fp16" for op in source.body.walk() for value in op.outputs)
    if holds_fp16 and not result.tolerance.is_users:
        limit = max(limit, limits.FP16_RECORDING_LIMIT)

    entries = []
    for name, recorded in recording.items():
        got = outputs[names[name]]
        if name in source.output_features and source.output_features[name].image:
            got = got.astype(np.float32) if got.dtype == np.uint8 else got  # levels, which need not be exact
        entries.append(_compare_output(name, got, _as_array(name, recorded, got, signature), limit, baseline))
    failures = (RecordingFailure(entry) for entry in entries if entry.status is not OutputStatus.OK)
    return replace(result, failure=result.failure or next(failures, None), outputs=(*result.outputs, *entries))


def _compare_output(name: str, got: Array, want: Array, limit: float, baseline: Baseline) -> OutputResult:
    measured = unmasked_difference(got, want)
    if is_all_nan(want):
        status = OutputStatus.ALL_NAN
    elif measured.within(limit):
        status = OutputStatus.OK
    else:
        status = OutputStatus.FAILED
    return OutputResult(name, status, measured, measured.allowed(limit), baseline)


def _as_array(name: str, recorded: Any, like: Array, signature: Signature) -> Array:
    if isinstance(recorded, Mapping) and signature.classifier:
        recorded = [recorded.get(label, np.nan) for label in signature.classifier.labels]
    elif is_picture(recorded):
        image = next(port.feature.image for port in signature.outputs if port.name == name)
        recorded = in_layout_of(image or Image("RGB"), np.atleast_3d(recorded)[np.newaxis, :, :, :3])
    try:
        array = np.asarray(np.load(recorded, allow_pickle=False) if isinstance(recorded, Path) else recorded)
        if like.dtype == object:
            array = array.astype(str).astype(object)
        elif holds_floats(like):
            array = array.astype(np.float32)
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise UsageError(f"the expected '{name}' is not an array of numbers", hint="give an .npz file") from error
    # Core ML returns a label or a scalar without its axes, or with one more.
    return array.reshape(like.shape) if array.squeeze().shape == like.squeeze().shape else array
