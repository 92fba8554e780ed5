"""Takes an op case through the batching rules, and compares each example with a call of the case as it was."""

import contextlib
import itertools
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime

from mil2onnx import compiler, read, reference
from mil2onnx.batching.interface import over_examples
from mil2onnx.errors import RunError
from mil2onnx.mil.check import check_function
from mil2onnx.mil.signature import Signature
from mil2onnx.mil.types import NUMPY
from mil2onnx.options import Request

from ..ops.engines import assert_same

EXAMPLES = 3


def shared_choices(case):
    """Sets of inputs for all examples to share: none, each one alone, and all but each one."""
    names = set(case.inputs)
    choices = [set(), *({name} for name in sorted(names)), *(names - {name} for name in sorted(names))]
    return [choice for choice in dict.fromkeys(map(frozenset, choices)) if choice != names]


def _candidates(array, number):
    """Other values for an input, the most different first. The last is the array itself."""
    if array.dtype.kind == "f" and number:
        with np.errstate(all="ignore"):
            yield (np.roll(array, number) * (1 - 0.125 * number)).astype(array.dtype).reshape(array.shape)
    elif number:
        yield np.roll(array, number).reshape(array.shape)
        yield ~array if array.dtype == bool else np.where(array > 0, array - 1, array).astype(array.dtype)
    yield array


def single_calls(function, inputs, shared):
    """For each example, inputs that differ from the others' as far as the source accepts, and the source's results."""
    calls = []
    for number in range(EXAMPLES):
        example = dict(inputs)
        for name in inputs.keys() - shared if number else ():
            for array in _candidates(inputs[name], number):
                is_new = not np.array_equal(array, inputs[name])
                with contextlib.suppress(RunError):
                    if is_new and _shapes(_run(function, example | {name: array})) == _shapes(calls[0][1]):
                        example[name] = np.asarray(array)
                        break
        calls.append((example, _run(function, example)))
    return calls


def _shapes(arrays):
    return {name: array.shape for name, array in arrays.items()}


def _run(function, inputs):
    outputs, states = reference.run(function, inputs)
    return outputs | {f"{name}_out": array for name, array in states.items()}


def _stacked(arrays, port):
    examples = np.stack(arrays)
    return examples if examples.ndim == port.type.rank else examples[:, 0]


def check_case(case, folder, size, shared, *, convert, tolerance=2e-5):
    """The batched function. It runs in the interpreter and, with `convert`, in ONNX Runtime."""
    program = read.load(case.write(folder))
    source = compiler.select(program, None)
    signature = Signature.of(source)
    inputs = {port.name: np.zeros(port.default_shape, NUMPY[port.type.dtype]) for port in signature.states}
    inputs |= {port.name: _fitted(case.inputs[port.name], port) for port in signature.inputs}
    function = over_examples(source, size, shared)
    check_function(function)

    calls, signature = single_calls(source, inputs, shared), Signature.of(function)
    feeds = {
        port.name: inputs[port.name]
        if port.name in shared
        else _stacked([example[port.name] for example, _ in calls], port)
        for port in signature.inputs + signature.states
    }
    results = itertools.chain(signature.outputs, (replace(port, name=port.result) for port in signature.states))
    want = {port.name: _stacked([outputs[port.name] for _, outputs in calls], port) for port in results}
    engines = {"the interpreter": _run(function, feeds)}
    if convert:
        engines["ONNX Runtime"] = _converted(program, function, folder, feeds)
    for label, got in engines.items():
        if case.is_random:
            assert _shapes(got) == _shapes(want)
        else:
            assert_same(got, want, f"{label}, sharing {sorted(shared)}", tolerance)
    return function


def _fitted(array, port):
    return np.asarray(array).reshape(port.type.shape) if port.type.is_static else np.asarray(array)


def _converted(program, function, folder, feeds):
    path = folder / "batched.onnx"
    compiler.write_models(Request(), program, {path.name: function}, folder, "data")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, feeds), strict=True))
