"""Print a digest of each converted graph, in each mode. A refactoring leaves this output as it was."""

import argparse
import hashlib
import tempfile
from pathlib import Path

import onnx

import mil2onnx

from .support import SAMPLES, SHARED

MODES = {
    "default": {},
    "ort": {"target": "ort"},
    "packed": {"weights": "packed"},
    "dense": {"weights": "dense"},
    "qdq": {"weights": "qdq"},
    "int8": {"weights": "int8", "target": "ort"},
    "fp16": {"precision": "fp16"},
    "opset13": {"opset": 13},
    "batch": {"batch": "any"},
    "unoptimised": {"optimize": False},
}
FOLDERS = ("corpus/models", "corpus/neuralnetwork", "cases/language")


def sources():
    """The samples, and one form of each model that is kept outside the repository."""
    places = (place for folder in FOLDERS for place in sorted((SHARED / folder).glob("*/")))
    forms = (sorted([*place.glob("*.ml*"), *place.glob("*.mil")]) for place in places)
    return [*sorted(SAMPLES.glob("*.mlmodelc")), *(found[0] for found in forms if found)]


def digest(source, options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        try:
            mil2onnx.convert(source, path, verify=False, random_weights=True, **options)
        except mil2onnx.Error as error:
            return type(error).__name__
        graph = onnx.load(path, load_external_data=False).graph
        hashed = hashlib.sha256(graph.SerializeToString(deterministic=True))
        for data in sorted(Path(folder).glob("*.data*")):
            hashed.update(data.read_bytes())
    return f"{hashed.hexdigest()[:16]}, {len(graph.node)} nodes"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.graphs", description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="default: the samples, the corpus and the decoders")
    parser.add_argument("--mode", action="append", choices=MODES, help="default: all")
    arguments = parser.parse_args()
    for source in arguments.sources or sources():
        for mode in arguments.mode or MODES:
            print(f"{source.parent.name}/{source.name}, {mode}: {digest(source, MODES[mode])}", flush=True)


if __name__ == "__main__":
    main()
