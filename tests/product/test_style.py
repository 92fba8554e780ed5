"""The rules of the code that no linter has."""

import ast

from mil2onnx.lower.onnx_passes import ONNX_PASSES
from mil2onnx.passes import PASSES
from tests.support import ROOT

SOURCES = sorted((ROOT / "mil2onnx").rglob("*.py"))


def places(is_wrong):
    trees = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text("utf-8")) for path in SOURCES}
    return [f"{path}:{node.lineno}" for path, tree in trees.items() for node in ast.walk(tree) if is_wrong(node)]


def test_no_conditional_expression_is_nested():
    def holds_another(node):
        return isinstance(node, ast.IfExp) and sum(isinstance(inner, ast.IfExp) for inner in ast.walk(node)) > 1

    assert places(holds_another) == []


def test_only_the_builder_makes_ops():
    def makes_an_op(node):
        return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "Op"

    assert {place.partition(":")[0] for place in places(makes_an_op)} == {"mil2onnx/mil/build.py", "mil2onnx/mil/ir.py"}


def test_the_guide_lists_the_passes_by_their_names_and_in_order():
    guide = (ROOT / "docs" / "maintainers" / "architecture.md").read_text("utf-8")
    table = guide.partition("| Pass |")[2].partition("\n\n")[0]
    assert [row.split("`")[1] for row in table.splitlines()[2:]] == list(dict(PASSES))
    assert all(f"`{module.__name__.rpartition('.')[2]}`" in guide for module in ONNX_PASSES)
