import numpy as np
import onnx
import pytest

import mil2onnx

LAYERS, CONTEXT = 3, 8


def stacked_cache(w, squeeze=True, places=(0, 0, 0), layers=range(LAYERS), read_shift=0):
    """Each layer writes one position of a shared cache, and reads its own layer up to there."""
    state, x = w.input("cache", (LAYERS, 2, CONTEXT, 4), "fp16", state=True), w.input("x", (2, 1, 4), "fp16")
    at = w.clip(w.cast(w.input("at", (1,), "int32"), dtype="fp32"), alpha=0.0, beta=5.0)
    at = w.cast(w.cast(at, dtype="int16"), dtype="int32")
    masks = {"end_mask": [False, True, False, True], "squeeze_mask": [squeeze, False, False, False]}
    for layer, place in zip(layers, places, strict=True):
        begin = w.concat(values=[[layer, 0], w.add(at, place), [0]], axis=0)
        end = w.concat(values=[[layer + 1, 0], w.add(at, place + 1), [0]], axis=0)
        new = x if squeeze else w.expand_dims(x, axes=[0])
        updated = w.slice_update(w.read_state(input=state), update=new, begin=begin, end=end, **masks)
        w.write_state(input=state, data=updated, results=0, result=())
        stop = w.concat(values=[[layer + 1, 0], w.add(at, place + 1 + read_shift), [0]], axis=0)
        shape = (2, None, 4) if squeeze else (1, 2, None, 4)
        seen = w.slice_by_index(w.read_state(input=state), begin=[layer, 0, 0, 0], end=stop, **masks, result=shape)
        x = w.tanh(w.reshape(w.reduce_sum(seen, axes=[-2]), shape=[2, 1, 4]))
    return x


@pytest.mark.parametrize("squeeze", [True, False])
@pytest.mark.parametrize("at", [0, 5])
def test_the_whole_cache_is_updated_once(w, optimised, squeeze, at):
    counts = optimised(stacked_cache(w, squeeze), at=[at])
    assert (counts["put_rows"], counts["read_state"], counts["write_state"]) == (1, 1, 1)


@pytest.mark.parametrize("difference", [{"places": (0, 1, 0)}, {"layers": (0, 2, 0)}, {"read_shift": 1}])
def test_updates_that_differ_keep_their_meaning(w, optimised, difference):
    assert optimised(stacked_cache(w, **difference), at=[2])["put_rows"] > 1


def test_layers_that_are_replaced_whole_are_written_together(w, optimised):
    state, x = w.input("cache", (LAYERS, 2, 4), state=True), w.input("x", (2, 4))
    for layer in range(LAYERS):
        region = {"begin": [layer, 0, 0], "end": [layer + 1, 2, 4], "squeeze_mask": [True, False, False]}
        x = w.tanh(w.add(x, w.slice_by_index(w.read_state(input=state), **region)))
        w.write_state(input=state, data=w.slice_update(w.read_state(input=state), update=x, **region), results=0)
    assert optimised(x)["slice_update"] == 1


def test_the_whole_cache_never_becomes_fp32(w, tmp_path):
    source = w.save(tmp_path / "model", stacked_cache(w))
    mil2onnx.convert(source, tmp_path / "out.onnx", inputs={"at": [3]})
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    assert {node.op_type for node in nodes if "cache" in node.input} == {"Slice", "ScatterND"}


@pytest.mark.parametrize(("longest", "tiles"), [(100, 0), (40_000, 1)])
def test_a_size_divided_by_itself_is_one_unless_it_can_wrap_around(w, optimised, longest, tiles):
    types = "tuple<tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>"
    w.attributes = f'[FlexibleShapeInformation = {types}((("RangeDims", {{{{"x", [[1, {longest}]]}}}})))] '
    x = w.relu(w.input("x", (None,)))
    size = w.shape(x, like="int32")
    narrowed = w.cast(w.cast(size, dtype="int16"), dtype="int32")
    wanted = w.select(cond=w.equal(narrowed, -1), a=size, b=narrowed)
    assert optimised(w.tile(x, reps=w.real_div(wanted, size)))["tile"] == tiles


def test_two_unknown_sizes_are_not_taken_as_equal(w, optimised):
    x, y = w.input("x", (None,)), w.input("y", (None,))
    counts = w.floor_div(w.shape(y, like="int32"), w.shape(x, like="int32"))
    assert optimised(w.tile(x, reps=counts), y=np.ones(6))["tile"] == 1
