"""The models that the generated classes are tried on, and what `predict` gives for the drivers' inputs."""

import numpy as np
from PIL import Image

import mil2onnx
from tests.guides import standins
from tests.read import build as b
from tests.support import SAMPLES

# Each would end a string or a comment, or start something, in one of the languages.
HOSTILE = 'a "b" \\ $c ${d} `e` */ /* </summary> & \n\u2028 é 猫 😀'
LABELS = ["class", HOSTILE, "__proto__"]
WEIGHTS = [[0, 0, 1.9], [0, 0, 1.8], [0, 0, 0.95], [0, 1.5, 0]]
BOXES = [[0.25, 0.5, 0.2, 0.4], [0.26, 0.5, 0.2, 0.4], [0.5, 0.1, 0.1, 0.1], [0.8, 0.5, 0.1, 0.2]]


def picture(width, height):
    """Each driver makes the same one. A few pixels are half transparent."""
    y, x = np.mgrid[:height, :width]
    channels = [(7 * x + 3 * y) % 100, (x * x + y) % 256, (x * y) % 200, np.where(x + y == 3, 51, 255)]
    return Image.fromarray(np.stack(channels, -1).astype(np.uint8))


def _odd():
    """Names that are keywords or no identifiers, a range of sizes, and an optional tensor."""
    vector, pair = b.tensor("fp32", None), b.tensor("fp32", 2)
    ops = [
        b.op("mul", {"3 */ ways": vector}, x="class", y="state"),
        b.op("greater", {"outputs": b.tensor("bool", 2)}, x='my "bias"', y=b.value([0.0, 2.0])),
    ]
    main = b.function({"class": vector, "state": b.tensor("fp32", 1), 'my "bias"': pair}, ops, ["3 */ ways", "outputs"])
    inputs = {"class": b.array(3, ranges=[(2, 4)]), "state": b.array(1), 'my "bias"': b.array(2, default=1.5)}
    about = (100, b.message((1, HOSTILE)))
    return b.package(b.program(b.description(inputs, {"3 */ ways": b.array(), "outputs": b.array()}, about), main=main))


def convert_all(folder):
    """Each class's name, and its model."""
    packages = {
        "Classifier": (standins.classifier(LABELS), {"destination": "web", "fit": "crop"}),
        "Detector": (standins.detector(WEIGHTS, BOXES), {"destination": "phone", "fit": "pad"}),
        "Style": (standins.style_transfer(), {}),
        "StyleBytes": (standins.style_transfer(), {"destination": "web", "fit": "stretch"}),
        "Odd": (_odd(), {"destination": "web"}),
    }
    sources = {name: (b.write(folder / f"{name}.mlpackage", files), flags) for name, (files, flags) in packages.items()}
    sources["Decoder"] = (
        SAMPLES / "blockwise.mlmodelc",
        {"destination": "web", "weights": "dense", "split_data": 100_000},
    )
    sources["Halves"] = SAMPLES / "blockwise.mlmodelc", {}
    for name, (source, flags) in sources.items():
        mil2onnx.convert(source, folder / f"{name}.onnx", **flags)
    assert len(list(folder.glob("Decoder.onnx_data*"))) > 1
    return {name: folder / f"{name}.onnx" for name in sources}


def _boxes(model, photo, **thresholds):
    outputs, numbers = model.predict({"image": photo, **thresholds}), []
    for scores, box in zip(outputs["confidence"], outputs["coordinates"], strict=True):
        x, y, width, height = box * (2 * photo.size)
        numbers += [
            len(["red", "green", "blue"][scores.argmax()]),
            scores.max(),
            x - width / 2,
            y - height / 2,
            width,
            height,
        ]
    return numbers


def _logits(model):
    state = model.make_state()
    for position, token in enumerate([7, 61, 23]):
        logits = model.predict({"token": [[token]], "position": [position]}, state)["logits"]
    return logits


def expected(models):
    """The numbers of each line that a driver prints: text as its UTF-16 units, and a box's label as its length."""
    loaded, photo = {name: mil2onnx.load(path) for name, path in models.items()}, picture(61, 47)

    def styled(name, given):
        return np.asarray(
            loaded[name].to_image("stylized", loaded[name].predict({"image": given})["stylized"]).convert("RGBA")
        )

    classes = loaded["Classifier"].predict({"image": photo})
    assert classes["classLabel"] == HOSTILE
    lines = {
        "label": np.frombuffer(HOSTILE.encode("utf-16-le"), "<u2"),
        "probabilities": [classes["classLabel_probs"][label] for label in LABELS],
        "boxes": _boxes(loaded["Detector"], photo),
        "surer": _boxes(loaded["Detector"], photo, confidenceThreshold=0.5),
        "none": _boxes(loaded["Detector"], photo, confidenceThreshold=0.99),
        "style": styled("Style", picture(8, 8)),
        "bytes": styled("StyleBytes", photo),
        "logits": _logits(loaded["Decoder"]),
        "halves": _logits(loaded["Halves"]),
        "ways": [2, 4, 6],
        "default": [1, 0],
        "given": [0, 1],
    }
    assert [len(lines[name]) for name in ("boxes", "surer", "none")] == [18, 12, 0]
    return {name: np.ravel(values).astype(float) for name, values in lines.items()}


# What each driver prints for a picture of the wrong size, a size past its range, and too few elements.
ERRORS = [
    "The input 'image' has the shape [1, 3, 47, 61], and must have [1, 3, 8, 8].",
    "The input 'class' has the shape [5], and must have [2..4].",
    "The input 'my \"bias\"' has 1 elements, which do not fill its shape [2].",
]
