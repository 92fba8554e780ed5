"""Drawn chains of ops. Each rule meets operands that hold some of their axes of size 1, and lack others."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from ..differential.programs import OPEN, Program
from ..differential.steps import STEPS
from ..differential.test_differential import examples
from .cases import EXAMPLES, check_case, shared_choices

_LARGEST = 2500


def check_chain(data):
    p = Program(data.draw)
    x = p.input([p.pick(1, 1, 1, 2, 4, OPEN) for _ in range(p.pick(4, 3, 2))])
    for _ in range(p.number(2, 7)):
        if x.size <= _LARGEST:
            x = STEPS[p.pick(*STEPS, *["squeeze_or_expand", "transpose", "reshape"] * 4)](p, x)
    case = p.case([x])
    note(case.text)
    with tempfile.TemporaryDirectory() as folder:
        check_case(
            case, Path(folder), p.pick(None, EXAMPLES), p.pick(*shared_choices(case)), convert=True, tolerance=1e-3
        )


@examples(15)
@given(data=st.data())
def test_a_few_chains(data):
    check_chain(data)


@pytest.mark.batching
@examples(1500)
@given(data=st.data())
def test_many_chains(data):
    check_chain(data)
