"""Small things that many tests use."""

import collections
import contextlib
import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest

from mil2onnx import reference
from mil2onnx.mil.sizes import Symbol, high, low

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
SAMPLES = ROOT / "samples"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real models in ../shared are not here")
# Windows makes them only with a privilege, and Wine says that it has made one when it has not.
needs_links = pytest.mark.skipif(os.name != "posix", reason="it needs symbolic links")


def program_text(inputs, body, outputs, opset="ios18", attributes=""):
    """A one-function program around some statements."""
    statements = textwrap.indent(textwrap.dedent(body).strip(), " " * 8)
    header = f"func main<{opset}>({inputs}) {attributes}"
    return f"program(1.3)\n{{\n    {header}{{\n{statements}\n    }} -> ({outputs});\n}}"


def write_program(folder, *parts, **keywords):
    """`program_text` as folder/model.mil."""
    path = Path(folder) / "model.mil"
    path.write_text(program_text(*parts, **keywords), encoding="utf-8")
    return path


def literal(values, dtype="fp32"):
    """An array as an inline MIL value."""
    values = np.asarray(values)
    return f"tensor<{dtype}, {list(values.shape)}>({str(values.tolist()).lower()})"


def relative_error(got, want):
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    assert got.shape == want.shape
    return np.linalg.norm(got - want) / max(np.linalg.norm(want), 1e-30)


def check_sizes(function, inputs):
    """Runs the function. Each symbol must stand for one number, within its bounds, in shapes and in lists of sizes."""
    numbers = {}

    def watch(value, array):
        claims = list(zip(value.shape, array.shape, strict=True))
        claims += zip(value.entries, array.ravel().tolist(), strict=True) if value.entries else ()
        for size, number in claims:
            assert low(size) <= number <= high(size), value
            if isinstance(size, Symbol):
                assert numbers.setdefault(size.terms, number - size.offset) == number - size.offset, value

    for value in function.body.inputs:
        watch(value, inputs[value.name])
    reference.run(function, inputs, watch=watch)


def sampled(values):
    """The elements of an output that a production program's `.expected.npz` records."""
    flat = np.asarray(values, np.float32).ravel()
    return flat[:: (flat.size // 16384) | 1][:16384]


def printed(*command, cwd=None):
    """The output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder, pattern="*"):
    """The bytes of each file under a folder, by its path there."""
    paths = (path for path in Path(folder).rglob(pattern) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@contextlib.contextmanager
def copies_after_each_change(folder, monkeypatch):
    """A list that gets a copy of the folder whenever a file is renamed or removed: what a kill then would leave."""
    copies = []

    def watched(change):
        def call(*arguments, **keywords):
            change(*arguments, **keywords)
            copy = folder.with_name(f"{folder.name}{len(copies)}")
            copies.append(shutil.copytree(folder, copy, symlinks=True, ignore=shutil.ignore_patterns("*.lock")))

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched(os.replace))
        patch.setattr(Path, "unlink", watched(Path.unlink))
        yield copies


def node_counts(path):
    """Op type -> count, for the top level of an ONNX model."""
    import onnx

    return collections.Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)
