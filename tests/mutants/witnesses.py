"""Inputs that decide whether a fault changes a result. They share no code with those that the verifier makes."""

import threading

import numpy as np
import onnxruntime

from mil2onnx.mil.types import NUMPY

_INTEGER_BOUNDS = (200, 90, 12, 2)  # the first that the model takes


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def witnesses(source, model, signature, random):
    """Recorded inputs and two variations of them, where there are any. Otherwise three draws."""
    ports, recorded = signature.inputs + signature.states, source.parent / "inputs.npz"
    if recorded.exists():
        with np.load(recorded) as arrays:
            real = {port.name: arrays[port.name].astype(NUMPY[port.type.dtype]) for port in ports}
        return [real, _varied(real, 0.5, 7), _varied(real, -1.5, 31)]
    loaded = session(model)
    return [_drawn(loaded, ports, scale, random) for scale in (1, 0.3, 2)]


def _varied(inputs, factor, shift):
    def varied(array):
        return np.asarray(np.roll(array, shift) * array.dtype.type(factor)) if array.dtype.kind == "f" else array

    return {name: varied(array) for name, array in inputs.items()}


def _drawn(loaded, ports, scale, random):
    length = int(random.integers(5, 20))
    shapes = {port.name: tuple(size or length for size in port.type.shape) for port in ports}
    defaults = {port.name: port.default_shape for port in ports}
    for sizes in (shapes, defaults):
        for bound in _INTEGER_BOUNDS:
            inputs = {port.name: _values(port, sizes[port.name], scale, bound, random) for port in ports}
            try:
                loaded.run(None, inputs)
            except Exception:  # ONNX Runtime's exceptions have no base class of their own
                continue
            return inputs
    raise AssertionError("the model takes none of the drawn inputs")


def _values(port, shape, scale, bound, random):
    dtype = NUMPY[port.type.dtype]
    values = random.laplace(0.1, scale / 2**0.5, shape) if dtype.kind == "f" else random.integers(0, bound, shape)
    return np.asarray(values).astype(dtype)


def errors(model, feeds, wanted, seconds):
    """For each witness, the largest relative error of an output. None if the model does not load or loops for ever."""
    try:
        loaded = session(model)
    except Exception:
        return None
    measured = []
    for inputs, right in zip(feeds, wanted, strict=True):
        options = onnxruntime.RunOptions()
        watchdog = threading.Timer(seconds, setattr, (options, "terminate", True))
        watchdog.start()
        try:
            measured.append(max(map(_error, loaded.run(None, inputs, options), right)))
        except Exception:
            if options.terminate:
                return None
            measured.append(np.inf)
        finally:
            watchdog.cancel()
    return measured


def _error(got, want):
    if got.shape != want.shape:
        return np.inf
    if want.dtype.kind != "f":
        return np.inf if (got != want).any() else 0.0
    # One step in an fp16 output can come from a change far smaller than that step.
    step = np.spacing(np.abs(want)) if want.dtype == np.float16 else 0
    gap = np.maximum(np.abs(got.astype(np.float64) - want) - step, 0)
    error = np.linalg.norm(gap) / max(np.linalg.norm(want.astype(np.float64)), 1e-30)
    return np.inf if np.isnan(error) else float(error)
