"""How conversion grows with ten times the ops, and with ten times the weights."""

import json
import subprocess
import sys

from samples.generate import neural_engine

# Layers and width. The weights grow with the square of the width.
_SIZES = {"ops": ((12, 64), (120, 64)), "weights": ((4, 1024), (4, 3240))}
_MEASURED = """
import json, sys, time, onnx, mil2onnx
from mil2onnx.api.timing import peak_memory
started = time.perf_counter()
report = mil2onnx.convert(*sys.argv[1:], verify=False)
print(json.dumps([time.perf_counter() - started, peak_memory(), report.ops, sum(report.compression.values())]))
"""


def measure(folder, rounds):
    rows = []
    for what, sizes in _SIZES.items():
        sources = []
        for layers, width in sizes:
            writer, output = neural_engine(layers, width)
            sources.append(writer.save(folder / f"{layers}x{width}", output))
        runs = [[], []]
        for _ in range(rounds):
            for source, found in zip(sources, runs, strict=True):
                command = [sys.executable, "-c", _MEASURED, source, folder / "out.onnx"]
                found.append(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))
        small, large = (min(found) for found in runs)
        ratios = dict(
            zip(("time", "memory", "ops", "weights"), (b / a for a, b in zip(small, large, strict=True)), strict=True)
        )
        rows.append({"grown": what, **ratios})
    return rows
