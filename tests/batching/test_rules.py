"""Each op case, batched, gives for each example what the case gives for that example alone.

The default suite runs them in the interpreter, and one case of each op in ONNX Runtime. `tox -e batching` runs all.
"""

import re

import pytest

from mil2onnx.batching import rules  # noqa: F401 - fills the table
from mil2onnx.batching.registry import RULES
from mil2onnx.errors import UnsupportedError
from mil2onnx.mil.ops import SCHEMAS
from mil2onnx.mil.traits import Role, Trait

from ..ops import CASES, MIL_OPS
from .cases import EXAMPLES, check_case, shared_choices

# These have no rule on purpose. A new op gets one, or a place here.
LOOPED = {"crop_resize", "fill", "non_maximum_suppression", "non_zero", "reverse_sequence"}
LOOPED_EXTENSIONS = {"suppress_detections"}
FIRST_OF_EACH_OP = list({case.name.split("-")[0]: case for case in reversed(CASES)}.values())


def may_be_ragged(case, shared):
    """Whether the case's examples may differ in a size, in a bound or in the way that they take through it."""
    for kind, arguments in re.findall(r"(\w+)\((\w+ = .*)", case.text):
        schema = SCHEMAS.get(kind)
        if schema and (schema.traits & (Trait.BRANCHES | Trait.SUPPRESSES) or kind in ("non_zero", "list_write")):
            return True
        for name, operand in re.findall(r"(\w+) = (\w+)", arguments) if schema else ():
            is_size = name in schema.parameters and schema.parameters[name].role in (Role.SIZE, Role.BOUND)
            if is_size and operand in case.inputs.keys() - shared:
                return True
    return False


def check(case, folder, size, shared, convert):
    try:
        check_case(case, folder, size, shared, convert=convert)
    except UnsupportedError as error:
        if "cannot be stacked" not in error.message or "?" not in case.text or not may_be_ragged(case, shared):
            raise


@pytest.mark.parametrize("family", sorted({schema.family for schema in MIL_OPS.values()}))
def test_in_the_interpreter(family, tmp_path):
    for case in CASES:
        schema = SCHEMAS.get(case.name.split("-")[0])
        if case.inputs and (schema.family if schema else "shape") == family and "-flexible" not in case.name:
            check(case, tmp_path, None, frozenset(), convert=False)


@pytest.mark.parametrize("case", [case for case in FIRST_OF_EACH_OP if case.inputs], ids=lambda case: case.name)
def test_converted(case, tmp_path):
    check(case, tmp_path, None, frozenset(), convert=True)


@pytest.mark.batching
@pytest.mark.parametrize("size", [None, EXAMPLES])
@pytest.mark.parametrize("case", [case for case in CASES if case.inputs], ids=lambda case: case.name)
def test_with_each_input_shared(case, size, tmp_path):
    for shared in shared_choices(case):
        check(case, tmp_path, size, shared, convert=True)


def test_every_op_has_a_rule_or_is_known_to_be_looped():
    """A compressed weight is the same for all examples, and the extensions for attention come after batching."""
    needed = {kind for kind, schema in MIL_OPS.items() if not schema.traits & Trait.DECOMPRESSES}
    needed |= {kind for kind, schema in SCHEMAS.items() if schema.family == "pipeline"}
    needed |= {"round_to", "rms_norm", "rotary", "embedding"}
    assert needed - set(RULES) == LOOPED | LOOPED_EXTENSIONS


@pytest.mark.parametrize("case", [case for case in FIRST_OF_EACH_OP if case.inputs][::4], ids=lambda case: case.name)
def test_the_loop_serves_for_an_op_without_a_rule(case, tmp_path, monkeypatch):
    kind = case.name.split("-")[0]
    if kind in RULES and SCHEMAS[kind].family not in ("control", "state", "random"):
        monkeypatch.delitem(RULES, kind)
    check(case, tmp_path, None, frozenset(), convert=False)
