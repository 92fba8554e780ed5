"""The peak memory of the zoo's models in each mode, beside what `inspect` expects."""

import mil2onnx

from .programs import MODES, estimate
from .race import race

ESTIMATED = [mode for mode in MODES if mode not in ("baseline", "opset 23", "int8 avx2")]


def measure(folder, case, rounds):
    name, source, function, inputs, _ = case
    row = {"model": name}
    for mode, options in MODES.items():
        if mode in ESTIMATED:
            model = folder / f"{mode}.onnx"
            mil2onnx.convert(source, model, function=function, verify=False, **options)
            peak = race({mode: (model, inputs)}, rounds=0)[mode].peak_bytes
            row[mode] = f"{peak / 1e6:.0f} / {estimate(source, options, function) / 1e6:.0f}"
    return [row]
