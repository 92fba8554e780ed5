"""The README and the manual say what the product does."""

import contextlib
import re
import shlex
import shutil

import pytest

from mil2onnx.cli import main
from tests.guides.reader import follow
from tests.product import flags_table
from tests.support import ROOT, SAMPLES

README = (ROOT / "README.md").read_text("utf-8")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, flags=re.M | re.S)


@pytest.fixture
def clone(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "samples", ignore=shutil.ignore_patterns("node_modules"))
    with contextlib.chdir(tmp_path):
        yield tmp_path


def test_readme(clone, capsys):
    def without_measurements(text):
        return re.sub(r"\[.*|\d\.\de-\d\d|[\d.]+ s\.$", "", text, flags=re.M)

    assert main(shlex.split(blocks("sh")[0].rpartition("/mil2onnx ")[2])) == 0
    assert without_measurements(capsys.readouterr().out) == without_measurements(blocks("text")[0])
    names = {}
    exec(blocks("python")[0], names)
    assert names["outputs"]["probabilities"].sum() == pytest.approx(1, abs=1e-2)


def test_ci_runs_the_readmes_test_command():
    assert blocks("sh")[1] in (ROOT / ".ci" / "run").read_text("utf-8")


def test_commands_page(clone):
    keys = follow("commands.md", clone)["keys"]
    assert keys[0, 0].any(axis=1).tolist() == [True] * 4 + [False] * 12


def test_the_table_of_flags_is_current():
    """Run `python -m tests.product.flags_table`."""
    assert flags_table.PAGE.read_text("utf-8") == flags_table.current()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), flags=re.M)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
