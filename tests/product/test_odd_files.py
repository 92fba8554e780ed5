"""A file with an odd name is used like any other, and a damaged one is refused in words."""

import contextlib
import io
import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mil2onnx
from mil2onnx.api.outputs import distinct, file_stem
from mil2onnx.runtime.arrays import read_arrays
from tests.product.test_other_files import X, saved_layer
from tests.product.test_pictures import RGB, source

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
ODD_NAMES = ["模型 é", pytest.param("caf\udce9", marks=on_linux), pytest.param("a\x1b[2J\nb", marks=on_linux)]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_model_in_a_folder_with_an_odd_name(run, name):
    Path(name).mkdir()
    layer, want = saved_layer(Path(name, name), 0)
    model, page = Path(name, f"{name}.onnx"), Path(name, f"{name}.html")
    status, out, _ = run("convert", layer, model, "--split-data", "1GB", "--report", page, "--json")
    assert status == 0 and all(map(os.path.isfile, json.loads(out)["files"]))
    np.testing.assert_allclose(mil2onnx.load(model).predict(X)["y"], want, atol=1e-5)
    with pytest.raises(mil2onnx.Error, match="does not exist") as refusal:
        mil2onnx.inspect(f"{name}.mil")
    printed = [*run("inspect", model)[1:], run("inspect", model, name)[2], page.read_text("utf-8"), str(refusal.value)]
    assert b"\x1b" not in "".join(printed).encode()


@pytest.mark.parametrize("name", ODD_NAMES)
def test_a_picture_with_an_odd_name(run, name):
    Path("photos").mkdir()
    Image.new("RGB", (4, 2), (1, 2, 3)).save(Path("photos", f"{name}.png"))
    assert run("run", source(".", RGB, RGB), "--inputs", "photos", "--outputs", "all.npz")[0] == 0
    with np.load("all.npz") as arrays:
        assert [array[0, :, 0, 0].tolist() for array in arrays.values()] == [[1, 2, 3]]


def test_names_that_are_made_up_suit_every_system():
    names = ["a/b:c", "NUL", "con.x", "é" * 200, "\udce9", ".."]
    assert list(map(file_stem, names)) == ["a_b_c", "_NUL", "_con.x", "é" * 50, "_", "model"]
    assert distinct(["É", "e\u0301", "x"], taken=["X"]) == ["É", "e\u0301_2", "x_2"]


@pytest.mark.parametrize("path", ["a\0b", pytest.param("x" * 300, marks=on_linux)])
def test_a_path_that_cannot_be_looked_up(tmp_path, path):
    layer, _ = saved_layer(tmp_path / "layer", 0)
    for arguments in ((path, tmp_path / "m.onnx"), (layer, path)):
        with pytest.raises(mil2onnx.UsageError, match="cannot use the path"):
            mil2onnx.convert(*arguments)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_no_damaged_byte_of_an_npz_file_gives_other_values(tmp_path, save):
    path, x, refusals = tmp_path / "in.npz", np.arange(4.0), 0
    save(path, x=x)
    good = path.read_bytes()
    for place in range(len(good)):
        for bits in (0x01, 0x0C, 0xFF):
            path.write_bytes(good[:place] + bytes([good[place] ^ bits]) + good[place + 1 :])
            refusals += 1
            with contextlib.suppress(mil2onnx.UsageError):
                assert all(np.array_equal(array, x) for array in read_arrays(path).values())
                refusals -= 1
    assert refusals > len(good)


def npy(header):
    text = header.encode().ljust(117) + b"\n"
    return np.lib.format.magic(1, 0) + len(text).to_bytes(2, "little") + text + bytes(8)


@pytest.mark.parametrize(
    "data",
    [
        npy("{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}"),
        npy("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999,)}"),
        npy("{'descr': '<f4', 'fortran_order': False, 'shape': ((2,"),
        npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,)}"),
        b"no array",
    ],
    ids=["longer", "huge", "open", "pickle", "text"],
)
def test_a_damaged_array_is_refused(refused, data):
    layer, _ = saved_layer("layer", 0)
    Path("x.npy").write_bytes(data)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("x.npy", data)
    Path("in.npz").write_bytes(packed.getvalue())
    refused("run", layer, "--provider", "reference", "--inputs", "x=x.npy", match="cannot read x.npy for the input 'x'")
    refused("run", layer, "--provider", "reference", "--inputs", "in.npz", match="cannot read 'x' in in.npz")
