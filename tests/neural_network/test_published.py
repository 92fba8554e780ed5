"""Published models: each converts and verifies, and those that need no photograph give real answers."""

import string

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw

import mil2onnx

from ..support import SHARED, needs_shared
from .networks import ENGINES

pytestmark = needs_shared

FOLDER = SHARED / "corpus/neuralnetwork"
MODELS = sorted([*FOLDER.glob("*/*.mlmodel"), *SHARED.glob("corpus/not_programs/neuralnetwork/*.mlmodel")])


def published(name):
    (path,) = (FOLDER / name).glob("*.mlmodel")
    return path


@pytest.mark.parametrize("source", MODELS, ids=lambda path: path.parent.name)
def test_it_converts_verifies_and_stays_small(source, tmp_path):
    out = tmp_path / "model.onnx"
    assert mil2onnx.convert(source, out).verified is True
    onnx.checker.check_model(out, full_check=True)
    assert out.stat().st_size <= 1.2 * source.stat().st_size + 100_000


STROKES = {
    1: [(14, 4), (13, 23)],
    3: [(8, 6), (16, 5), (19, 9), (12, 13), (19, 16), (18, 22), (8, 23)],
    4: [(12, 4), (7, 15), (21, 15), (17, 15), (18, 5), (16, 24)],
    7: [(7, 7), (20, 7), (12, 24)],
    0: [(14, 5), (9, 9), (7, 17), (11, 23), (17, 22), (21, 13), (19, 6), (14, 5)],
}


@pytest.mark.parametrize("engine", ENGINES)
def test_drawn_digits_are_read(engine):
    model = mil2onnx.load(published("mnist_ph1ps"), engine)
    for digit, points in STROKES.items():
        picture = Image.new("L", (28, 28))
        ImageDraw.Draw(picture).line(points, fill=255, width=3)
        outputs = model.predict({"image": picture})
        assert outputs["classLabel"] == digit and outputs["prediction"][digit] > 0.9


# Each model's alphabet is in order of code point. The rarer letters at the end are left out here.
LETTERS = string.ascii_uppercase + string.ascii_lowercase
SPANISH = f" !\"$%'()+,-./{string.digits}:;?{LETTERS}¡«°º»¿ÁÉÓÚáèéíñó"
ENGLISH = f"\t\n !\"$%',-./{string.digits}:;?{LETTERS}"


def translated(sentence, encoder, decoder):
    steps = np.eye(101)[[SPANISH.index(letter) for letter in sentence]]
    encoded = encoder.predict({"encodedSeq": steps[:, None]})
    text, h, c = "\t", encoded["encoder_lstm_h_out"], encoded["encoder_lstm_c_out"]
    while not text.endswith("\n") and len(text) < 60:
        letter = np.eye(87)[ENGLISH.index(text[-1])]
        decoded = decoder.predict({"encodedChar": letter, "decoder_lstm_h_in": h, "decoder_lstm_c_in": c})
        text += ENGLISH[decoded["nextCharProbs"].argmax()]
        h, c = decoded["decoder_lstm_h_out"], decoded["decoder_lstm_c_out"]
    return text.strip()


@pytest.mark.parametrize("engine", ENGINES)
def test_sentences_are_translated(engine):
    """Both models set `forgetBias`. If that added 1, these would be "I've got home." and "Where's Tom in?"."""
    models = [mil2onnx.load(published(f"char_{part}_fp16"), engine) for part in ("encoder", "decoder")]
    sentences = {"Tengo hambre.": "I'm hungry.", "¿Dónde está Tom?": "Where's Tom?"}
    assert {sentence: translated(sentence, *models) for sentence in sentences} == sentences
