"""Real answers of published models, on scikit-image's photographs. `tox -e neuralnetwork` runs this file by name."""

import numpy as np
import pytest
import skimage.data
from PIL import Image

import mil2onnx

from ...support import needs_shared
from ..networks import ENGINES
from ..test_published import FOLDER, published
from . import keras

pytestmark = [needs_shared, pytest.mark.parametrize("engine", ENGINES)]

BACKGROUND, CAT, PERSON = 0, 8, 15  # classes of PASCAL VOC


def predicted(name, engine, pixels):
    model = mil2onnx.load(published(name), engine)
    return model.predict({model.signature.inputs[0].name: Image.fromarray(pixels)})


def test_a_picture_gets_its_class(engine):
    assert " cat" in predicted("squeezenet_lut8", engine, skimage.data.chelsea())["classLabel"]
    assert predicted("squeezenet_lut8", engine, skimage.data.coffee())["classLabel"] == "espresso"


def test_a_picture_is_segmented(engine):
    classes = predicted("deeplabv3_lut8", engine, skimage.data.astronaut())["semanticPredictions"]
    face, suit, wall = classes[90:160, 195:255], classes[280:380, 130:280], classes[:40, 330:]
    assert (face == PERSON).all() and (suit == PERSON).all() and (wall == BACKGROUND).all()
    classes = predicted("deeplabv3_lut8", engine, skimage.data.chelsea())["semanticPredictions"]
    assert (classes == CAT).mean() > 0.7


def test_blazeface_finds_the_face_that_its_keras_twin_finds(engine):
    pixels = np.asarray(Image.fromarray(skimage.data.astronaut()[:256, 96:352]).resize((128, 128)))
    (rows,) = keras.predict(FOLDER / "blazeface_nms/twin.h5", pixels[None] / 127.5 - 1)
    best = rows[rows[:, -1].argmax()]
    assert best[-1] > 0.8 and np.allclose(best[:2], 0.5, atol=0.05)
    outputs = predicted("blazeface_nms", engine, pixels)
    np.testing.assert_allclose(outputs["confidence"], [best[-1:]], atol=1e-5)
    np.testing.assert_allclose(outputs["coordinates"], [best[:4]], atol=1e-5)
    # The other export has other weights, so it need only find the same face.
    assert predicted("blazeface_torch", engine, pixels)["1011"].max() > 0.8
