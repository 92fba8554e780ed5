"""Pictures in and out, each against pixels that are worked out by hand."""

import json
import os
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import mil2onnx
from tests.guides import standins
from tests.read import build as b

GRAY, RGB, BGR, HALF = 10, 20, 30, 40
RED, GREEN, BLUE, BLACK = [255, 0, 0], [0, 255, 0], [0, 0, 255], [0, 0, 0]
engines = pytest.mark.parametrize("engine", ["reference", "cpu"])


def image(colorspace, height, width, sizes=None, ranges=None):
    fields = [(1, width), (2, height), (3, colorspace)]
    if sizes:
        fields.append((21, b.message((1, [b.message((1, w), (2, h)) for h, w in sizes]))))
    if ranges:
        fields.append(
            (31, b.message(*((n, b.message((1, r[0]), (2, r[1]))) for n, r in zip((2, 1), ranges, strict=True))))
        )
    return b.message((4, b.message(*fields)))


def source(folder, takes=RGB, gives=None, size=(2, 4), gain=1.0, shift=0.0, batch=1, **flexible):
    """out = image * gain + shift. `gives` is the output's colour space, or None for an array."""
    channels = 1 if takes in (GRAY, HALF) else 3
    tensor = b.tensor("fp32", batch, channels, *((None, None) if flexible else size))
    ops = [
        b.op("mul", {"scaled": tensor}, x="image", y=b.value(np.reshape(gain, (-1, 1, 1)))),
        b.op("add", {"out": tensor}, x="scaled", y=b.value(shift)),
    ]
    output = image(gives, *size) if gives else b.array()
    described = b.description({"image": image(takes, *size, **flexible)}, {"out": output})
    package = b.package(b.program(described, main=b.function({"image": tensor}, ops, ["out"])))
    return b.write(Path(folder) / "Model.mlpackage", package)


def seen(path, picture, **keywords):
    """The model's input, as [height, width, channels]."""
    return mil2onnx.load(path, "reference").predict({"image": picture}, **keywords)["out"][0].transpose(1, 2, 0)


def picture(rows):
    return Image.fromarray(np.array(rows, np.uint8))


@pytest.mark.parametrize("takes", [GRAY, RGB])
@pytest.mark.parametrize("form", ["in.png", "in.pgm", "in.tiff", "object", "int32"])
def test_a_16_bit_picture_keeps_its_levels(tmp_path, takes, form):
    deep = Image.fromarray(np.array([[0, 257, 128 * 257, 65535]], np.int32 if form == "int32" else np.uint16))
    if form == "in.pgm":  # which the oldest Pillow reads, and cannot write
        (tmp_path / form).write_bytes(b"P5 4 1 65535\n" + np.asarray(deep).astype(">u2").tobytes())
    elif "." in form:
        deep.save(tmp_path / form)
    got = seen(source(tmp_path, takes, size=(1, 4)), tmp_path / form if "." in form else deep)
    assert (got == np.reshape([0, 1, 128, 255], (1, 4, 1))).all()


