"""ResNet-50: an image input of enumerated sizes, a classifier, and weights that are pruned and then palettised."""

import coremltools as ct
import numpy as np
import skimage.data
import torch
from coremltools.optimize import coreml as optimize
from PIL import Image
from transformers import AutoModelForImageClassification

import mil2onnx
from tests.guides.reader import follow

from . import coreml
from .checks import copy
from .peers import Peer

CHECKPOINT, PACKAGE, SIZES = "microsoft/resnet-50", "ResNet.mlpackage", (224, 256, 320)
SPARSITY = 0.3
# Core ML has one scale for all channels, so its exports use the mean of ImageNet's three deviations.
SCALE, BIAS = 1 / (0.226 * 255), [-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225]


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = AutoModelForImageClassification.from_pretrained(CHECKPOINT)

    def forward(self, image):
        return self.network(image).logits.softmax(-1)

    def folded(self):
        """coremltools would fold the batch norms too, into weights that PyTorch has no place for."""
        for layer in list(self.modules()):
            if hasattr(layer, "normalization"):
                layer.convolution = torch.nn.utils.fuse_conv_bn_eval(layer.convolution, layer.normalization)
                layer.normalization = torch.nn.Identity()
        return self

    @property
    def labels(self):
        """Two names occur twice, and a dictionary would lose them."""
        return [f"{name.split(',')[0]} ({index})" for index, name in sorted(self.network.config.id2label.items())]


def _picture():
    """Chelsea the cat, by Stefan van der Walt (CC0), as scikit-image ships it."""
    return Image.fromarray(skimage.data.chelsea())


def _pixels(size):
    resized = _picture().resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(resized, np.float32).transpose(2, 0, 1)[None]


def _normalised(size):
    return torch.tensor(_pixels(size)) * SCALE + torch.tensor(BIAS)[:, None, None]


def build(folder):
    module, shapes = Classifier().folded(), ct.EnumeratedShapes([(1, 3, size, size) for size in SIZES])
    # coremltools' own magnitude pruner overflows on large fp16 weights under NumPy 2.
    for weight in (parameter for parameter in module.parameters() if parameter.ndim > 1):
        if weight.numel() > coreml.THRESHOLD:
            weight[weight.abs() <= weight.abs().quantile(SPARSITY)] = 0
    model = coreml.convert(
        coreml.traced(module, _normalised(SIZES[0])),
        inputs=[ct.ImageType("image", shapes, SCALE, BIAS)],
        classifier_config=ct.ClassifierConfig(module.labels),
    )
    zeros = optimize.OpThresholdPrunerConfig(minimum_sparsity_percentile=SPARSITY / 2)
    model = optimize.prune_weights(model, coreml.config(zeros))
    palette = coreml.config(optimize.OpPalettizerConfig(nbits=6))
    model = optimize.palettize_weights(model, palette, joint_compression=True)
    model.save(str(folder / PACKAGE))
    coreml.save_weights(model, folder / "weights.npz")


def check(folder, work, checks):
    checks.stored_as(copy(folder / PACKAGE, work), "sparse", "palette")
    _picture().save(work / "picture.png")
    guide = follow("vision.md", work, leave_out=["Detect", "Transfer a style", "Segment", "Many pictures"])
    model = mil2onnx.load(work / "resnet.onnx")
    truth = coreml.load_weights(Classifier().folded(), folder / "weights.npz")
    labels, top = truth.labels, {}
    for size in SIZES:
        want = truth(_normalised(size))[0]
        top[size] = [labels[index] for index in want.topk(5).indices]
        got = model.predict({"image": _pixels(size)})["classLabel_probs"]
        checks.close(f"log probabilities at {size}", np.log([got[label] for label in labels]), want.log())
        checks.same(f"top five at {size}", sorted(got, key=got.get, reverse=True)[:5], top[size])
    checks.same("top five of the file", guide["top"], top[320])
    checks.same("its label", guide["outputs"]["classLabel"], top[320][0])
    checks.same("the label in plain ONNX Runtime", guide["best"], top[224][0])


def peers(folder):
    inputs, axes = {"image": _normalised(224)}, {"image": {2: "height", 3: "width"}}
    yield Peer(
        "resnet",
        Classifier(),
        inputs,
        ["probabilities"],
        axes,
        folder / PACKAGE,
        {"image": _pixels(224)},
        is_also_batched=True,
    )
