"""An op's traits are held to what the interpreter computes, on every case that is one op."""

import numpy as np
import pytest

from mil2onnx import read, reference
from mil2onnx.mil.build import Builder
from mil2onnx.mil.ir import Block, Function, Value
from mil2onnx.mil.ops import kinds_with
from mil2onnx.mil.schema import Family
from mil2onnx.mil.traits import Role, Trait
from mil2onnx.mil.types import TensorType, is_float

from . import CASES, MIL_OPS


def _evaluated(op, arrays):
    """The op's first result for other operands, of any shape."""
    inputs = {name: Value(name, TensorType(op[name].dtype, array.shape)) for name, array in arrays.items()}
    b = Builder(op.opset)
    result = b.op(op.kind, result_dtype=op.output.dtype, **inputs, **op.settings)
    function = Function("main", op.opset, Block(list(inputs.values()), b.ops, [result]), ["y"])
    return reference.run(function, arrays)[0]["y"]


def _is_elementwise(op, arrays, result):
    """Each element comes out the same when it is computed alone."""
    columns = dict(zip(arrays, (a.ravel() for a in np.broadcast_arrays(*arrays.values())), strict=True))
    alone = [_evaluated(op, {name: a[i : i + 1] for name, a in columns.items()}) for i in range(min(result.size, 3))]
    return all(np.allclose(one, want, rtol=1e-3, equal_nan=True) for one, want in zip(alone, result.flat, strict=False))


def _only_moves(op, arrays, result):
    """Each element is an operand's, or a filler."""
    fillers = [0, op.settings.get("constant_val", 0)]
    return np.isin(result[result == result], np.concatenate([fillers, *(a.ravel() for a in arrays.values())])).all()


def _keeps_order(op, arrays, result):
    return np.array_equal(result.ravel(), arrays["x"].ravel())


def _commutes(op, arrays, result):
    return np.array_equal(
        result, _evaluated(op, {"x": arrays["y"], "y": arrays["x"]}), equal_nan=is_float(op.output.dtype)
    )


_CLAIMS = {
    Trait.ELEMENTWISE: _is_elementwise,
    Trait.MOVES: _only_moves,
    Trait.RESHAPES: _keeps_order,
    Trait.COMMUTES: _commutes,
}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Each op with its operands and its result."""
    listed = []
    for case in CASES:
        if case.name.endswith("flexible") or case.is_random:
            continue
        function = read.load(case.write(tmp_path_factory.mktemp("case"))).functions["main"]
        if len(function.body.ops) == 1 and not function.body.ops[0].blocks:
            (op,) = function.body.ops
            values = {name: op[name] for name in op.inputs if not op.schema.parameters[name].is_variadic}
            values |= {str(i): value for i, value in enumerate(op.operands(Role.DATA)) if value not in values.values()}
            arrays = {name: v.constant.array() if v.constant else case.inputs[v.name] for name, v in values.items()}
            listed.append((op, arrays, reference.run(function, case.inputs)[0][op.name]))
    return listed


@pytest.mark.parametrize("trait", _CLAIMS, ids=lambda trait: trait.name)
def test_ops_have_the_traits_that_they_claim(examples, trait):
    claiming = [example for example in examples if example[0].has(trait)]
    assert {op.kind for op, _, _ in claiming} >= set(kinds_with(trait)) & set(MIL_OPS)
    assert not {op.kind for op, arrays, result in claiming if not _CLAIMS[trait](op, arrays, result)}


def test_softmax_could_not_claim_to_be_elementwise(examples):
    last_axis = [(op, *rest) for op, *rest in examples if op.kind == "softmax" and op.settings["axis"] == -1]
    assert not all(_is_elementwise(*example) for example in last_axis)


def test_a_new_op_must_state_its_traits():
    with pytest.raises(TypeError, match="'traits' and 'accuracy'"):
        Family("activation")("log_softmax", ["x"])
