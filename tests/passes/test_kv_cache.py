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
    assert (counts["update_cache"], counts["read_state"], counts["write_state"]) == (1, 1, 1)


@pytest.mark.parametrize("difference", [{"places": (0, 1, 0)}, {"layers": (0, 2, 0)}, {"read_shift": 1}])
def test_updates_that_differ_keep_their_meaning(w, optimised, difference):
    assert optimised(stacked_cache(w, **difference), at=[2])["update_cache"] > 1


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


def written_at(w, state, rows, axis, layer=None):
    """The state, with `rows` from the input `begin` to the input `end` of an axis."""
    begins, ends = [[0]] * state.rank, [[size] for size in state.shape]
    begins[axis], ends[axis] = (w.input(name, (1,), "int32") for name in ("begin", "end"))
    if layer is not None:
        begins[0], ends[0] = [layer], [layer + 1]
    begin, end = (w.concat(values=bounds, axis=0) for bounds in (begins, ends))
    updated = w.slice_update(w.read_state(input=state), update=rows, begin=begin, end=end)
    w.write_state(input=state, data=updated, results=0)
    return updated


@pytest.mark.parametrize("count", [0, 1])
def test_an_update_of_a_single_position_may_be_empty(w, optimised, count):
    updated = written_at(w, w.input("cache", (2, 1, 4), state=True), w.input("x", (2, None, 4)), axis=1)
    assert optimised(w.relu(updated), begin=[0], end=[count], x=np.ones((2, count, 4)))["write_state"] == 1


@pytest.mark.parametrize("layers", [1, 2])
def test_the_last_position_of_a_layer_is_read_to_the_end(w, optimised, layers):
    updated = written_at(w, w.input("cache", (layers, 8, 4), state=True), w.input("x", (1, 2, 4)), axis=1, layer=0)
    masks = {"end_mask": [False, True, True], "squeeze_mask": [True, False, False]}
    last = w.slice_by_index(updated, begin=[0, 7, 0], end=[1, 0, 0], **masks)
    assert optimised(last, begin=[6], end=[8])["update_cache"]


def test_a_block_that_is_partial_on_two_axes_is_no_row(w, optimised):
    state, at = w.input("cache", (8, 4), state=True), w.input("at", (2,), "int32")
    updated = w.slice_update(w.read_state(input=state), update=w.input("x", (2, 2)), begin=at, end=w.add(at, 2))
    w.write_state(input=state, data=updated, results=0)
    assert "update_cache" not in optimised(w.relu(updated), at=[3, 1])


@pytest.mark.parametrize(("mode", "count", "puts"), [("update", 0, 1), ("update", 2, 1), ("add", 2, 0)])
def test_a_scatter_of_any_number_of_rows(w, optimised, mode, count, puts):
    state, at, rows = w.input("cache", (8, 4), state=True), w.input("at", (None,), "int32"), w.input("x", (None, 4))
    updated = w.scatter(data=w.read_state(input=state), indices=at, updates=rows, mode=mode)
    w.write_state(input=state, data=updated, results=0)
    assert optimised(w.relu(updated), at=np.arange(count), x=np.ones((count, 4)))["update_cache"] == puts


def test_elements_that_go_to_different_positions_are_no_rows(w, optimised):
    state, at = w.input("cache", (8, 2), state=True), w.input("at", (1, 2), "int32")
    updated = w.scatter_along_axis(
        data=w.read_state(input=state), indices=at, updates=w.input("x", (1, 2)), mode="update"
    )
    w.write_state(input=state, data=updated, results=0)
    assert "update_cache" not in optimised(w.relu(updated), at=[[3, 5]])


def test_a_layer_that_is_counted_from_the_end_is_not_taken_for_another(w, optimised):
    state, x = w.input("cache", (LAYERS, 4), state=True), w.input("x", (4,))
    cache = w.read_state(input=state)
    for layer in (LAYERS - 1, -1):
        region = {"begin": [layer, 0], "end": [0, 4], "squeeze_mask": [True, False]}
        cache = w.slice_update(cache, update=w.mul(x, layer + 5.0), **region)
    w.write_state(input=state, data=cache, results=0)
    assert optimised(w.slice_by_index(cache, begin=[LAYERS - 1, 0], end=[LAYERS, 4]))["slice_update"] == 2
