"""The matcher owns the order of operands, views, single use and the reason for a miss."""

import collections
from types import SimpleNamespace

import numpy as np
import pytest

from mil2onnx.mil.build import Builder
from mil2onnx.mil.ir import Value
from mil2onnx.mil.match import Matcher, Name, Number, P
from mil2onnx.mil.ops import SCHEMAS
from mil2onnx.mil.trace import source_of
from mil2onnx.mil.traits import Trait
from mil2onnx.mil.types import IOS18, TensorType

X = Name("x")


@pytest.fixture
def b():
    return Builder(IOS18)


@pytest.fixture
def x():
    return Value("x", TensorType.of("fp32", (2, 3)))


def scoped(b, replaced, is_local=lambda op: True):
    uses = collections.Counter(value for op in b.ops for value in op.operands())
    return Matcher(SimpleNamespace(uses=uses, is_local=is_local), replaced.op)


def test_only_an_op_that_commutes_is_read_both_ways(b, x):
    assert Matcher().first(X * Number("n"), b.op("mul", x=2.0, y=x)) == {"x": x, "n": 2}
    assert Matcher().first(X - Number("n"), b.op("sub", x=2.0, y=x)) is None


def test_a_number_must_be_equal_and_add_no_axis(b, x):
    assert Matcher().first(X * 2, b.op("mul", x=x, y=np.full((1, 1), 2, np.float32)))
    assert Matcher().first(X * 2, b.op("mul", x=x, y=np.full((1, 1, 1), 2, np.float32))) is None
    assert Matcher().first(X * 2, b.op("mul", x=x, y=3.0)) is None


def test_a_name_that_stands_twice_is_one_value(b, x):
    other = b.op("identity", x=x)
    assert Matcher().first(X * P.relu(X), b.op("mul", x=b.op("relu", x=x), y=x)) == {"x": x}
    assert Matcher().first(X * P.relu(X), b.op("mul", x=b.op("relu", x=other), y=x)) is None


def test_settings_are_compared_or_bound(b, x):
    clipped = b.op("clip", x=x, alpha=0.0, beta=6.0)
    assert Matcher().first(P.clip(alpha=0, beta=Name("top")).named("op"), clipped) == {"op": clipped.op, "top": 6}
    matcher = Matcher()
    assert matcher.first(P.clip(alpha=1), clipped) is None and "0.0 in place of 1" in matcher.miss


def test_an_inner_op_has_no_reader_outside_the_pattern_unless_it_is_shared(b, x):
    exponential, e = b.op("exp", x=x), P.exp(X)
    share = b.op("real_div", x=exponential, y=b.op("reduce_sum", x=exponential, axes=[1], keep_dims=True))
    b.op("relu", x=share)
    b.op("tanh", x=share)
    assert scoped(b, share).first(e / P.reduce_sum(e), share)
    b.op("relu", x=exponential)
    matcher, shared = scoped(b, share), e.shared()
    assert matcher.first(e / P.reduce_sum(e), share) is None and "has other readers" in matcher.miss
    assert matcher.first(shared / P.reduce_sum(shared), share)


def test_an_op_of_another_block_is_not_absorbed(b, x):
    result = b.op("relu", x=b.op("exp", x=x))
    matcher = scoped(b, result, is_local=lambda op: False)
    assert matcher.first(P.relu(P.exp(X)), result) is None and "another block" in matcher.miss


def test_views_are_passed_only_where_the_pattern_says_and_nothing_else_reads_them(b, x):
    flat = b.op("reshape", x=b.op("exp", x=x), shape=[6])
    result = b.op("relu", x=flat)
    matcher, pattern = scoped(b, result), P.relu(P.exp(X).after(Trait.RESHAPES))
    assert matcher.first(P.relu(P.exp(X)), result) is None and "comes from the op reshape" in matcher.miss
    assert matcher.first(pattern, result) == {"x": x}
    b.op("tanh", x=flat)
    assert scoped(b, result).first(pattern, result) is None
    assert source_of(result, "relu", Trait.RESHAPES, "exp") is x


def test_x_is_the_first_operand_of_every_op_that_has_one():
    """Patterns and `source_of` take operands by their place."""
    with_x = [schema for schema in SCHEMAS.values() if "x" in schema.parameters]
    assert {next(iter(schema.parameters)) for schema in with_x} == {"x"}
