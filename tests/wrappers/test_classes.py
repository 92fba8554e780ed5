"""Each language's classes give what `predict` gives, and the manual's code for each destination runs."""

import shutil

import numpy as np
import pytest
from PIL import Image

import mil2onnx
from tests.classical.models import PRICES, SIZES
from tests.guides import standins
from tests.guides.reader import follow, sections
from tests.neural_network.networks import saved
from tests.read.build import write
from tests.support import ROOT, SAMPLES

from . import models, toolchains
from .toolchains import DRIVERS, NODE_MODULES, output

pytestmark = [pytest.mark.wrappers, pytest.mark.filterwarnings("ignore:a picture is partly transparent")]

LANGUAGES = {"main.ts": toolchains.typescript, "Main.kt": toolchains.kotlin, "Main.cs": toolchains.csharp}


@pytest.mark.parametrize("driver", LANGUAGES)
def test_classes_agree_with_predict(tmp_path, driver):
    converted = models.convert_all(tmp_path / "models")
    shutil.copy(DRIVERS / driver, tmp_path)
    for name, model in converted.items():
        mil2onnx.wrap(model, (tmp_path / driver).with_stem(name))
    lines = [line.partition(" ")[::2] for line in LANGUAGES[driver](tmp_path).splitlines()]
    assert [rest for name, rest in lines if name == "error"] == models.ERRORS
    got = {name: np.array(rest.split(), float) for name, rest in lines if name != "error"}
    want = models.expected(converted)
    assert got.keys() == want.keys()
    for name, numbers in want.items():
        # Another build of the runtime may round the other way, to a byte or to fp16.
        slack = {"bytes": 1, "halves": 4e-3}.get(name, 1e-4)
        np.testing.assert_allclose(got[name], numbers, rtol=1e-5, atol=slack, err_msg=name)


def test_classical_models_take_strings_in_the_browser(tmp_path):
    shutil.copy(DRIVERS / "columns.ts", tmp_path / "main.ts")
    for name, described in {"Prices": PRICES, "Sizes": SIZES}.items():
        mil2onnx.convert(saved(tmp_path, described), tmp_path / f"{name}.onnx", destination="web")
        mil2onnx.wrap(tmp_path / f"{name}.onnx", tmp_path / f"{name}.ts")
    *answers, refusal = toolchains.typescript(tmp_path).splitlines()
    assert answers == ["201.5", "202.5", "large", f"{1 / (1 + np.exp(-2)):.12f}"]
    assert "a category that the model refuses, in the input 'town'" in refusal


def code(page, language):
    (block,) = (text for blocks in sections(page).values() for kind, text in blocks if kind == language)
    return block


def shown(site, colour, screenshot):
    """What the page says of a photograph that is mostly of this colour, once Vite has built it."""
    photo = Image.new("RGB", (4032, 3024), (235, 235, 235))
    photo.paste(colour, (700, 300, 3400, 2700))
    photo.save(site / "photo.jpg")
    (site / "node_modules").symlink_to(NODE_MODULES)
    output(NODE_MODULES / ".bin/vite", "build", cwd=site)
    return output("node", ROOT / "tests/runtimes/page.mjs", "dist", "photo.jpg", screenshot, cwd=site).strip()


def test_the_web_page_takes_two_commands_and_ten_lines(tmp_path):
    write(tmp_path / "Flowers.mlpackage", standins.classifier())
    follow("web.md", tmp_path, leave_out=["The sample"])
    (tmp_path / "index.html").write_text(code("web.md", "html"))
    (_, commands), (_, page) = sections("web.md")["From a package to a page"]
    assert len(commands.splitlines()) == 2 and len(page.splitlines()) <= 10
    assert shown(tmp_path, (20, 200, 30), tmp_path / "page.png") == "green"


def test_the_sample_page(tmp_path):
    ignored = shutil.ignore_patterns("node_modules", "public", "dist", "*.ts")
    site = shutil.copytree(SAMPLES / "web", tmp_path / "web", ignore=ignored)
    follow("web.md", site, leave_out=["From a package to a page"])
    assert shown(site, (245, 145, 25), ROOT / "build" / "web.png").startswith("orange, ")


def test_the_phone_page(tmp_path):
    write(tmp_path / "Detector.mlpackage", standins.detector(models.WEIGHTS, models.BOXES))
    follow("phone.md", tmp_path)
    blue = "Bitmap.createBitmap(IntArray(100 * 100) { 0xff000080.toInt() }, 100, 100, Bitmap.Config.ARGB_8888)"
    main = f'fun main() = detect(File("."), {blue})'
    (tmp_path / "Main.kt").write_text(
        f"import android.graphics.Bitmap\nimport java.io.File\n{code('phone.md', 'kotlin')}{main}"
    )
    assert toolchains.kotlin(tmp_path).split() == ["blue", "at", "15,", "30"]


def test_the_server_page(tmp_path):
    shutil.copytree(SAMPLES / "blockwise.mlmodelc", tmp_path / "samples/blockwise.mlmodelc")
    tokens = follow("server.md", tmp_path)["tokens"]
    (tmp_path / "Main.cs").write_text(f"using System;\nusing System.Linq;\n{code('server.md', 'csharp')}")
    assert toolchains.csharp(tmp_path).split() == list(map(str, tokens[1:]))
