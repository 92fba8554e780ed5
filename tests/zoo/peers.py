"""Hand exports of the original PyTorch models, for the benchmark to compare with."""

import collections
import json
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from onnxruntime.transformers.optimizer import optimize_model

_LIMIT = 1e-4


@dataclass
class Peer:
    name: str
    module: torch.nn.Module
    inputs: dict  # the module's arguments, in order
    outputs: list
    axes: dict
    source: Path
    our_inputs: dict
    function: str | None = None
    optimiser: dict = field(default_factory=dict)  # for ONNX Runtime's transformer optimiser, where it applies
    is_also_batched: bool = False  # it is exported a second time, for any number of rows


def write(peer, cache, checks):
    """`case.json` comes last, so a folder that has one is whole."""
    folder = cache / "peers" / peer.name
    if not (folder / "case.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        _export(peer, folder)
        np.savez(folder / "peer_inputs.npz", **{name: tensor.numpy() for name, tensor in peer.inputs.items()})
        np.savez(folder / "inputs.npz", **peer.our_inputs)
        case = {"source": Path(os.path.relpath(peer.source, folder)).as_posix(), "function": peer.function}
        (folder / "case.json").write_text(json.dumps(case))
    if peer.is_also_batched and not (folder / "batched.onnx").exists():
        axes = {name: {0: "batch", **peer.axes.get(name, {})} for name in (*peer.inputs, *peer.outputs)}
        _export_to(folder / "batched.partial", peer, axes)
        (folder / "batched.partial").rename(folder / "batched.onnx")

    want = peer.module(*peer.inputs.values())
    want = np.concatenate([np.ravel(one) for one in (want if isinstance(want, tuple) else [want])])
    for path in sorted(folder.glob("*.onnx")):
        got = onnxruntime.InferenceSession(path).run(peer.outputs, dict(np.load(folder / "peer_inputs.npz")))
        checks.close(f"{peer.name}/{path.name}", np.concatenate([one.ravel() for one in got]), want, _LIMIT)


def _export_to(path, peer, axes):
    # The transformer optimiser's patterns are written for the TorchScript exporter.
    torch.onnx.export(
        peer.module.eval(),
        tuple(peer.inputs.values()),
        path,
        input_names=list(peer.inputs),
        output_names=peer.outputs,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )


def _export(peer, folder):
    _export_to(folder / "peer.onnx", peer, peer.axes)
    if peer.optimiser:
        optimised = optimize_model(str(folder / "peer.onnx"), **peer.optimiser)
        optimised.save_model_to_file(str(folder / "peer_optimised.onnx"))
        fused = collections.Counter(node.op_type for node in optimised.nodes() if node.domain)
        print(f"     {peer.name}: the optimiser fused {dict(fused)}")
