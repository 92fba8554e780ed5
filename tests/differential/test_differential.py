"""The same draws on every run. MIL2ONNX_FUZZ=N makes N times as many, and new ones."""

import dataclasses
import os
import tempfile

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, note, reject, settings
from hypothesis import strategies as st

import mil2onnx
from mil2onnx.errors import RunError

from ..ops.engines import assert_same, check_every_pass, converted
from .programs import OPEN, Program
from .steps import STEPS

_FUZZ = int(os.environ.get("MIL2ONNX_FUZZ", 0))
_LARGEST = 2500
# The steps that passes rewrite, or move a layout through.
_REWRITTEN = (
    "transpose transpose reshape pointwise pointwise parallel_pointwise linear matmul einsum attention softmax "
    "layer_norm spelled_out_norm channel_norm branches join arithmetic activation squeeze_or_expand reduce"
).split()
_IMAGE = "pad pad pool pool conv conv pointwise activation arithmetic channel_norm upsample resize join".split()


def examples(count):
    checks = list(HealthCheck)
    return settings(
        max_examples=count * (_FUZZ or 1),
        derandomize=not _FUZZ,
        database=None,
        deadline=None,
        suppress_health_check=checks,
    )


def check(case):
    note(case.text)
    with tempfile.TemporaryDirectory() as folder:
        source = case.write(folder)
        check_every_pass(source, case.inputs)
        expected = mil2onnx.load(source, provider="reference").predict(case.inputs)
        tolerance = 2e-5 * max(1, *(np.abs(values).max(initial=0) for values in expected.values()))
        for optimize in (False, True):
            outputs = converted(source, optimize).predict(case.inputs)
            assert_same(outputs, expected, f"ONNX Runtime, optimize={optimize}", tolerance)


@pytest.mark.parametrize("name", STEPS)
@examples(5)
@given(data=st.data())
def test_step(name, data):
    p = Program(data.draw)
    check(p.case([STEPS[name](p, p.input(p.shape()))]))


@pytest.mark.parametrize("names", [list(STEPS), _REWRITTEN], ids=["any", "rewritten"])
@examples(60)
@given(data=st.data())
def test_chain(names, data):
    p = Program(data.draw)
    x = p.input(p.shape(p.pick(4, 3, 2)))
    for _ in range(p.number(2, 7)):
        if x.size <= _LARGEST:
            x = STEPS[p.pick(*names)](p, x)
    # A second output keeps a value alive in the middle of whatever a pass would fuse.
    check(p.case([x, *([p.pick(*(y for y in p.tensors if y.name[0] == "v"))] if p.flag() else [])]))


@examples(80)
@given(data=st.data())
def test_rewritten_chain_when_unknown_sizes_shrink(data):
    """The program is drawn for unknown sizes of 7, and then given 0 or 1, in some inputs or all."""
    p = Program(data.draw, flexible=True)
    shape = list(p.shape(p.pick(4, 3, 2)))
    shape[p.axis(len(shape))] = OPEN
    x = p.input(shape)
    for _ in range(p.number(1, 4)):
        if x.size <= _LARGEST:
            x = STEPS[p.pick(*_REWRITTEN)](p, x)
    case, size = p.case([x]), p.pick(0, 1)
    shrunk = {name: v[tuple(slice(None if n % OPEN else size) for n in v.shape)] for name, v in case.inputs.items()}
    if p.flag():  # so that two unknown sizes differ, and broadcast
        shrunk |= {name: v for name, v in case.inputs.items() if p.flag()}
    with tempfile.TemporaryDirectory() as folder:
        try:
            outputs = mil2onnx.load(case.write(folder), provider="reference").predict(shrunk)
        except RunError:  # a constant of the program holds the size
            reject()
    assume(all(np.isfinite(values).all() for values in outputs.values()))  # such as the mean of nothing
    check(dataclasses.replace(case, inputs=shrunk))


@examples(40)
@given(data=st.data())
def test_image_chain(data):
    """ONNX Runtime has rewrites of its own around convolutions and pools, some only for 16 channels."""
    p = Program(data.draw)
    x = p.input((p.pick(1, 2), p.pick(16, 3), *p.shape(2)))
    for _ in range(p.number(2, 5)):
        if x.size <= _LARGEST:
            x = STEPS[p.pick(*_IMAGE)](p, x)
    check(p.case([x]))