@pytest.mark.parametrize("as_path", [True, False])
def test_exif_rotation_is_obeyed(tmp_path, as_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    picture([[RED, BLUE]]).save(tmp_path / "in.png", exif=exif)
    with Image.open(tmp_path / "in.png") as opened:
        assert seen(source(tmp_path, size=(2, 1)), tmp_path / "in.png" if as_path else opened).tolist() == [
            [RED],
            [BLUE],
        ]
        assert opened.size == (2, 1)


@pytest.mark.parametrize(
    ("allowed", "photo", "wanted"),
    [
        ({"sizes": [(16, 12), (30, 40)]}, (400, 300), (16, 12)),
        ({"sizes": [(16, 12), (30, 40)]}, (9, 12), (30, 40)),
        ({"sizes": [(16, 12), (300, 400)]}, (410, 400), (16, 12)),
        ({"sizes": [(8, 8), (16, 16), (64, 64)]}, (20, 18), (16, 16)),
        ({"ranges": [(8, 40), (8, 40)]}, (400, 300), (40, 30)),
        ({"ranges": [(8, 40), (8, 40)]}, (2, 4), (8, 16)),
        ({"ranges": [(8, -1), (8, -1)]}, (50, 70), (50, 70)),
        ({"ranges": [(8, 40), (8, 40)]}, (10, 400), (8, 40)),
    ],
)
def test_the_size_keeps_the_proportions(tmp_path, allowed, photo, wanted):
    model = source(tmp_path, size=allowed.get("sizes", [(8, 8)])[0], **allowed)
    got = seen(model, picture(np.full((*photo, 3), (10, 20, 30))))
    assert got.shape[:2] == wanted and (got == (10, 20, 30)).all()


def test_transparency_is_put_on_white_with_a_warning(tmp_path):
    model = source(tmp_path, size=(1, 3))
    with pytest.warns(UserWarning, match="partly transparent"):
        got = seen(model, picture([[[*RED, 255], [*BLUE, 0], [*BLACK, 51]]]))
    assert got.tolist() == [[RED, [255] * 3, [204] * 3]]
    indexed = picture([[RED, GREEN, RED]]).quantize(2)
    indexed.save(tmp_path / "in.png", transparency=indexed.getpixel((1, 0)))
    with pytest.warns(UserWarning, match="partly transparent"):
        assert seen(model, tmp_path / "in.png").tolist() == [[RED, [255] * 3, RED]]
    with warnings.catch_warnings(action="error"):
        assert seen(model, picture([[[*BLUE, 255]] * 3])).tolist() == [[BLUE] * 3]


def test_crop_and_pad(tmp_path):
    wide = picture([[RED, GREEN, BLUE, RED]] * 2)
    assert seen(source(tmp_path, size=(2, 2)), wide, fit="crop").tolist() == [[GREEN, BLUE]] * 2
    padded = [[BLACK] * 4, *np.asarray(wide).tolist(), [BLACK] * 4]
    assert seen(source(tmp_path, size=(4, 4)), wide, fit="pad").tolist() == padded
    assert seen(source(tmp_path, size=(4, 4)), wide).tolist() == [[RED, GREEN, BLUE, RED]] * 4
    with pytest.raises(mil2onnx.UsageError, match="fit cannot be 'zoom'"):
        seen(source(tmp_path), wide, fit="zoom")


@engines
@pytest.mark.parametrize("image_io", ["float", "uint8"])
@pytest.mark.parametrize(
    ("takes", "gives", "want"), [(RGB, RGB, [0, 91, 255]), (BGR, BGR, [20, 91, 0]), (BGR, RGB, [0, 91, 20])]
)
def test_an_image_output_is_held_to_its_range_and_ordered(tmp_path, engine, image_io, takes, gives, want):
    # The gains go by the source's channels: (10, 60, 90) gives (-20, 90.6, 420) as RGB, and (-20, 90.6, 20) as BGR.
    gain = [1, 2.01, 5] if takes == RGB else [1 / 9, 2.01, 5]
    model = mil2onnx.load(source(tmp_path, takes, gives, gain=gain, shift=-30.0), engine, image_io=image_io)
    out = model.predict({"image": Image.new("RGB", (4, 2), (10, 60, 90))})["out"]
    assert out.min() == 0 and out.max() <= 255
    assert np.asarray(model.to_image("out", out)).tolist() == [[want] * 4] * 2


@pytest.mark.parametrize("takes", [GRAY, RGB, BGR])
def test_bytes_in_plain_onnx_runtime(tmp_path, takes):
    gain = [1.25] if takes == GRAY else [1.25, 0.75, 0.125]
    path, model = source(tmp_path, takes, takes, gain=gain, shift=0.1, sizes=[(2, 4), (6, 5)]), tmp_path / "m.onnx"
    assert mil2onnx.convert(path, model, image_io="uint8").verified
    onnx.checker.check_model(model, full_check=True)
    frame = np.random.default_rng(0).integers(0, 256, (1, 6, 5, len(gain)), np.uint8)
    want = (frame * (gain[::-1] if takes == BGR else gain) + 0.1).clip(0, 255).round()
    (got,) = onnxruntime.InferenceSession(model).run(None, {"image": frame})
    assert got.dtype == np.uint8 and got.tolist() == want.tolist()
    assert mil2onnx.load(model).predict({"image": frame[0]})["out"].tolist() == want.tolist()
    assert mil2onnx.inspect(model).signature["inputs"][0]["enumerated"] == ((1, 2, 4, len(gain)), (1, 6, 5, len(gain)))
    assert mil2onnx.verify(path, model).verified


@pytest.mark.parametrize("shape", [(1, 6, 5, 3), (1, 3, 6, 5)])
def test_a_fixed_shape_of_bytes(tmp_path, shape):
    path = source(tmp_path, sizes=[(2, 4), (6, 5)])
    report = mil2onnx.convert(path, tmp_path / "m.onnx", image_io="uint8", shape={"image": shape})
    assert report.signature.inputs[0].type.shape == (1, 6, 5, 3)
    assert mil2onnx.verify(path, tmp_path / "m.onnx").verified


@pytest.mark.parametrize(("wrong", "right"), [("Floor", "Round"), ("Sub", "Add")])
def test_a_fault_before_the_bytes_is_no_near_tie(tmp_path, wrong, right):
    path, model = source(tmp_path, RGB, RGB, gain=0.77, shift=0.4), tmp_path / "m.onnx"
    mil2onnx.convert(path, model, image_io="uint8")
    proto = onnx.load(model)
    (node,) = (node for node in proto.graph.node if node.op_type == right)
    node.op_type = wrong
    onnx.save(proto, model)
    assert mil2onnx.verify(path, model).verdict.cause == "model"


@engines
@pytest.mark.parametrize("image_io", ["float", "uint8"])
def test_a_batch_of_pictures(tmp_path, engine, image_io):
    model = mil2onnx.load(source(tmp_path, BGR, BGR, batch=2), engine, image_io=image_io)
    out = model.predict({"image": [picture([[RED]]), picture([[BLUE] * 9])]})["out"]
    assert [list(model.to_image("out", row).getpixel((3, 1))) for row in out] == [RED, BLUE]
    with pytest.raises(mil2onnx.UsageError, match="is not one picture of 'out'"):
        model.to_image("out", out)


def test_an_image_of_floats_keeps_them(run):
    path = source(".", HALF, HALF, size=(1, 3), gain=10.0, shift=-0.5)
    picture([[0, 50, 250]]).save("in.png")
    status, _, err = run("run", path, "--inputs", "in.png", "--outputs", "out.tiff", "--image-io", "uint8")
    assert status == 0 and "warning: the image 'out' stays as it is" in err
    assert np.asarray(Image.open("out.tiff")).tolist() == [[-0.5, 499.5, 2499.5]]
    assert "-0.5 as black" in run("run", path, "--inputs", "in.png", "--outputs", "out.png")[2]
    assert np.asarray(Image.open("out.png")).tolist() == [[0, 51, 255]]


def test_a_model_of_format_1_is_verified_without_the_range(tmp_path):
    mil2onnx.convert(source(tmp_path, gain=2.0), tmp_path / "m.onnx")
    proto = onnx.load(tmp_path / "m.onnx")
    (entry,) = proto.metadata_props
    record = json.loads(entry.value) | {"format": 1}
    del record["options"]["clip_images"], record["options"]["image_io"]
    entry.value = json.dumps(record)
    onnx.save(proto, tmp_path / "old.onnx")
    declared = source(tmp_path, RGB, RGB, gain=2.0)
    assert mil2onnx.verify(declared, tmp_path / "old.onnx").verified


@pytest.mark.parametrize("image_io", ["float", "uint8"])
@pytest.mark.parametrize("gives", [BGR, None], ids=["declared", "an array"])
def test_run_writes_a_picture(run, refused, gives, image_io):
    path = source(".", BGR, gives, gain=2.0, shift=-100.0)
    Image.new("RGB", (4, 2), (10, 100, 200)).save("in.png")
    status, _, err = run("run", path, "--inputs", "image=in.png", "--outputs", "out.png", "--image-io", image_io)
    assert status == 0 and ("not declared as an image" in err) == (gives is None)
    assert Image.open("out.png").getpixel((0, 0)) == (0, 100, 255)
    refused("run", path, "--inputs", "in.png", "--outputs", "in.png", match="would overwrite an input")


@pytest.fixture
def photos(run):
    os.mkdir("photos")
    for name, colour in (("a.png", RED), ("a.bmp", GREEN), ("b.PNG", BLUE)):
        picture([[colour]]).save(f"photos/{name}")
    Path("photos/notes.txt").write_text("mine")
    return b.write(Path("Classifier.mlpackage"), standins.classifier())


def test_a_folder_gives_a_result_for_each_picture(run, photos):
    status, out, err = run("run", photos, "--inputs", "photos", "--outputs", "results", "--json")
    labels = {Path(result["picture"]).as_posix(): result["top"][0]["label"] for result in json.loads(out)["results"]}
    assert (status, labels) == (0, {"photos/a.bmp": "green", "photos/a.png": "red", "photos/b.PNG": "blue"})
    assert "left out 1 of the files" in err
    assert {path.name: np.load(path)["classLabel"].item() for path in Path("results").glob("[!.]*")} == {
        "a.npz": "green",
        "a_2.npz": "red",
        "b.npz": "blue",
    }


def test_a_repeated_input_drops_no_picture(run, refused, photos):
    both = ("--inputs", "image=photos/a.png", "--inputs", "image=photos/b.PNG")
    status, out, _ = run("run", photos, *both, "--outputs", "all.npz")
    assert status == 0 and f"{Path('photos/a.png')}\n" in out and f"{Path('photos/b.PNG')}\n" in out
    assert [np.load("all.npz")[f"{stem}/classLabel"].item() for stem in "ab"] == ["red", "blue"]
    refused("bench", photos, *both, match="one set of inputs, and 2 are given")
    refused("run", source(".", RGB, RGB), *both, "--outputs", "out.png", match="cannot show the results of 2")
    refused("run", photos, *both[:2], "--outputs", "out.png", match="neither an image nor boxes")
    refused("run", photos, "--inputs", "x=a.npy", "--inputs", "x=b.npy", match="'x' is given twice")


def test_a_damaged_picture_does_not_stop_the_others(run, refused, photos):
    path = source(".", RGB, RGB)
    Path("photos/0.jpg").write_text("cut")
    status, _, err = run("run", path, "--inputs", "image=photos", "--outputs", "results/")
    assert status == 2 and f"1 of 4 pictures could not be used:\n  {Path('photos/0.jpg')}" in err
    assert list(Image.open("results/b.png").getpixel((0, 0))) == BLUE
    refused("run", path, "--inputs", "photos", "--outputs", "photos", match="would overwrite an input")


def test_a_folder_shows_its_progress(photos):
    from mil2onnx.api.running import run
    from mil2onnx.options import Request

    steps = []
    with pytest.warns(UserWarning, match="left out"):
        run(Request(progress=steps.append, inputs="photos"), photos)
    assert steps[1:] == ["picture 1 of 3: a.bmp", "picture 2 of 3: a.png", "picture 3 of 3: b.PNG"]


@pytest.mark.parametrize(
    ("fit", "box"), [("stretch", [50, 25, 150, 50]), ("crop", [75, 25, 125, 50]), ("pad", [50, 0, 150, 50])]
)
def test_boxes_are_printed_and_drawn_in_the_pictures_own_pixels(run, fit, box):
    path = b.write(Path("Detector.mlpackage"), standins.detector([[0, 0, 0.9]], [[0.5, 0.375, 0.5, 0.25]]))
    Image.new("RGB", (200, 100), tuple(BLUE)).save("in.png")
    assert run("convert", path, "m.onnx", "--no-verify", "--image-io", "uint8")[0] == 0
    command = ("run", "m.onnx", "--inputs", "in.png", "--fit", fit)
    (detection,) = json.loads(run(*command, "--json")[1])["detections"]
    assert (detection["label"], detection["box"]) == ("blue", box)
    assert run(*command, "--outputs", "out.png")[1].splitlines()[-1].split()[1:] == ["blue", *map(str, box)]
    drawn, (left, _, right, bottom) = Image.open("out.png"), box
    places = [(left, 45), (right, 45), (100, bottom), (100, 45), (left - 2, 45), (100, bottom + 2)]
    assert [list(drawn.getpixel(place)) != BLUE for place in places] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("inputs", ["photos", [{"image": "photos/a.bmp"}, {"image": "photos/b.PNG"}]])
def test_verification_tries_every_picture(photos, inputs):
    os.remove("photos/notes.txt")
    path = source(".", gain=[1.0, 2.0, 3.0])
    assert str(Path("photos/b.PNG")) in mil2onnx.convert(path, "m.onnx", inputs=inputs).verdict.trials[-1]
    # Only the last picture has any blue.
    mil2onnx.convert(source("other", gain=[1.0, 2.0, 4.0]), "wrong.onnx", verify=False)
    assert mil2onnx.verify(path, "wrong.onnx", inputs={"image": "photos/a.bmp"}).verified
    report = mil2onnx.verify(path, "wrong.onnx", inputs=inputs)
    assert report.verified is False and "b.PNG" in report.verdict.summary
    with pytest.raises(mil2onnx.UsageError, match="cannot be those of several pictures"):
        mil2onnx.verify(path, "m.onnx", inputs=inputs, expected={"out": 0})


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_bytes_verify_though_some_pixels_round_the_other_way(tmp_path, precision):
    tensor, feature = b.tensor("fp32", 1, 3, 200, 200), image(RGB, 200, 200)
    weight = np.random.default_rng(0).uniform(0, 2 / 75, (3, 3, 5, 5))
    blur = b.op("conv", {"out": tensor}, x="image", weight=b.value(weight), pad_type=b.value("same", "string"))
    program = b.program(
        b.description({"image": feature}, {"out": feature}), main=b.function({"image": tensor}, [blur], ["out"])
    )
    path = b.write(tmp_path / "Blur.mlpackage", b.package(program))
    assert mil2onnx.convert(path, tmp_path / "m.onnx", image_io="uint8", precision=precision).verified
