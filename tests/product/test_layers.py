"""The import rules."""

import ast
import subprocess
import sys

import pytest

from tests.support import ROOT, SAMPLES

LAYERS = [
    "errors version",
    "options",
    "mil",
    "blob checksum sniff",
    "read random_weights reference weights write runtime",
    "analysis",
    "adapt inputs passes lower",
    "batching calibration",
    "compiler",
    "genai",
    "verification",
    "emit report",
    "api",
    "cli",
    "__init__ __main__",
]
LAYER = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
SOURCES = sorted((ROOT / "mil2onnx").rglob("*.py"))


def imports(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from ((*base, *(node.module.split(".") if node.module else ()), alias.name) for alias in node.names)


def test_modules_import_only_lower_layers():
    wrong = []
    for path in SOURCES:
        own = path.relative_to(ROOT).with_suffix("").parts[1]
        for name in imports(path):
            if name[0] == "mil2onnx" and name[1] != own and LAYER[name[1]] >= LAYER[own]:
                wrong.append(f"{path.relative_to(ROOT)} imports {'.'.join(name)}")
    assert not wrong


def test_only_the_command_line_prints():
    printing = {
        path.parent.name
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Name) and node.id == "print"
    }
    assert printing == {"cli"}


def test_only_verification_reads_accuracy():
    """It can excuse a difference, so the converter must not rely on it too. `mil` only declares it."""
    readers = {
        path.relative_to(ROOT).parts[1]
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr == "accuracy"
    }
    importers = {path.relative_to(ROOT).parts[1] for path in SOURCES for name in imports(path) if "Accuracy" in name}
    assert readers == {"verification"}
    assert importers == {"mil", "verification"}


def test_the_command_line_uses_only_public_members():
    private = [
        f"{path.name}: {node.attr}"
        for path in SOURCES
        if path.parent.name == "cli"
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
    ]
    assert not private


@pytest.mark.parametrize(
    ("call", "unwanted"),
    [
        ("mil2onnx.inspect(sample)", "onnx onnxruntime mil2onnx.verification"),
        ("mil2onnx.convert(sample, out, verify=False)", "onnxruntime mil2onnx.verification"),
        ("mil2onnx.convert(sample, out)", "coremltools torch"),
    ],
)
def test_commands_import_only_what_they_need(tmp_path, call, unwanted):
    code = f"import sys, mil2onnx; sample, out = sys.argv[1:]; {call}; print(*sys.modules)"
    arguments = [sys.executable, "-c", code, SAMPLES / "palette.mlmodelc", tmp_path / "out.onnx"]
    loaded = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.split()
    assert "mil2onnx" in loaded
    assert not set(loaded) & set(unwanted.split())
