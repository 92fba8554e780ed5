"""The guides' code on stand-ins. The zoo runs it on real models, with the sections that need a checkpoint."""

import pytest
from PIL import Image

from tests.guides import standins
from tests.guides.reader import follow
from tests.read.build import write


def test_speech(tmp_path):
    standins.save_speech_models(tmp_path / "whisper")
    guide = follow("speech.md", tmp_path, leave_out=["From a sound file to text"])
    assert guide["transcribe"]([1.0], [1, 2], stop=7) == [1, 2, 5, 10, 9, 7]
    assert guide["transcribe"]([1.0], [1, 2], stop=7, limit=4) == [1, 2, 5, 10]


def test_vision(tmp_path, capfd):
    Image.new("RGB", (200, 100), (51, 102, 255)).save(tmp_path / "picture.png")
    write(tmp_path / "ResNet.mlpackage", standins.classifier())
    # The second box overlaps the first, and the third is above the model's threshold but below the guide's.
    weights = [[0, 0, 0.9], [0, 0, 0.8], [0, 0, 0.3], [0, 1.5, 0]]
    boxes = [[0.25, 0.5, 0.2, 0.4], [0.26, 0.5, 0.2, 0.4], [0.5, 0.1, 0.1, 0.1], [0.8, 0.5, 0.1, 0.2]]
    write(tmp_path / "Detector.mlpackage", standins.detector(weights, boxes))
    write(tmp_path / "Style.mlpackage", standins.style_transfer())
    write(tmp_path / "DeepLabV3.mlpackage", standins.segmenter())
    (tmp_path / "photos").mkdir()
    for name, colour in (("dark", (1, 2, 3)), ("light", (100, 150, 200))):
        Image.new("RGB", (5, 5), colour).save(tmp_path / "photos" / f"{name}.png")
    guide = follow("vision.md", tmp_path)
    assert guide["frame_scores"][0] == pytest.approx([0.2, 0.4, 1], abs=1e-3)
    assert guide["any_scores"][0] == pytest.approx([0.2, 0.4, 1], abs=1e-3)
    assert guide["styled"].getpixel((0, 0)) == Image.open(tmp_path / "styled.png").getpixel((0, 0)) == (102, 204, 255)
    assert guide["mask"].getbbox() == (0, 0, 100, 100)
    assert Image.open(tmp_path / "results" / "dark.png").getpixel((0, 0)) == (2, 4, 6)
    assert guide["top"] == ["blue", "green", "red"]
    assert guide["outputs"]["confidence"].shape == (2, 3)
    assert guide["best"] == "blue"
    assert guide["found"] == [("blue", [30, 30, 70, 70]), ("green", [150, 40, 170, 60])]
    assert "0.4000  green" in capfd.readouterr().out
