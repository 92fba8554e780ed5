"""Language models in each mode, beside onnxruntime-genai's int4 build of the same checkpoint."""

import json
import runpy
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass

import onnx

import mil2onnx

MODES = {
    "default": {},
    "ort": {"target": "ort"},
    "genai": {"format": "genai"},
    "int8 ort": {"weights": "int8", "target": "ort"},
    "genai int8": {"format": "genai", "weights": "int8"},
}
_TIMES = ("short_ms", "long_ms", "prefill_s", "load_s")


@dataclass(frozen=True)
class Source:
    modes: tuple[str, ...] = tuple(MODES)
    bounds: str | None = (
        None  # of our own int4 export. Otherwise the shared tool makes it, with the weights of its name
    )
    checkpoint: str = "checkpoint"


SOURCES = {
    "int4": Source(),
    "int4_end_minus_length": Source(bounds="end - q_len"),
    "int4_past_plus_length": Source(bounds="past + k.shape[2]"),
    "palette4": Source(("genai int8",)),
    "palette4_kmeans": Source(("genai int8",)),
    "palette6": Source(("genai int8",)),
    "seeded_qwen2": Source(("genai int8",), "shared", "qwen2"),
}


def _printed(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def _peers(checkpoint, folder):
    """The exact one is the same folder, whose kernels keep their activations in fp32."""
    peer, exact = checkpoint.with_name(f"{checkpoint.name}-peer"), folder / "exact peer"
    if not (peer / "genai_config.json").exists():
        _printed("-m", "onnxruntime_genai.models.builder", "-i", checkpoint, "-o", peer, "-p", "int4", "-e", "cpu")
    shutil.copytree(peer, exact)
    model = onnx.load(exact / "model.onnx", load_external_data=False)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    onnx.save(model, exact / "model.onnx")
    return {"peer": peer, "exact peer": exact}


def measure(shared, models, name, folder, rounds):
    """`models` is the folder that `tox -e language` fills. A model that does not verify is an error."""
    source, checkpoint = models / f"{name}.mlpackage", models / SOURCES[name].checkpoint
    paths, reports = _peers(checkpoint, folder), {}
    against = {mode: "peer" if "weights" in MODES[mode] else "exact peer" for mode in SOURCES[name].modes}
    paths = {peer: path for peer, path in paths.items() if peer in against.values()}
    for mode in against:
        options = MODES[mode] | ({"tokenizer": checkpoint} if "format" in MODES[mode] else {})
        paths[mode] = folder / (mode if "format" in options else f"{mode}.onnx")
        reports[mode] = mil2onnx.convert(source, paths[mode], **options)
    runs = {mode: [] for mode in paths}
    for _ in range(rounds):
        for mode, path in paths.items():
            runs[mode].append(json.loads(_printed(shared / "tools/time_language_model.py", path)))
    exact = [mode for mode, peer in against.items() if peer == "exact peer"]
    if exact:
        _check_tokens(shared, source, {mode: runs[mode][0]["tokens"] for mode in exact})

    def over_peer(mode, key):
        pairs = zip(runs[mode], runs[against[mode]], strict=True)
        return statistics.median(ours[key] / peer[key] for ours, peer in pairs)

    return [
        {
            "source": name,
            "mode": mode,
            "against": against[mode],
            "seconds": statistics.median(run["short_ms"] for run in runs[mode]) / 1000,
            **{key: 1 / over_peer(mode, key) for key in _TIMES},
            "memory": over_peer(mode, "peak_mb"),
            "top_agreement": report.verdict.tasks[0].top_agreement,
            "divergence": report.verdict.tasks[0].kl_divergence,
        }
        for mode, report in reports.items()
    ]


def _check_tokens(shared, source, written):
    prompt = runpy.run_path(shared / "tools/time_language_model.py")["PROMPT"]
    count = len(next(iter(written.values())))
    want = list(mil2onnx.load(source, provider="reference").generate(prompt, count))
    if wrong := {mode: tokens for mode, tokens in written.items() if tokens != want}:
        raise SystemExit(f"the interpreter writes {want}, but the exact modes {wrong}")
