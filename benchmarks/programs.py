"""The five production programs: each mode against the baseline, and against the machine's MatMul rate."""

import shutil
import statistics
import subprocess
import sys
import time

import numpy as np
import onnx
from onnx import helper, numpy_helper

import mil2onnx

from .race import race, ratio

# GFLOP needed, from the table in the shared README.
NEEDED = {
    "conformer_int4": 229,
    "tinyllama": 268,
    "whisper_encoder_heads": 460,
    "whisper_encoder_sparse": 2313,
    "whisper_decoder_lora": 8,
}
MODES = {
    "baseline": {"optimize": False, "weights": "dense"},
    "default": {},
    "opset 23": {"opset": 23},
    "ort": {"target": "ort"},
    "packed": {"weights": "packed"},
    "packed ort": {"weights": "packed", "target": "ort"},
    "dense": {"weights": "dense"},
    "qdq": {"weights": "qdq"},
    "int8 ort": {"weights": "int8", "target": "ort"},
    "int8 avx2": {"weights": "int8", "target": "avx2"},
}
# Without integer weights, qdq is the default, and packed much the same on any target.
# Calibrating avx2 takes many runs of the interpreter.
_ONLY_FOR = {"packed": ["conformer_int4"], "qdq": ["conformer_int4"], "int8 avx2": ["tinyllama"]}
# These take turns with the baseline first, and the others after. All at once would need 25 GB of memory.
_FIRST_HEAT = ("default", "opset 23", "ort", "qdq")
_ROWS, _INNER, _COLUMNS = 1024, 1024, 4096


def build(shared, folder, name):
    subprocess.run([sys.executable, shared / "tools/build_programs.py", folder, name], check=True, capture_output=True)
    return folder / f"{name}.mlmodelc"


def _matmul(path):
    random = np.random.default_rng(0)
    weight = numpy_helper.from_array(random.standard_normal((_INNER, _COLUMNS), np.float32), "w")
    x, y = (helper.make_tensor_value_info(n, 1, [_ROWS, size]) for n, size in (("x", _INNER), ("y", _COLUMNS)))
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "limit", [x], [y], [weight])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
    return path, {"x": random.standard_normal((_ROWS, _INNER), np.float32)}


def _error(outputs, expected):
    def sampled(values):
        flat = np.asarray(values, np.float32).ravel()
        return flat[:: (flat.size // 16384) | 1][:16384]

    return max(float(np.linalg.norm(sampled(outputs[k]) - v) / np.linalg.norm(v)) for k, v in expected.items())


def estimate(source, options, function=None):
    """What `inspect` expects the peak memory to be."""
    summary = mil2onnx.inspect(source, function=function, target=options.get("target", "portable"))
    return summary.memory[options.get("weights", "compact")]


def measure(shared, folder, name, rounds):
    source = build(shared, folder, name)
    inputs, entries = np.load(folder / f"{name}.inputs.npz"), {"limit": _matmul(folder / "limit.onnx")}
    for mode, options in MODES.items():
        if name in _ONLY_FOR.get(mode, NEEDED):
            entries[mode] = (folder / f"{mode}.onnx", inputs)
            mil2onnx.convert(source, entries[mode][0], verify=False, **options)
    common = {label: entries.pop(label) for label in ("limit", "baseline")}
    first = {mode: entries.pop(mode) for mode in _FIRST_HEAT if mode in entries}
    return [row for heat in (first, entries) for row in _rows(shared, source, name, race(common | heat, rounds))]


def _rows(shared, source, name, results):
    limit, baseline = results.pop("limit"), results.pop("baseline")
    share = NEEDED[name] * 1e9 / (2 * _ROWS * _INNER * _COLUMNS)
    expected, weights = (
        np.load(shared / f"programs/{name}.expected.npz"),
        (source / "weights/weight.bin").stat().st_size,
    )
    return [
        {
            "program": name,
            "mode": mode,
            "seconds": result.seconds,
            "of_limit": share * ratio(limit, result),
            "speed": ratio(baseline, result),
            "load": result.load / baseline.load,
            "estimate": estimate(source, MODES[mode]) / result.peak_bytes,
            "size": result.file_bytes / weights,
            "error": _error(result.outputs, expected),
            "load_seconds": result.load,
            "peak_bytes": result.peak_bytes,
            "limit_gflops": 2 * _ROWS * _INNER * _COLUMNS / limit.seconds / 1e9,
        }
        for mode, result in results.items()
    ]


def _seconds(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def conversion(shared, folder, name, rounds):
    """`convert --no-verify` and `inspect`, against the least that each could cost."""
    source, out = build(shared, folder, name), folder / "out"
    copy = "import onnx, shutil, sys; shutil.copyfile(*sys.argv[1:])"
    commands = {
        "copy": ("-c", copy, source / "weights/weight.bin", out / "copy.bin"),
        "convert": ("-m", "mil2onnx", "convert", source, out / "model.onnx", "--no-verify"),
        "start": ("-c", "import onnx"),
        "inspect": ("-m", "mil2onnx", "inspect", source),
    }
    times = {label: [] for label in commands}
    for _ in range(rounds):
        for label, arguments in commands.items():
            out.mkdir()
            times[label].append(_seconds(*arguments))
            shutil.rmtree(out)
    median = {label: statistics.median(taken) for label, taken in times.items()}
    ratios = {"convert": median["convert"] / median["copy"], "inspect": median["inspect"] / median["start"]}
    return [{"program": name, "seconds": median["convert"], **ratios}]
