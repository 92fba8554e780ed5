"""A detector of YOLO's build with seeded weights, alone and as a pipeline with suppression."""

import shutil

import numpy as np

from samples.writer import Writer

from ..read import build as b


def _conv(w, x, channels, size=3, stride=1):
    weight = w.normal(channels, x.shape[1], size, size) * 1.5
    return w.silu(w.conv(x, weight=weight, bias=w.normal(channels), strides=[stride] * 2, pad_type="same"))


def _head(w, x, classes, spread, offset):
    """Scores, and boxes around the cells of a grid."""
    side, x = x.shape[-1], _conv(w, _conv(w, x, 2 * classes), classes)
    scores = w.sigmoid(w.conv(x, weight=w.normal(classes, classes, 1, 1) * spread, bias=np.full(classes, offset)))
    cells = np.stack([*np.meshgrid(*[np.arange(side)] * 2), *np.full((2, side, side), 1.5)])
    boxes = w.mul(w.add(w.sigmoid(w.conv(x, weight=w.normal(4, classes, 1, 1))), cells.astype(float)), 1 / side)
    return [w.transpose(w.reshape(table, shape=[-1, side * side]), perm=[1, 0]) for table in (scores, boxes)]


def detector_network(folder, side=640, width=16, classes=80, spread=1e-4, offset=0.0):
    """With the default `spread` every score is about a half, so that their order hangs on the last bit."""
    w = Writer(opset=16, dtype="fp32")
    x, heads = _conv(w, w.input("picture", (1, 3, side, side)), width, stride=2), []
    for stage in range(1, 5):
        x = _conv(w, x, width << stage, stride=2)
        x = w.add(x, _conv(w, _conv(w, x, width << (stage - 1)), width << stage))
        heads += [_head(w, x, classes, spread, offset)] if stage > 1 else []
    tables = [
        w.concat(values=parts, axis=0, name=name) for name, parts in zip("cb", zip(*heads, strict=True), strict=True)
    ]
    return w.save(folder / "network.mlmodelc", *tables)


def detector_pipeline(folder, side=640, classes=80, per_class=True, **network):
    pipeline = folder / "pipeline.mlmodelc"
    shutil.copytree(detector_network(folder, side, classes=classes, **network), pipeline / "model0")
    raw = {"c": b.array(1, classes), "b": b.array(1, 4)}
    kept = {"confidence": b.array(ranges=[(0, -1), (classes,) * 2]), "coordinates": b.array(ranges=[(0, -1), (4, 4)])}
    whole = b.description({"picture": b.array(1, 3, side, side), "iou": b.DOUBLE, "least": b.DOUBLE}, kept)
    names = [*enumerate(["c", "b", "iou", "least"], 200), *enumerate(kept, 210)]
    settings = b.message((1, b.message((1, per_class))), (110, 0.45), (111, 0.25), *names)
    suppression = b.coremldata(610, spec=b.model(b.description(raw, kept), 610, settings))
    return b.write(pipeline, {"model1/coremldata.bin": suppression, "coremldata.bin": b.coremldata(202, whole)})
