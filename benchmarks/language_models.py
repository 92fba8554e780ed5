"""Builds what `language.py` times: the checkpoints, and their Core ML exports."""

import shutil
import subprocess
import sys
from pathlib import Path

import coremltools as ct
import numpy as np
import torch
from coremltools.optimize import coreml as optimize
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, Qwen2Config, Qwen2ForCausalLM

from tests.zoo import coreml
from tests.zoo.llama import Stateful

from .language import SOURCES

CHECKPOINT, CONTEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", 2048
BUILDER = Path(__file__).resolve().parents[2] / "shared/tools/build_language_model.py"


def seeded_qwen(folder, tokenizer):
    """Layers of Qwen2.5-0.5B's sizes, and SmolLM2's vocabulary: 0.52 billion weights."""
    sizes = {"hidden_size": 896, "intermediate_size": 4864, "num_attention_heads": 14, "num_key_value_heads": 2}
    tokens = {"vocab_size": 49152, "bos_token_id": 1, "eos_token_id": 2, "tie_word_embeddings": True}
    torch.manual_seed(0)
    Qwen2ForCausalLM(Qwen2Config(num_hidden_layers=32, head_dim=64, **sizes, **tokens)).save_pretrained(folder)
    for path in tokenizer.glob("tokenizer*.json"):
        shutil.copy(path, folder)


def export_int4(checkpoint, bounds, package):
    module = Stateful(AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32), CONTEXT, False, bounds)
    new, seen = ct.RangeDim(1, CONTEXT), ct.RangeDim(1, CONTEXT)
    model = coreml.convert(
        coreml.traced(module, torch.zeros(1, 2, dtype=torch.int32), torch.zeros(1, 1, 2, 5)),
        inputs=[
            ct.TensorType("inputIds", (1, new), np.int32),
            ct.TensorType("causalMask", (1, 1, new, seen), np.float16),
        ],
        outputs=[ct.TensorType("logits", dtype=np.float16)],
        states=[
            ct.StateType(ct.TensorType(shape=shape, dtype=np.float16), name) for name, shape in module.states.items()
        ],
    )
    int4 = optimize.OpLinearQuantizerConfig(dtype="int4", granularity="per_block", block_size=32)
    optimize.linear_quantize_weights(model, coreml.config(int4)).save(str(package))


if __name__ == "__main__":
    folder = Path.home() / ".cache/mil2onnx-zoo/language"
    snapshot_download(CHECKPOINT, local_dir=folder / "checkpoint", allow_patterns=["*.json", "*.safetensors"])
    if not (folder / "qwen2").exists():
        seeded_qwen(folder / "qwen2", folder / "checkpoint")
    for name, source in SOURCES.items():
        package, checkpoint = folder / f"{name}.mlpackage", folder / source.checkpoint
        if package.exists():
            continue
        if source.bounds:
            export_int4(checkpoint, source.bounds, package)
        else:
            subprocess.run(
                [sys.executable, BUILDER, package, "--checkpoint", checkpoint, "--weights", name], check=True
            )
