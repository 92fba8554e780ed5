"""SegFormer-B0 with seeded weights: attention and convolutions in turn, with a change of layout between each."""

import coremltools as ct
import numpy as np
import torch
from transformers import SegformerConfig, SegformerForSemanticSegmentation

import mil2onnx

from . import coreml

PACKAGE, SIZE, CLASSES = "SegFormer.mlpackage", 256, 21


class Segmenter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.network = SegformerForSemanticSegmentation(SegformerConfig(num_labels=CLASSES)).eval().half().float()

    def forward(self, image):
        return self.network(image).logits


def _pixels():
    return np.random.default_rng(0).integers(0, 256, (1, 3, SIZE, SIZE)).astype(np.float32)


def build(folder):
    model = coreml.convert(
        coreml.traced(Segmenter(), torch.tensor(_pixels())),
        inputs=[ct.ImageType("image", (1, 3, SIZE, SIZE), 1 / 128, [-1] * 3)],
        outputs=[ct.TensorType("logits", dtype=np.float32)],
    )
    model.save(str(folder / PACKAGE))


def check(folder, work, checks):
    mil2onnx.convert(folder / PACKAGE, work / "segformer.onnx")
    got = mil2onnx.load(work / "segformer.onnx").predict({"image": _pixels()})["logits"]
    checks.close("logits", got, Segmenter()(torch.tensor(_pixels()) / 128 - 1))


def peers(folder):
    return ()
