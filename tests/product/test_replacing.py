"""A file is replaced or removed only if the user named it, or if mil2onnx wrote it and it is unchanged since."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import mil2onnx
from mil2onnx.write.ledger import LEDGER
from tests.product.test_other_files import EXTERNAL, assert_gives, saved_layer
from tests.product.test_pictures import RGB, source
from tests.support import contents, needs_links, program_text
from tests.verification.models import lowered_as

STORED = Path(__file__).with_name("stored")
NOT_OURS = "which is not known to be an unchanged output"
SOFTPLUS = program_text("tensor<fp32, [8]> x", "tensor<fp32, [8]> y = softplus(x = x);", "y")


def append(path, data=b"\n"):
    with open(path, "ab") as file:
        file.write(data)


def flip(path, place):
    data = bytearray(Path(path).read_bytes())
    data[place] ^= 1
    Path(path).write_bytes(data)


@pytest.fixture
def kept(refused):
    """Runs a command that must be refused for the sake of one file, and change none."""

    def call(*arguments, name):
        before = contents(".")
        refused(*arguments, match=f"would overwrite {re.escape(str(Path(name)))}, {NOT_OURS}")
        assert contents(".") == before

    return call


@pytest.mark.parametrize("name", ["m.onnx.data", "m.onnx.data.1", f"m.onnx.data.{32 * 'a'}"])
def test_a_strangers_file_with_the_name_of_data_stays(run, name):
    layer, want = saved_layer("layer", 0)
    Path(name).write_text("mine")
    for _ in range(2):
        assert run("convert", layer, "m.onnx", *EXTERNAL)[0] == 0
    assert Path(name).read_text() == "mine" and len(list(Path().glob("m.onnx*"))) == 3
    assert_gives("m.onnx", want)


@pytest.mark.parametrize("storage", [EXTERNAL, ("--no-verify",)], ids=["replaced", "removed"])
@pytest.mark.parametrize("edit", [append, lambda path: flip(path, 5000)], ids=["longer", "one bit"])
def test_data_that_was_edited_stays(run, edit, storage):
    run("convert", saved_layer("old", 0)[0], "m.onnx", *EXTERNAL)
    edit("m.onnx.data")
    edited, (new, want) = Path("m.onnx.data").read_bytes(), saved_layer("new", 1)
    status, out, _ = run("convert", new, "m.onnx", *storage)
    assert (status, "the data is in m.onnx.data-2" in out) == (0, storage is EXTERNAL)
    assert Path("m.onnx.data").read_bytes() == edited
    assert_gives("m.onnx", want)


@pytest.mark.parametrize(("version", "is_proven"), [(1, False), (2, True)])
def test_data_of_an_earlier_release_goes_if_its_record_proves_it_unchanged(run, version, is_proven):
    for path in (STORED / f"format{version}").glob("external.onnx*"):
        shutil.copy(path, ".")
    assert run("convert", saved_layer("layer", 0)[0], "external.onnx", "--no-verify")[0] == 0
    assert (not list(Path().glob("*.data*"))) is is_proven


def test_a_model_under_a_made_up_name(run, kept):
    run("convert", saved_layer("layer", 0)[0], "out/layer.onnx", "--no-verify")
    layer, want = saved_layer("layer", 1)
    assert run("convert", layer, "out/", "--no-verify")[0] == 0
    assert os.listdir("out") == ["layer.onnx"]
    assert_gives("out/layer.onnx", want)

    model = onnx.load("out/layer.onnx")
    model.doc_string = "edited"
    onnx.save(model, "out/layer.onnx")
    kept("convert", layer, "out/", "--no-verify", name="out/layer.onnx")
    shutil.copy(STORED / "format2.onnx", "out/layer.onnx")  # its record does not cover the graph
    kept("convert", layer, "out/", "--no-verify", name="out/layer.onnx")
    assert run("convert", layer, "out/layer.onnx", "--no-verify")[0] == 0


def test_a_file_that_appears_during_the_conversion_stays(tmp_path):
    def intrude(step):
        if step == "putting the files in place":
            (tmp_path / "m.onnx.data").write_text("mine")

    layer, _ = saved_layer(tmp_path / "layer", 0)
    with pytest.raises(mil2onnx.UsageError, match=NOT_OURS):
        mil2onnx.convert(layer, tmp_path / "m.onnx", verify=False, split_data=10**9, progress=intrude)
    assert contents(tmp_path, "m.onnx*") == {"m.onnx.data": b"mine"}


def test_each_of_several_models_has_its_own_files(run, kept):
    function = SOFTPLUS[SOFTPLUS.index("    func") : SOFTPLUS.rindex("}")]
    Path("all").mkdir()
    Path("all/a.mil").write_text(SOFTPLUS.replace(function, function + function.replace("main", "b")))
    Path("all/a.b.mil").write_text(SOFTPLUS)
    command = ("convert", "all", "out/", "--test-data", "check", "--report", "page.html")
    for _ in range(2):
        assert run(*command)[0] == 0
    stems = ["a.b", "a.b_2", "a.main"]
    assert sorted(path.stem for path in Path("out").glob("*.onnx")) == sorted(os.listdir("check")) == stems
    Path("page.a.main.html").write_text("mine")
    assert NOT_OURS in run(*command)[2] and Path("page.a.main.html").read_text() == "mine"


@pytest.mark.parametrize("name", ["results/cat.png", "results/cat.npz"])
def test_results_of_run(run, kept, name):
    Path("photos").mkdir()
    command = ("run", source(".", RGB, RGB), "--inputs", "photos", "--outputs", "results")
    for colour in ((1, 2, 3), (4, 5, 6)):
        Image.new("RGB", (4, 2), colour).save("photos/cat.bmp")
        assert run(*command)[0] == 0
        assert Image.open("results/cat.png").getpixel((0, 0)) == colour
    assert len(Path("results", LEDGER).read_text().splitlines()) == 2
    append(name)
    kept(*command, name=name)


@needs_links
def test_a_link_under_a_made_up_name_stays(run, kept):
    Image.new("RGB", (4, 2)).save("cat.bmp")
    Path("results").mkdir()
    Path("results/outputs.png").symlink_to("nowhere")
    kept("run", source(".", RGB, RGB), "--inputs", "cat.bmp", "--outputs", "results", name="results/outputs.png")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="it needs a named pipe")
def test_a_named_output_that_is_no_regular_file_stays(refused):
    os.mkfifo("pipe")
    layer, _ = saved_layer("layer", 0)
    refused("convert", layer, "pipe", match="pipe is not a regular file")
    refused("run", layer, "--outputs", "pipe", match="pipe is not a regular file")


@pytest.mark.parametrize("is_ours", [False, True], ids=["a stranger's", "edited"])
@pytest.mark.parametrize("name", ["config.txt", "data.json", "test_data_set_0/output_0.pb"])
def test_test_data(run, kept, name, is_ours):
    Path("m.mil").write_text(SOFTPLUS)
    if is_ours:
        assert run("convert", "m.mil", "m.onnx", "--test-data", "check")[0] == 0
    Path("check", name).parent.mkdir(parents=True, exist_ok=True)
    append(Path("check", name))
    kept("convert", "m.mil", "m.onnx", "--test-data", "check", name=f"check/{name}")


def test_reproducers(run, refused, kept):
    Path("m.mil").write_text(SOFTPLUS)
    command = ("convert", "m.mil", "m.onnx", "--json", "--reproducer")
    with lowered_as("softplus", lambda g, x: g.Relu(x)):
        status, _, err = run(*command[:-1])
        assert (status, os.listdir()) == (1, ["m.mil"]) and "give --reproducer a file name" in err
        for seed in range(2):
            status, out, _ = run(*command, "small.mil", "--seed", seed)
            assert (status, json.loads(out)["verification"]["fault"]["reproducer"]) == (1, "small.mil")
    np.savez("small.npz", mine=[1])
    kept(*command, "small.mil", name="small.npz")
    refused(*command, "m.mil", match="would overwrite an input")
    refused(*command, "small.npz", match="cannot be the reproducer")


def test_a_damaged_ledger_proves_nothing(run, kept):
    Path("m.mil").write_text(SOFTPLUS)
    run("convert", "m.mil", "m.onnx", "--test-data", "check")
    Path("check", LEDGER).write_bytes(b'["data.json", 1\n\xff{}\n[[], 1, 2]\n')
    kept("verify", "m.mil", "m.onnx", "--test-data", "check", name="check/data.json")
