"""Nothing unknown is guessed, and damage is named by its file and its layer."""

import json
import random
import zipfile

import pytest

import mil2onnx
from mil2onnx import read
from tests.neural_network.networks import array, encoded, image, network
from tests.neural_network.networks import layer as source_layer
from tests.read.build import write

from .cases import CASES
from .folders import NET, SCALER, SHAPE, WEIGHTS, files, layer, scaler

GOOD = CASES["convolution"].files()
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
PICTURE = files([layer("activation", mode=0)], {"x": (1, 3, 2, 2)}, {"y": (1, 3, 2, 2)}, types={"x": image(2, 2)})
AT_THE_LAYER = r"model\.espresso\.net: layer 'to y': "


def edited(**fields):
    """None removes a field."""
    net = json.loads(GOOD[NET])
    net["layers"][0] = {name: value for name, value in (net["layers"][0] | fields).items() if value is not None}
    return GOOD | {NET: json.dumps(net)}


def without(model, name):
    return {key: data for key, data in model.items() if key != name}


REFUSED = {
    AT_THE_LAYER + "its type is 'teleport'": edited(type="teleport"),
    AT_THE_LAYER + "'pad_mode' is 3": edited(pad_mode=3),
    AT_THE_LAYER + "'has_batch_norm' is 1": edited(has_batch_norm=1),
    AT_THE_LAYER + "it has the field 'fused_swish'": edited(fused_swish=1),
    AT_THE_LAYER + "it has the field 'table'": edited(weights={"table": 1}),
    AT_THE_LAYER + "the field 'Nx' is missing": edited(Nx=None),
    AT_THE_LAYER + "'C' must be a whole number .* and is '6'": edited(C="6"),
    AT_THE_LAYER + r"'y' comes out as \[1, 6, 3, 5\], but the shape file has \[1, 6, 5, 5\]": edited(stride_y=2),
    AT_THE_LAYER + r".*needs 576 bytes, but blob 0 of model\.espresso\.weights has 24": edited(blob_weights=0),
    AT_THE_LAYER + ".*is blob 99": edited(blob_weights=99),
    AT_THE_LAYER + r".*model\.espresso\.weights, but the file ends": GOOD | {WEIGHTS: GOOD[WEIGHTS][:-60]},
    AT_THE_LAYER + ".*the file ends at 12": GOOD | {WEIGHTS: b"\xff" * 12},
    AT_THE_LAYER + ".*weights, which is a Git LFS pointer": GOOD | {WEIGHTS: LFS},
    r"espresso\.net: this is a Git LFS pointer": GOOD | {NET: LFS},
    r"coremldata\.bin: this is a Git LFS pointer": GOOD | {"coremldata.bin": LFS},
    r"coremldata\.bin: it is missing or damaged": without(GOOD, "coremldata.bin"),
    r"espresso\.net: its JSON is cut short": GOOD | {NET: GOOD[NET][:-9]},
    r"espresso\.net: an object is expected, and there is a list": GOOD | {NET: "[]"},
    r"espresso\.net: layer 0: an object is expected": GOOD | {NET: '{"layers": [3]}'},
    r"espresso\.net: 'format_version' is 400": GOOD | {NET: '{"format_version": 400}'},
    r"espresso\.shape: tensor 'x': the field 'n' is missing": GOOD | {SHAPE: '{"layer_shapes": {"x": {}}}'},
    r"espresso\.shape is missing": without(GOOD, SHAPE),
    "leads outside": GOOD | {NET: GOOD[NET].replace(WEIGHTS, "../elsewhere")},
    r"model/coremldata\.bin: .* is missing": PICTURE,
    r"model/coremldata\.bin: the image scaler is cut short": PICTURE | {SCALER: scaler()[:-1]},
    "perhaps a mean image": PICTURE | {SCALER: scaler(kind=2)},
    "is encrypted": GOOD | {NET: random.Random(0).randbytes(4096)},
    "is encrypted:": GOOD | {"encryptionInfo/coremldata.bin": b""},
}


@pytest.mark.parametrize("said", REFUSED)
def test_refusal(tmp_path, said):
    with pytest.raises(mil2onnx.Error, match=said) as caught:
        read.load(write(tmp_path / "a.mlmodelc", REFUSED[said]))
    assert caught.value.hint


def test_a_source_cannot_name_a_mapped_weight(tmp_path):
    product = source_layer("innerProduct", inputChannels=1, outputChannels=1, weights={"mapped": 1})
    with pytest.raises(mil2onnx.Error, match="a field that the format does not define"):
        read.load(write(tmp_path, {"a.mlmodel": encoded(network({"x": array(1)}, [product]))}) / "a.mlmodel")


def app(folder, *, whole):
    models = {"Good.mlmodelc": GOOD, "Frameworks/Kit.framework/Good.mlmodelc": CASES["relu"].files()}
    for name, model in (models | ({} if whole else {"Locked.mlmodelc": REFUSED["is encrypted"]})).items():
        write(folder / "Payload/Camera.app" / name, model)
    write(folder / "Payload/Camera.app", {"Camera": b"\xcf\xfa\xed\xfe", "Info.plist": "<plist/>"})
    with zipfile.ZipFile(folder / "Camera.ipa", "w") as archive:
        for path in (folder / "Payload").rglob("*"):
            archive.write(path, path.relative_to(folder))


@pytest.mark.parametrize("holder", ["Camera.ipa", "Payload/Camera.app"])
def test_an_app_ends_with_a_table(tmp_path, holder):
    app(tmp_path, whole=False)
    with pytest.raises(mil2onnx.Error, match="1 of 3 models could not be converted") as caught:
        mil2onnx.convert(tmp_path / holder, f"{tmp_path / 'out'}/")
    assert sorted(path.name for path in (tmp_path / "out").glob("*.onnx")) == ["Good.onnx", "Good_2.onnx"]
    results = {str(caught.value): ": verified", str(mil2onnx.inspect(tmp_path / holder)): "compiled NeuralNetwork"}
    for text, good in results.items():
        heading, kit, plain, locked = text.splitlines()[-4:]
        assert heading.split() == ["Model", "Result"] and kit.endswith(good) and plain.endswith(good)
        assert "Kit.framework" in kit and "Locked.mlmodelc" in locked and "the model is encrypted" in locked


def test_an_app_whose_models_all_convert(tmp_path):
    app(tmp_path, whole=True)
    lines = str(mil2onnx.convert(tmp_path / "Camera.ipa", f"{tmp_path / 'out'}/")).splitlines()
    assert lines[-3].startswith("Model") and all(line.endswith(".onnx: verified") for line in lines[-2:])
