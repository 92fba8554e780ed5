import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.passes.canonical.shapes import propagated
from tests.support import node_counts
from tests.verification.models import ranges


def test_float_casts_go_and_outputs_keep_their_types(w, optimised):
    half = w.relu(w.cast(w.input("x", (2, 3)), dtype="fp16"))
    assert optimised(w.tanh(w.cast(half, dtype="fp32")), half) == {"relu": 1, "tanh": 1}
    assert optimised(w.cast(w.exp(w.input("y", (2,))), dtype="fp16"))["cast"] == 1


def test_casts_to_integers_stay(w, optimised):
    assert optimised(w.cast(w.cast(w.mul(w.input("x", (9,)), 5.0), dtype="int32"), dtype="fp32"))["cast"] == 2


def test_ops_that_do_nothing_go(w, optimised):
    x = w.add(w.mul(w.input("x", (2, 3, 4)), 1.0), 0.0)
    x = w.transpose(w.transpose(x, perm=[1, 2, 0]), perm=[2, 0, 1])
    x = w.reshape(w.expand_dims(w.reshape(x, shape=[6, 4]), axes=[0]), shape=[2, 3, 4])
    x = w.slice_by_index(w.tile(w.pad(x, pad=[0, 0]), reps=[1, 1, 1]), begin=[0, 0, 0], end=[2, 3, 4])
    assert optimised(w.relu(w.concat(values=[x], axis=0))) == {"relu": 1}


def test_near_misses_stay(w, optimised):
    x = w.input("x", (2, 3))
    outputs = [
        w.sub(0.0, x),
        w.real_div(1.0, x),
        w.add(x, np.zeros((1, 1, 1))),
        w.slice_by_index(x, begin=[0, 0], end=[0, 0], stride=[1, -1], begin_mask=[True, True], end_mask=[True, True]),
    ]
    assert optimised(*outputs) == {"sub": 1, "real_div": 1, "add": 1, "slice_by_index": 1}


def test_repeated_work_is_shared(w, optimised):
    x = w.input("x", (4,))
    assert optimised(w.add(w.tanh(w.mul(x, 3.0)), w.tanh(w.mul(x, 3.0))))["tanh"] == 1
    assert optimised(w.add(w.tanh(w.mul(x, 3.0)), w.tanh(w.mul(x, 4.0))))["tanh"] == 2


def test_state_read_after_a_write_is_what_was_written(w, optimised):
    state = w.input("s", (4,), state=True)
    before = w.read_state(input=state)
    w.write_state(input=state, data=w.add(before, w.input("x", (4,))), results=0, result=())
    counts = optimised(w.mul(before, w.read_state(input=state)))
    assert (counts["read_state"], counts["write_state"]) == (1, 1)


def flexible_heads(w):
    x = w.input("x", (1, None, 8))
    length = w.gather(w.shape(x, like="int32"), indices=1, axis=0)
    shape = w.concat(values=[1, w.mul(length, 2), 4], axis=0)
    doubled = w.reshape(x, shape=shape, result=(None, None, None))
    return w.relu(doubled, name="y")


def test_fixing_a_shape_folds_its_arithmetic(w, tmp_path):
    source = w.save(tmp_path / "model", flexible_heads(w))
    mil2onnx.convert(source, tmp_path / "out.onnx", shape={"x": (1, 5, 8)})
    assert node_counts(tmp_path / "out.onnx") == {"Reshape": 1, "Relu": 1}
    assert mil2onnx.inspect(tmp_path / "out.onnx").signature["outputs"][0]["shape"] == [1, 10, 4]
    assert mil2onnx.inspect(source, shape={"x": (1, 5, 8)}).signature["outputs"][0]["shape"] == [1, 10, 4]
    assert mil2onnx.verify(source, tmp_path / "out.onnx").verified


def test_flexible_sizes_stay_flexible(w, optimised):
    y = flexible_heads(w)
    for length in (1, 6):
        optimised(y, x=np.arange(8.0 * length).reshape(1, length, 8))


def test_more_near_misses_stay(w, optimised):
    x, open_sizes = w.input("x", (2, 3, 4)), w.input("open", (None, None))
    outputs = [
        w.transpose(w.transpose(x, perm=[1, 2, 0]), perm=[1, 2, 0]),
        w.reshape(open_sizes, shape=w.reverse(w.shape(open_sizes, like="int32")), result=(None, None)),
        w.pad(x, pad=[0, 1]),
        w.tile(x, reps=[1, 1, 2]),
        w.concat(values=[w.input("number", ())], axis=0),
        w.pow(x, 3.0),
        w.pow(x, np.full((1, 1, 1, 1), 2.0)),
    ]
    counts = optimised(*outputs, open=w.normal(2, 5))
    assert [counts[kind] for kind in ("transpose", "reshape", "pad", "tile", "concat", "pow")] == [1, 1, 1, 1, 1, 2]


def test_constants_are_folded_only_where_the_result_is_beyond_doubt(w, optimised):
    outputs = [
        w.add(np.int16([30000]), np.int16([30000])),
        w.mod([-7], [2]),
        w.concat(values=[[1.0, 2.0], [3.0, 4.0]], axis=0, interleave=True),
        w.floor_div([7], [2]),
    ]
    assert optimised(w.relu(w.input("x", (1,))), *outputs) == {"relu": 1, "add": 1, "mod": 1, "concat": 1}


def test_ops_whose_declared_results_differ_are_not_shared(w, optimised):
    x = w.input("x", (1, None, 2))
    outputs = [w.relu(w.squeeze(x, result=shape)) for shape in ((None, 2), (2,))]
    assert optimised(*outputs, x=[[[1, -2]]])["relu"] == 2


def test_a_state_that_a_branch_writes_is_read_again(w, optimised):
    state, x = w.input("s", (4,), state=True), w.input("x", (4,))
    before = w.read_state(input=state)
    w.lines.append(f"tensor<fp32, [4]> y = cond(pred = {w.input('writes', (), 'bool').name}) {{")
    w.write_state(input=state, data=x, results=0)
    w.lines += ["} -> (x) {", "} -> (x);"]
    assert optimised(w.sub(before, w.read_state(input=state)), writes=True)["read_state"] == 2


def test_a_default_shape_may_lie_outside_the_declared_range(w, tmp_path):
    x = w.input("x", (None,))
    w.attributes = ranges(x=([6], [[1, 4]]))
    function = propagated(read.load(w.save(tmp_path, w.slice_by_index(x, begin=[0], end=[4]))).functions["main"])
    assert function.body.outputs[0].shape != function.body.inputs[0].shape


@pytest.mark.parametrize("length", [2, 5])
def test_a_slice_by_size_may_reach_the_end_first(w, optimised, length):
    part = w.slice_by_size(w.input("x", (None,)), begin=[0], size=[3], result=(None,))
    assert optimised(w.shape(part, like="int32"), x=np.ones(length))["shape"] == 1
