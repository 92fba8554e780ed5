"""What is run. Each suite maps a name to a function that converts one model into a folder."""

import functools
import itertools
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import mil2onnx
from mil2onnx.mil.types import NUMPY
from mil2onnx.runtime.feeds import default_input
from mil2onnx.runtime.record import open_model
from mil2onnx.verification.compare.measure import difference
from samples.writer import Typed, Writer

from ..llama import RECIPES
from ..ops import CASES
from ..ops.engines import assert_same
from ..passes.test_fuse import attention
from ..product.test_pictures import BGR
from ..product.test_pictures import source as picture_model
from ..product.test_small_in_memory import ENCODINGS, EXACT_MODES, layer, with_outliers
from ..support import SAMPLES, SHARED, relative_error, sampled

LIMIT = 2e-3  # relative L2, as `verify` has it
FORM_LIMIT = 1e-5  # a kernel that rounds activations to 8 bits is off by 5e-3, and one in fp16 by 3e-4
ROUNDED_LIMIT = 1e-2
OP_TOLERANCE = 1e-3  # for each element: other runtimes approximate erf, exp and the like in their own ways


@dataclass(frozen=True)
class Job:
    feeds: list  # the inputs of each run
    judge: Callable  # takes the outputs of each run, and raises AssertionError
    timed_runs: int = 0


def _as_declared(model, arrays):
    signature = open_model(model)[1].signature
    ports = (*signature.inputs, *signature.states)
    return {port.name: np.asarray(arrays[port.name]).astype(NUMPY[port.type.dtype]) for port in ports}


def _op_case(case, options, model):
    source = case.write(model.parent)
    wanted = mil2onnx.load(source, provider="reference").predict(case.inputs)
    mil2onnx.convert(source, model, verify=False, **options)
    signature = open_model(model)[1].signature
    zeros = {port.name: np.zeros(port.default_shape) for port in signature.states}

    def judge(runs):
        if case.is_random:
            for name, want in wanted.items():
                assert runs[0][name].shape == want.shape, f"'{name}' has shape {runs[0][name].shape}, not {want.shape}"
        assert_same(runs[0], case.expected if case.is_random else wanted, "the runtime", OP_TOLERANCE)

    return Job([_as_declared(model, zeros | case.inputs)], judge)


def _layers(encoding, rows, options, model):
    """The op cases' weights are too small to be kept compressed. On one row, the layer is tied to an embedding."""
    w = Writer(dtype="fp32")
    if rows == 1:
        table = ENCODINGS[encoding](w, 1024, 1024)
        y = w.linear(w.gather(table, indices=w.input("ids", (1,), "int32"), axis=0), weight=table)
        inputs = [{"ids": [700]}]
    else:
        y = layer(w, ENCODINGS[encoding](w, 128, 1024), rows)
        inputs = [{"x": with_outliers(w, 1, count, 1024)} for count in (1, 40)]
    return _exact(w.save(model.parent / "source", y), inputs, options, model)


def _large_layers(options, model):
    """Enough for palettes to share their indices, and for the weights to be expanded in stages."""
    w = Writer(dtype="fp32")
    x = w.input("x", (1, 2048))
    for encoding in ("palette4", "grouped", "int4", "int4", "int4 blocks", "palette3", "palette3", "sparse"):
        x = w.linear(x, weight=ENCODINGS[encoding](w, 2048, 2048))
    for _ in range(2):  # with outliers
        x = w.add(w.linear(x, weight=w.palette(2048, 2048)), w.linear(x, weight=w.sparse(2048, 2048, density=0.01)))
    return _exact(w.save(model.parent / "source", x), [{"x": with_outliers(w, 1, 2048)}], options, model)


def _attention(masks, options, model):
    w = Writer(dtype="fp32")
    source = w.save(model.parent / "source", attention(w, masks=masks)[0])
    shapes = {port["name"]: port["shape"] for port in mil2onnx.inspect(source).signature["inputs"]}
    return _exact(source, [{name: w.random.standard_normal(shape) for name, shape in shapes.items()}], options, model)


def _rounded_palette(is_grid, options, model):
    """In the integer kernels: 4 bits with a shift, or 8 bits. The first rows' zero point is not the others'."""
    w = Writer(dtype="fp32")
    levels = np.linspace(0, 1, 16) ** (1 if is_grid else 1.3)
    tables = np.float32([levels - 0.43, levels - 0.61]).reshape(2, 1, 16, 1)
    indices = Typed(w.random.integers(16, size=(128, 256)), "uint4")
    y = layer(w, w.constexpr_lut_to_dense(indices=indices, lut=tables, result=(128, 256)), None)
    inputs = [{"x": w.random.uniform(-1, 2, (1, count, 256))} for count in (1, 40)]
    return _exact(w.save(model.parent / "source", y), inputs, options | {"weights": "int8"}, model, ROUNDED_LIMIT)


def _decoder(llama, options, model):
    return _corpus_model(llama.save(model.parent), True, options | {"io": "fp32"}, model)


def _exact(source, inputs, options, model, limit=FORM_LIMIT):
    mil2onnx.convert(source, model, verify=False, **options)
    feeds = [_as_declared(model, one) for one in inputs]
    reference = mil2onnx.load(source, provider="reference")

    def judge(runs):
        for outputs, inputs in zip(runs, feeds, strict=True):
            for name, want in reference.predict(inputs).items():
                error = relative_error(outputs[name], want)
                assert error <= limit, f"'{name}' is off by {error:.1e}"

    return Job(feeds, judge)


