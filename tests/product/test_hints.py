"""A hint is written once. Python callers read keywords in it, and the command line shows flags."""

import ast
import json
import re
import shutil

import pytest

import mil2onnx
from mil2onnx.cli import main
from mil2onnx.cli.flags import FLAGS, as_flags
from tests.support import ROOT, SAMPLES, write_program


def messages():
    """Every string outside the command line, other than a docstring."""
    for path in sorted((ROOT / "mil2onnx").rglob("*.py")):
        if path.parent.name == "cli":
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                yield f"{path.relative_to(ROOT)}:{node.lineno}", node.value


def test_only_the_command_line_spells_a_flag():
    """Write `random_weights=True` or `weights_file`, in backticks."""
    spelled = re.compile(rf"(--no-\w+|{'|'.join(FLAGS.values())})\b")
    assert [place for place, text in messages() if spelled.search(text)] == []


def test_every_keyword_in_a_message_has_a_flag():
    # The table of workarounds is Markdown for the manual, and is never shown as a message.
    texts = [text for place, text in messages() if "workarounds" not in place]
    named = {keyword for text in texts for keyword in re.findall(r"`(\w+)[=`]", text)}
    assert {"inputs", "weights_file"} <= named <= set(FLAGS)


def test_the_table_of_flags_is_the_parsers(capsys):
    for command in ("convert", "verify", "run", "inspect", "bench", "generate"):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([command, "--help"])
    listed = re.findall(r"^  --(?:no-)?([\w-]+)", capsys.readouterr().out, flags=re.M)
    assert {f"--{name}" for name in listed} == set(FLAGS.values())


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ('try `verify=False` or `weights="int8"`', "try --no-verify or --weights int8"),
        ("pass `weights_file=FILE`, or `random_weights=True`", "pass --weights-file FILE, or --random-weights"),
        ("give `inputs`", "give --inputs"),
        ("`other=1` is no keyword", "`other=1` is no keyword"),
    ],
)
def test_keywords_become_flags(written, shown):
    assert as_flags(written) == shown


def test_a_refusal_names_keywords_in_python_and_flags_on_the_command_line(tmp_path, capsys):
    source, model = shutil.copy(SAMPLES / "palette.mlmodelc" / "model.mil", tmp_path), tmp_path / "m.onnx"
    with pytest.raises(mil2onnx.Error, match=r"weights_file=FILE.*random_weights=True"):
        mil2onnx.convert(source, model)
    assert main(["convert", source, str(model), "--json"]) == 2
    out, err = capsys.readouterr()
    for text in (json.loads(out)["hint"], err):
        assert re.search("--weights-file FILE.*--random-weights ", text) and "`" not in text


def test_so_does_a_failed_verification(tmp_path, capsys):
    source = write_program(tmp_path, "tensor<fp32, [4]> x", "tensor<fp32, [4]> y = mul(x = x, y = fp32(0));", "y")
    model, page = tmp_path / "m.onnx", tmp_path / "m.html"
    with pytest.raises(mil2onnx.Error, match=r"(?s)real ones with `inputs`.*`verify=False` writes"):
        mil2onnx.convert(source, model)
    assert main(["convert", str(source), str(model), "--json", "--report", str(page)]) == 1
    out, err = capsys.readouterr()
    for text in (json.loads(out)["verification"]["summary"], err, page.read_text("utf-8")):
        assert "real ones with --inputs" in text and "`" not in text
