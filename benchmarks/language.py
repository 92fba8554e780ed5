"""SmolLM2 in each mode, beside onnxruntime-genai's int4 build of the same checkpoint."""

import json
import statistics
import subprocess
import sys

import mil2onnx

WEIGHTS = ("int4", "palette4", "palette6")
MODES = {
    "default": {},
    "ort": {"target": "ort"},
    "int8 ort": {"weights": "int8", "target": "ort"},
    "genai": {"format": "genai"},
    "genai int8": {"format": "genai", "weights": "int8"},
}
# For the weights that the peer has too. This limit leaves no layer exact, as the peer leaves none.
TOLERANT_MODES = {f"{mode}, tolerance 0.3": MODES[mode] | {"tolerance": 0.3} for mode in ("int8 ort", "genai int8")}
_TIMES = ("short_ms", "long_ms", "prefill_s", "load_s")


def _printed(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def _peer(models):
    peer = models / "peer"
    if not (peer / "genai_config.json").exists():
        _printed(
            "-m", "onnxruntime_genai.models.builder", "-i", models / "checkpoint", "-o", peer, "-p", "int4", "-e", "cpu"
        )
    return peer


def _converted(source, checkpoint, path, options):
    """The report, whether or not the model passes. One that fails is written all the same, to be timed."""
    if options.get("format") == "genai":
        options = options | {"tokenizer": checkpoint}
    try:
        return mil2onnx.convert(source, path, **options)
    except mil2onnx.VerificationError as error:
        mil2onnx.convert(source, path, verify=False, **options)
        return error.report


def measure(shared, models, weights, folder, rounds):
    """`models` is the folder that `tox -e language` fills."""
    paths, reports = {"peer": _peer(models)}, {}
    for mode, options in (MODES | TOLERANT_MODES if weights == "int4" else MODES).items():
        paths[mode] = folder / (mode if "format" in options else f"{mode}.onnx")
        reports[mode] = _converted(models / f"{weights}.mlpackage", models / "checkpoint", paths[mode], options)
    runs = {mode: [] for mode in paths}
    for _ in range(rounds):
        for mode, path in paths.items():
            runs[mode].append(json.loads(_printed(shared / "tools/time_language_model.py", path)))

    def over_peer(mode, key):
        return statistics.median(ours[key] / peer[key] for ours, peer in zip(runs[mode], runs["peer"], strict=True))

    return [
        {
            "weights": weights,
            "mode": mode,
            "seconds": statistics.median(run["short_ms"] for run in runs[mode]) / 1000,
            **{key: 1 / over_peer(mode, key) for key in _TIMES},
            "memory": over_peer(mode, "peak_mb"),
            "top_agreement": report.verdict.tasks[0].top_agreement,
            "error": max(row.error for row in report.verdict.outputs),
            "verified": report.verified,
        }
        for mode, report in reports.items()
    ]
