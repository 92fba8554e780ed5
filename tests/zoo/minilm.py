"""all-MiniLM-L6-v2: a range of sequence lengths, and int8 weights."""

import coremltools as ct
import numpy as np
import torch
from coremltools.optimize import coreml as optimize
from transformers import AutoModel, AutoTokenizer

import mil2onnx

from . import coreml
from .peers import Peer

CHECKPOINT, PACKAGE = "sentence-transformers/all-MiniLM-L6-v2", "MiniLM.mlpackage"
QUESTION = "How do I bake bread?"
PASSAGES = {
    "trains": "The night train leaves at ten.",
    "loaf": "Knead flour, water, salt and yeast, let the dough rise, and give the loaf forty minutes in a hot oven.",
    "soup": "Soften an onion in butter, add the leeks and potatoes, cover with stock and simmer until tender. " * 8,
}


class Embedder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = AutoModel.from_pretrained(CHECKPOINT)

    def forward(self, ids, mask):
        hidden = self.network(input_ids=ids, attention_mask=mask).last_hidden_state
        weights = mask.unsqueeze(-1).float()
        return torch.nn.functional.normalize((hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9))


def _tokenised(text, **padding):
    encoded = AutoTokenizer.from_pretrained(CHECKPOINT)(text, return_tensors="pt", truncation=True, **padding)
    return {name: encoded[name] for name in ("input_ids", "attention_mask")}


def _arrays(inputs):
    return {name: tensor.int().numpy() for name, tensor in inputs.items()}


def build(folder):
    example, length = _tokenised(QUESTION), ct.RangeDim(1, 512, default=128)
    model = coreml.convert(
        coreml.traced(Embedder(), *example.values()),
        ct.target.iOS17,
        inputs=[ct.TensorType(name, (1, length), np.int32) for name in example],
        outputs=[ct.TensorType("embedding", dtype=np.float32)],
    )
    model = optimize.linear_quantize_weights(model, coreml.config(optimize.OpLinearQuantizerConfig(dtype="int8")))
    model.save(str(folder / PACKAGE))
    coreml.save_weights(model, folder / "weights.npz")


def check(folder, work, checks):
    checks.stored_as(folder / PACKAGE, "int8")
    print(mil2onnx.convert(folder / PACKAGE, work / "minilm.onnx"))
    model, truth = mil2onnx.load(work / "minilm.onnx"), coreml.load_weights(Embedder(), folder / "weights.npz")

    def embed(name, inputs):
        got, want = model.predict(_arrays(inputs))["embedding"][0], truth(*inputs.values())[0].numpy()
        checks.close(f"embedding of {name}, {inputs['input_ids'].shape[1]} tokens", got, want)
        return got, want

    question = embed("the padded question", _tokenised(QUESTION, padding="max_length", max_length=512))
    embedded = {name: embed(f"'{name}'", _tokenised(text)) for name, text in PASSAGES.items()}
    got, want = (sorted(PASSAGES, key=lambda name: -embedded[name][side] @ question[side]) for side in (0, 1))
    checks.same(f"ranking for '{QUESTION}'", got, want)

    lossy = checks.in_int8(folder / PACKAGE, work / "int8.onnx")
    texts = PASSAGES | {"question": QUESTION}
    vectors = {name: lossy.predict(_arrays(_tokenised(text)))["embedding"][0] for name, text in texts.items()}
    checks.same("that ranking in int8", sorted(PASSAGES, key=lambda name: -vectors[name] @ vectors["question"]), want)


def peers(folder):
    inputs, module = _tokenised(PASSAGES["soup"], max_length=128), Embedder()
    config, axes = module.network.config, {name: {1: "length"} for name in inputs}
    optimiser = {"model_type": "bert", "num_heads": config.num_attention_heads, "hidden_size": config.hidden_size}
    yield Peer(
        "minilm",
        module,
        inputs,
        ["embedding"],
        axes,
        folder / PACKAGE,
        _arrays(inputs),
        optimiser=optimiser,
        is_also_batched=True,
    )
