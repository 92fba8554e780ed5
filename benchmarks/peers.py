"""Our default model against an export of the same network from the framework that it came from."""

import json

import numpy as np
import onnx

import mil2onnx

from .race import race, ratio

# One process can be several percent slower than another for as long as it lives, which is more than some peers differ.
_STARTS = 5


def _twin_inputs(twin, ours):
    """A twin names its inputs differently. Each takes ours in order, stacked where it has one more axis."""
    remaining, feeds = list(ours.values()), {}
    for port in onnx.load(twin).graph.input:
        dims = port.type.tensor_type.shape.dim
        if not dims:
            feeds[port.name] = np.array(16000)  # a sample rate
        elif len(dims) > remaining[0].ndim:
            feeds[port.name] = np.stack([remaining.pop(0) for _ in range(dims[0].dim_value)])
        else:
            feeds[port.name] = remaining.pop(0)
    return feeds


def cases(shared, zoo):
    """Each case's name, source, function and inputs, and its peers with theirs."""
    for twin in sorted(shared.glob("corpus/models/*/twin.onnx")):
        inputs = dict(np.load(twin.with_name("inputs.npz")))
        source = next(twin.parent.glob("*.mlpackage"))
        yield twin.parent.name, source, None, inputs, {"authors' export": (twin, _twin_inputs(twin, inputs))}
    yield from zoo_cases(zoo)


def zoo_cases(zoo):
    for path in sorted(zoo.glob("peers/*/case.json")):
        case, theirs = json.loads(path.read_text()), np.load(path.with_name("peer_inputs.npz"))
        files = {"torch.onnx.export": "peer.onnx", "torch.onnx.export, optimised": "peer_optimised.onnx"}
        peers = {
            label: (path.with_name(name), theirs) for label, name in files.items() if path.with_name(name).exists()
        }
        yield (
            path.parent.name,
            path.parent / case["source"],
            case["function"],
            np.load(path.with_name("inputs.npz")),
            peers,
        )


def measure(folder, case, rounds):
    name, source, function, inputs, peers = case
    mil2onnx.convert(source, folder / "ours.onnx", function=function, verify=False)
    results, *others = (race({"ours": (folder / "ours.onnx", inputs), **peers}, rounds) for _ in range(_STARTS))
    for label, result in results.items():
        result.turns += [turn for other in others for turn in other[label].turns]
    ours = results.pop("ours")
    label, best = min(results.items(), key=lambda entry: entry[1].seconds)
    size = ours.file_bytes / best.file_bytes
    return [{"model": name, "peer": label, "seconds": ours.seconds, "speed": ratio(best, ours), "size": size}]
