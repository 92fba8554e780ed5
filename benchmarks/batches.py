"""A batch through `--batch any`, against a batched export from PyTorch and against a call for each row."""

import json

import numpy as np

import mil2onnx

from .race import race, ratio

ROWS = 8


def cases(zoo):
    """The folders of the zoo's peers that have a batched export."""
    return [path.parent for path in sorted(zoo.glob("peers/*/batched.onnx"))]


def _repeated(path):
    return {name: np.repeat(array, ROWS, axis=0) for name, array in np.load(path).items()}


def measure(folder, case, rounds):
    source = case / json.loads((case / "case.json").read_text())["source"]
    mil2onnx.convert(source, folder / "single.onnx", verify=False)
    mil2onnx.convert(source, folder / "ours.onnx", batch="any", verify=False)
    inputs = _repeated(case / "inputs.npz")
    entries = {
        "ours": (folder / "ours.onnx", inputs),
        "peer": (case / "batched.onnx", _repeated(case / "peer_inputs.npz")),
        "single": (folder / "single.onnx", np.load(case / "inputs.npz")),
    }
    ours, peer, single = race(entries, rounds).values()
    shape = list(next(iter(inputs.values())).shape)
    speeds = {"speed": ratio(peer, ours), "gain": ROWS * ratio(single, ours)}
    return [{"model": case.name, "input": str(shape), "seconds": ours.seconds, **speeds}]
