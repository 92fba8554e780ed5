"""Builds what `language.py` times: SmolLM2's checkpoint, and its Core ML export with each kind of weights."""

import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from .language import WEIGHTS

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILDER = Path(__file__).resolve().parents[2] / "shared/tools/build_language_model.py"

if __name__ == "__main__":
    folder = Path.home() / ".cache/mil2onnx-zoo/language"
    checkpoint = snapshot_download(
        CHECKPOINT, local_dir=folder / "checkpoint", allow_patterns=["*.json", "*.safetensors"]
    )
    for weights in WEIGHTS:
        package = folder / f"{weights}.mlpackage"
        if not package.exists():
            subprocess.run(
                [sys.executable, BUILDER, package, "--checkpoint", checkpoint, "--weights", weights], check=True
            )
