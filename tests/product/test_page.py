"""What the report's page and the help show."""

import html
import re

import pytest

import mil2onnx
from mil2onnx.report.html import html_report
from tests.guides import standins
from tests.read.build import write
from tests.support import SAMPLES


def words(report):
    """The page's text, with a bar between cells."""
    return html.unescape(re.sub(r"(\s*<[^>]+>\s*)+", "|", html_report(report)))


def test_the_page_has_options_sizes_and_images(tmp_path):
    source = write(tmp_path / "Style.mlpackage", standins.style_transfer())
    page = words(mil2onnx.convert(source, tmp_path / "m.onnx", image_io="uint8", weights="dense").to_json())
    assert re.search(r"\|Options\|weights=dense, [^|]*image_io=uint8", page)
    assert f"|File size|{(tmp_path / 'm.onnx').stat().st_size / 1000:.1f} kB" in page
    assert "|stylized|uint8|[1, 8, 8, 3]|RGB image, channels last. about stylized|" in page
    assert "|Provider|CPUExecutionProvider|Trials|" in page and "half a unit" not in page


def test_the_page_has_opset_memory_coverage_and_the_fp16_allowance(tmp_path):
    report = mil2onnx.convert(SAMPLES / "blockwise.mlmodelc", tmp_path / "m.onnx").to_json()
    reach = {"name": "ids", "flexible_axes": [1], "least_sizes": [1, 2], "largest_sizes": [1, 90]}
    reach |= {"allowed_sizes": [1, 128], "least_value": 0, "largest_value": 49, "allowed_value": 99}
    report["verification"]["coverage"] = {"set_aside": [{"trial": "large", "reason": "NaN"}], "inputs": [reach]}
    page = words(report | {"memory": 120_000_000, "options": {"opset": 17}})
    shown = ("|Opset|17|", "|Memory|about 120 MB", "|Set aside|large: NaN|", "|ids|[1, 2..90]|[1, 128]|0..49|99|")
    assert [fact for fact in (*shown, "half a unit in its last place") if fact not in page] == []


@pytest.mark.parametrize("command", ["convert", "verify", "run", "inspect", "bench"])
def test_help_has_every_flag_under_a_heading(run, command):
    sections = dict(re.findall(r"^(\S.*):\n((?:  .*\n)+)", run(command, "--help")[1], flags=re.M))
    assert re.findall(r"--[\w-]+", sections["options"]) == ["--help"]
    assert "--function" in sections["reading the source"] and "--json" in sections["results"]