def _corpus_model(source, sets_optional, options, model):
    """On the trials of its own verification, which hold the interpreter's outputs and are free of near ties."""
    report = mil2onnx.convert(source, model, **options)
    optional = [port for port in report.signature.inputs if port.feature.default_value is not None]
    defaults = {} if sets_optional else {port.name: default_input(port) for port in optional}
    cases = [case for case in report.verdict.cases if all(np.array_equal(case[0][n], defaults[n]) for n in defaults)]
    cases = cases[:3]
    assert cases, "no trial leaves the optional inputs out"

    def judge(runs):
        for outputs, (_, wanted) in zip(runs, cases, strict=True):
            for name, want in wanted.items():
                found = difference(outputs[name], want)
                assert found.within(report.verdict.limit), f"'{name}' is off by {found.error:.1e}, at {found.symptom}"

    feeds = [_as_declared(model, given) for given, _ in cases]
    return Job([{name: one[name] for name in one if name not in defaults} for one in feeds], judge, timed_runs=5)


def _fitting(fit, options, model):
    """On a picture that is reduced, and one that is enlarged."""
    random = np.random.default_rng(0)
    inputs = [{"image": random.integers(0, 256, (1, *size, 3))} for size in ((301, 211), (5, 9))]
    source = picture_model(model.parent, BGR, size=(16, 12), sizes=[(16, 12), (30, 40)])
    mil2onnx.convert(source, model, fit=fit, **options)
    feeds, native = [_as_declared(model, one) for one in inputs], mil2onnx.load(model)

    def judge(runs):
        for outputs, given in zip(runs, feeds, strict=True):
            assert relative_error(outputs["out"], native.predict(given)["out"]) <= FORM_LIMIT, "it differs from the CPU"

    return Job(feeds, judge)


def _program(name, built, options, model):
    """Against values recorded from PyTorch, which `tox -e programs` holds the interpreter to."""
    if built is None:
        built = model.parent
        subprocess.run([sys.executable, SHARED / "tools" / "build_programs.py", built, name], check=True)
    mil2onnx.convert(built / f"{name}.mlmodelc", model, verify=False, **options)

    def judge(runs):
        for key, want in np.load(SHARED / "programs" / f"{name}.expected.npz").items():
            error = relative_error(sampled(runs[0][key]), want)
            print(f"{name}: '{key}' is off by {error:.1e}")
            assert error <= LIMIT, f"'{key}' is off by {error:.1e}"

    return Job([_as_declared(model, np.load(built / f"{name}.inputs.npz"))], judge, timed_runs=1)


def _forms(options):
    """Each encoding in each exact mode, palettes in int8, and decoders."""
    jobs = {}
    for mode, flags in EXACT_MODES.items():
        jobs[f"large layers, {mode}"] = functools.partial(_large_layers, options | flags)
        for encoding, rows in itertools.product(ENCODINGS, (1, None)):
            name = f"{encoding}, {rows or 'any'} rows, {mode}"
            jobs[name] = functools.partial(_layers, encoding, rows, options | flags)
    for target in ("portable", "ort"):
        flags = {"target": target} | options
        for name, is_grid in (("grid", True), ("fitted palette", False)):
            jobs[f"{name}, int8 {target}"] = functools.partial(_rounded_palette, is_grid, flags)
        for name in ("slices", "one-hot blend", "blend for each layer"):
            jobs[f"decoder, {name}, {target}"] = functools.partial(_decoder, RECIPES[name], flags)
    jobs["attention, ort"] = functools.partial(_attention, (), {"target": "ort"} | options)
    jobs["attention, opset 23"] = functools.partial(_attention, [(2, 1, 1, 7)], options | {"opset": 23})
    jobs["decoder, opset 23"] = functools.partial(_decoder, RECIPES["slices"], options | {"opset": 23})
    return jobs


def suites(built=None, sets_optional=True, **options):
    """`options` are for `convert`. onnxruntime-web cannot set an optional input."""
    models, programs = sorted(SHARED.glob("corpus/models/*/*.ml*")), sorted(SHARED.glob("programs/*.mil"))
    networks = sorted(SHARED.glob("corpus/neuralnetwork/*/*.mlmodel"))
    classical = sorted(SHARED.glob("*/classical/*/*.mlmodel"))
    samples = sorted(SAMPLES.glob("*.mlmodelc"))

    def whole(source):
        return functools.partial(_corpus_model, source, sets_optional, options)

    return {
        "ops": {case.name: functools.partial(_op_case, case, options) for case in CASES},
        "forms": _forms(options),
        "samples": {source.name: whole(source) for source in samples},
        "corpus": {source.name: whole(source) for source in models},
        "networks": {source.parent.name: whole(source) for source in networks},
        "classical": {f"{source.parts[-4]} {source.parent.name}": whole(source) for source in classical},
        "fitting": {fit: functools.partial(_fitting, fit, options) for fit in ("stretch", "crop", "pad")},
        "programs": {path.stem: functools.partial(_program, path.stem, built, options) for path in programs},
    }
