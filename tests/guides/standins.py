"""Tiny models with the names that the guides use, and answers that can be worked by hand."""

import numpy as np

from samples.writer import Writer
from tests.read import build as b

VOCABULARY = 11


def _integers(*values):
    return b.value(values, "int32")


def save_speech_models(folder):
    """The encoder doubles a number, and the decoder adds it to the sum of the tokens, modulo the vocabulary."""
    w = Writer(dtype="fp32")
    w.save(folder / "Encoder.mlmodelc", w.mul(w.input("mel", [1]), 2.0, name="audio"))
    w = Writer(dtype="fp32")
    total = w.reduce_sum(w.input("tokens", [1, None], "int32"), axes=[1])
    total = w.add(total, w.cast(w.input("audio", [1]), dtype="int32"))
    token = w.mod(w.abs(total), VOCABULARY)
    w.save(folder / "Decoder.mlmodelc", w.gather(np.eye(VOCABULARY), indices=token, name="logits"))


def _colours():
    """Ops that leave the mean of each channel, from 0 to 1, in `colours`."""
    return [
        b.op("reduce_mean", {"mean": b.tensor("fp32", 1, 3)}, x="image", axes=_integers(2, 3)),
        b.op("mul", {"colours": b.tensor("fp32", 1, 3)}, x="mean", y=b.value(1 / 255)),
    ]


def classifier(labels=("red", "green", "blue")):
    """Its classes are the channels."""
    outputs = {"classLabel": b.tensor("string"), "classLabel_probs": b.DICTIONARY}
    classify = b.op("classify", outputs, probabilities="colours", classes=b.labels(labels))
    main = b.function({"image": b.tensor("fp32", 1, 3, 224, 224)}, [*_colours(), classify], list(outputs))
    features = {"classLabel": b.STRING, "classLabel_probs": b.SCORES}
    described = b.description({"image": b.image(224, 224)}, features, (11, "classLabel"), (12, "classLabel_probs"))
    return b.package(b.program(described, main=main))


def style_transfer():
    """It doubles each level. Its pixels are BGR."""
    tensor, image = b.tensor("fp32", 1, 3, 8, 8), b.image(8, 8, colorspace=30)
    main = b.function({"image": tensor}, [b.op("mul", {"stylized": tensor}, x="image", y=b.value(2))], ["stylized"])
    return b.package(b.program(b.description({"image": image}, {"stylized": image}), main=main))


def segmenter():
    """The left half of any picture that is not black is class 15."""
    classes = b.tensor("int32", 2, 2)
    ops = [
        b.op("reduce_max", {"peak": b.tensor("fp32")}, x="image"),
        b.op("greater", {"is_bright": b.tensor("bool")}, x="peak", y=b.value(0)),
        b.op("cast", {"flag": b.tensor("int32")}, x="is_bright", dtype=b.value("int32", "string")),
        b.op("mul", {"semanticPredictions": classes}, x="flag", y=b.value([[15, 0], [15, 0]], "int32")),
    ]
    main = b.function({"image": b.tensor("fp32", 1, 3, 2, 2)}, ops, ["semanticPredictions"])
    return b.package(b.program(b.description({"image": b.image(2, 2)}, {"semanticPredictions": b.array()}), main=main))


def detector(weights, boxes):
    """A box's scores are its row of `weights`, times the channels."""
    count, image = len(boxes), {"image": b.image(32, 32)}
    ops = [
        *_colours(),
        b.op("mul", {"c": b.tensor("fp32", count, 3)}, x="colours", y=b.value(weights)),
        b.op("identity", {"b": b.tensor("fp32", count, 4)}, x=b.value(boxes)),
    ]
    raw = {"c": b.array(count, 3), "b": b.array(count, 4)}
    main = b.function({"image": b.tensor("fp32", 1, 3, 32, 32)}, ops, list(raw))
    network = b.program(b.description(image, raw), main=main)

    thresholds = dict.fromkeys(["iouThreshold", "confidenceThreshold"], b.DOUBLE)
    kept = {"confidence": b.array(ranges=[(0, -1), (3, 3)]), "coordinates": b.array(ranges=[(0, -1), (4, 4)])}
    settings = (1, b.message((1, True))), (100, b.message((1, ["red", "green", "blue"]))), (110, 0.5), (111, 0.25)
    names = *enumerate([*raw, *thresholds], 200), *enumerate(kept, 210)
    suppression = b.model(b.description(raw | thresholds, kept), 610, b.message(*settings, *names))
    return b.package(b.pipeline(b.description(image | thresholds, kept), network, suppression))
