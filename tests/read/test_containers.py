import gc
import os
import stat
import zipfile

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.errors import InvalidModelError, MissingWeightsError, UnsupportedError, UsageError
from mil2onnx.mil.description import Metadata
from tests.support import SHARED, needs_links, needs_shared

from . import build as b
from . import models as m

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def answer(path, **keywords):
    return mil2onnx.load(path, "reference", **keywords).predict(m.INPUTS)["y"].tolist()


def within(prefix, files):
    return {prefix + name: content for name, content in files.items()}


_MAC = {"__MACOSX/wrap/._a.mlmodelc": "x", "wrap/.DS_Store": "x"}
CONTAINERS = {
    "compiled": (within("a.mlmodelc/", m.COMPILED), "a.mlmodelc"),
    "its text": (within("a.mlmodelc/", m.COMPILED), "a.mlmodelc/model.mil"),
    "its weights": (within("a.mlmodelc/", m.COMPILED), "a.mlmodelc/weights/weight.bin"),
    "side files in LFS": (m.COMPILED | {"coremldata.bin": LFS, "metadata.json": LFS}, "."),
    "text under any name": ({"a.bin": m.linear_text(), "weights/weight.bin": m.WEIGHT_FILE}, "a.bin"),
    "package": (within("a.mlpackage/", m.PACKAGE), "a.mlpackage"),
    "its manifest": (within("a.mlpackage/", m.PACKAGE), "a.mlpackage/Manifest.json"),
    "its protobuf": (within("a.mlpackage/", m.PACKAGE), "a.mlpackage/Data/com.apple.CoreML/model.mlmodel"),
    "other inner names": (b.package(m.LINEAR_PROTOBUF, m.WEIGHT_FILE, "org.example", "Net.mlmodel"), "."),
    "bare protobuf": ({"a": m.LINEAR_PROTOBUF, "weights/weight.bin": m.WEIGHT_FILE}, "a"),
    "folder around it": (within("my models/größe é/a.mlmodelc/", m.COMPILED), "my models"),
    "flat zip": ({"a.zip": b.zipped(m.COMPILED)}, "a.zip"),
    "zip from a Mac": ({"a.dat": b.zipped(within("wrap/a.mlmodelc/", m.COMPILED) | _MAC)}, "a.dat"),
    "zip from Windows": ({"a.zip": b.zipped({k.replace("/", "\\"): v for k, v in m.PACKAGE.items()}, "a\\")}, "a.zip"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_answer(tmp_path, container):
    files, given = CONTAINERS[container]
    assert answer(b.write(tmp_path, files) / given) == m.ANSWER


@pytest.mark.parametrize(
    "files",
    [
        m.PACKAGE,
        m.COMPILED | {"metadata.json": m.LINEAR_JSON},
        m.COMPILED | {"coremldata.bin": b.coremldata(502, m.LINEAR_DESCRIPTION)},
    ],
    ids=["package", "metadata.json", "coremldata.bin"],
)
def test_the_authors_order_and_words_survive(tmp_path, files):
    program = read.load(b.write(tmp_path, files))
    assert program.metadata == Metadata("Zoë", "MIT", "Adds up", "2.1", {"k": "v"})
    assert [value.name for value in program.functions["main"].body.inputs] == ["x", "offset"]
    assert program.functions["main"].input_features["x"].description == "about x"


def test_descriptions_edited_in_xcode_replace_the_protobufs(tmp_path):
    edits = {
        "Metadata.json": '{"MLModelAuthorKey": "Kim", "MLModelLicenseKey": "", "MLModelCreatorDefinedKey": {"a": "b"}}',
        "FeatureDescriptions.json": '{"Inputs": 3, "Outputs": {"y": {"MLFeatureShortDescription": "sums"}}}',
    }
    program = read.load(b.write(tmp_path, m.PACKAGE | within("Data/com.apple.CoreML/", edits)))
    assert program.metadata == Metadata("Kim", "MIT", "Adds up", "2.1", {"k": "v", "a": "b"})
    assert program.functions["main"].output_features["y"].description == "sums"


@needs_links
@pytest.mark.parametrize("files", [m.COMPILED, m.PACKAGE], ids=["compiled", "package"])
def test_a_hugging_face_cache_of_links(tmp_path, files):
    snapshot = tmp_path / "models--a--b/snapshots/0123/net"
    for number, (name, content) in enumerate(files.items()):
        target = b.write(tmp_path / "models--a--b/blobs", {str(number): content}) / str(number)
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).symlink_to(os.path.relpath(target, (snapshot / name).parent))
    for path in (snapshot, snapshot / next(iter(files)), tmp_path / "models--a--b"):
        assert answer(path) == m.ANSWER


@needs_links
def test_a_link_that_the_user_names_is_followed(tmp_path):
    b.write(tmp_path / "real", m.COMPILED)
    (tmp_path / "here").mkdir()
    (tmp_path / "here/model.mil").symlink_to(tmp_path / "real/model.mil")
    assert answer(tmp_path / "here/model.mil") == m.ANSWER


@pytest.mark.parametrize("in_zip", [False, True])
def test_several_models_are_listed_and_each_can_be_read(tmp_path, in_zip):
    files = within("b.mlmodelc/", m.COMPILED) | within("deep/a.mlpackage/", m.PACKAGE)
    source = b.write(tmp_path, {"all.zip": b.zipped(files)}) / "all.zip" if in_zip else b.write(tmp_path, files)
    with pytest.raises(UsageError, match=r"(?s)holds 2 models.*b\.mlmodelc.*a\.mlpackage"):
        read.load(source)
    found = read.find_sources(source)
    assert [(read.load(each).name, answer(each.path)) for each in found] == [("b", m.ANSWER), ("a", m.ANSWER)]


@pytest.mark.parametrize("names", [["a"], ["a", "b", "c"]], ids=["one model", "three models"])
@pytest.mark.parametrize("command", ["convert", "inspect"])
def test_a_zip_is_opened_once(tmp_path, monkeypatch, command, names):
    files = {f"{name}.mlmodelc/{path}": content for name in names for path, content in m.COMPILED.items()}
    archive = b.write(tmp_path, {"all.zip": b.zipped(files)}) / "all.zip"
    opened, open_zip = [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda path: opened.append(path) or open_zip(path))
    if command == "convert":
        mil2onnx.convert(archive, f"{tmp_path}/out/", verify=False)
        assert sorted(os.listdir(tmp_path / "out")) == [f"{name}.onnx" for name in names]
    else:
        assert mil2onnx.inspect(archive).unsupported == []
    assert opened == [archive]


def test_every_model_of_a_zip_in_a_folder_is_found(tmp_path):
    files = within("a.mlmodelc/", m.COMPILED) | within("b.mlmodelc/", m.COMPILED)
    b.write(tmp_path, {"all.mlmodelc.zip": b.zipped(files)})
    assert [source.name for source in read.find_sources(tmp_path)] == ["a", "b"]


def test_a_damaged_zip_does_not_hide_the_models_beside_it(tmp_path):
    b.write(tmp_path, {"a.mlmodelc.zip": b.zipped(m.COMPILED)[:-30], "b.mlmodelc.zip": b.zipped(m.COMPILED)})
    damaged, whole = read.find_sources(tmp_path)
    with pytest.raises(InvalidModelError, match="zip is cut short"):
        read.load(damaged)
    assert read.load(whole).files == [tmp_path / "b.mlmodelc.zip"]


@pytest.mark.parametrize("weights", [{}, {"weights/weight.bin": LFS}], ids=["absent", "pointer"])
def test_missing_weights_name_both_ways_out(tmp_path, weights):
    model = b.write(tmp_path / "a", {"model.mil": m.linear_text()} | weights)
    with pytest.raises(MissingWeightsError, match=r"(?s)model\.mil:4.*weights_file.*random_weights") as caught:
        read.load(model)
    assert ("Git LFS" in str(caught.value)) == bool(weights)
    assert not read.load(model, check_weights=False).missing_weights
    assert len(read.load(model, allow_missing_weights=True).missing_weights) == 1
    elsewhere = b.write(tmp_path / "b", {"weight.bin": m.WEIGHT_FILE})
    assert answer(model, weights_file=elsewhere) == answer(model, weights_file=elsewhere / "weight.bin") == m.ANSWER


@pytest.mark.parametrize(
    ("weights", "said"),
    [
        (m.WEIGHT_FILE[:140], "needs bytes up to 152 .* ends at 140"),
        (m.WEIGHT_FILE[:70], "ends at 70"),
        (bytes(256), "no record starts"),
        (b.weight_file(("fp16", bytes(24)))[0], "declared fp32.*holds fp16"),
        (b.weight_file(("fp32", bytes(28)))[0], "24 bytes.*holds 28"),
    ],
    ids=["data cut", "record cut", "zeros", "type", "size"],
)
def test_a_record_must_agree_with_the_program(tmp_path, weights, said):
    b.write(tmp_path, m.COMPILED | {"weights/weight.bin": weights})
    with pytest.raises(InvalidModelError, match=f"model.mil:4: const 'w' .*{said}"):
        read.load(tmp_path, allow_missing_weights=True)


@pytest.mark.parametrize(
    "way",
    ["parent", "absolute", "manifest", *(pytest.param(way, marks=needs_links) for way in ("link", "folder link"))],
)
def test_nothing_outside_the_model_is_read(tmp_path, way):
    outside = b.write(tmp_path / "outside", {"weight.bin": m.WEIGHT_FILE, "a.mlmodel": m.LINEAR_PROTOBUF})
    path = {"parent": "@model_path/../outside/weight.bin", "absolute": outside / "weight.bin"}.get(way, b.WEIGHTS)
    files = b.package(b"", folder="../../outside", name="a.mlmodel") if way == "manifest" else {}
    files = {"Manifest.json": files["Manifest.json"], "Data/x": ""} if files else {"model.mil": m.linear_text(path)}
    model = b.write(tmp_path / "model", files)
    if way == "link":
        (model / "weights").mkdir()
        (model / "weights/weight.bin").symlink_to(outside / "weight.bin")
    elif way == "folder link":
        (model / "weights").symlink_to(outside)
    with pytest.raises(InvalidModelError, match="outside the model"):
        read.load(model)


@pytest.mark.parametrize("name", ["../escaped", "/escaped", "a/../../escaped", "C:/escaped", "..\\escaped"])
def test_a_zip_entry_cannot_leave_the_archive(tmp_path, name):
    b.write(tmp_path, {"a.zip": b.zipped(m.COMPILED | {name: "x"})})
    with pytest.raises(InvalidModelError, match="leads outside the archive"):
        read.load(tmp_path / "a.zip")


def test_a_link_in_a_zip_cannot_leave_it(tmp_path):
    link = zipfile.ZipInfo("weights/weight.bin")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("model.mil", m.linear_text())
        archive.writestr(link, str(b.write(tmp_path, {"secret": m.WEIGHT_FILE}) / "secret"))
    with pytest.raises(InvalidModelError, match="leads outside the archive"):
        read.load(tmp_path / "a.zip")


def test_a_zip_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("mil2onnx.mil.limits.ZIP_RATIO_FREE_BYTES", 1 << 20)
    b.write(tmp_path, {"a.zip": b.zipped(m.COMPILED | {"padding": bytes(2 << 20)})})
    with pytest.raises(UnsupportedError, match="over the limit of 1,048,576"):
        read.load(tmp_path / "a.zip")


def test_an_unpacked_zip_goes_with_its_program(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    program = read.load(b.write(tmp_path, {"a.zip": b.zipped(m.COMPILED)}) / "a.zip")
    gc.collect()
    np.testing.assert_array_equal(program.functions["main"].constants()[0].constant.array(), m.WEIGHT)
    del program
    gc.collect()
    assert not list(scratch.iterdir())


REFUSED = {
    "TextClassifier": {"a/coremldata.bin": b.coremldata(2000, spec=b.model(b"", 2000, b""))},
    "pipeline with a stage that is a LinkedModel": {"a": b.pipeline(b"", b.model(b"", 556, b""))},
    "ItemSimilarityRecommender": within("a/", b.package(b.model(b"", 501, b""))),
    "Git LFS pointer": {"a": LFS},
    "Git LFS pointer.*": {"a/model.mil": LFS},
    "protobuf is cut short": {"a": m.LINEAR_PROTOBUF[:-9]},
    "zip is cut short": {"a": b.zipped(m.COMPILED)[:-30]},
    "holds another zip": {"a": b.zipped({"b.mlmodelc.zip": b.zipped(m.COMPILED)})},
    "manifest is damaged": within("a/", m.PACKAGE | {"Manifest.json": "{"}),
    "description cannot be read": within("a/", m.COMPILED | {"metadata.json": "[{"}),
    "UnicodeEncodeError": within("a/", m.COMPILED | {"metadata.json": r'[{"author": "\ud800"}]'}),
    "is empty": {"a": ""},
    "this is not a Core ML model": {"a": b"\x89PNG\r\n\x1a\n\0\0\0\r"},
    "holds no Core ML model": {"a/notes.txt": "hello"},
    "does not exist": {},
}


@pytest.mark.parametrize("said", REFUSED)
def test_what_cannot_be_read_is_named_with_a_next_step(tmp_path, said):
    with pytest.raises(mil2onnx.Error, match=said) as caught:
        read.load(b.write(tmp_path, REFUSED[said]) / "a")
    assert caught.value.hint


@needs_shared
def test_both_forms_of_a_published_model_read_alike():
    pairs = [found for folder in (SHARED / "corpus/models").iterdir() if len(found := read.find_sources(folder)) == 2]
    assert pairs
    for pair in pairs:
        compiled, package = (read.load(source).functions["main"] for source in pair)
        assert list(map(repr, compiled.body.inputs)) == list(map(repr, package.body.inputs))
        assert compiled.output_names == package.output_names
        assert [(op.kind, op.settings) for op in compiled.body.ops] == [(o.kind, o.settings) for o in package.body.ops]
