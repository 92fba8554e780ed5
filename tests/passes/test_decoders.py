"""A step costs what it has seen, and a layer takes few nodes."""

import collections
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import mil2onnx
from mil2onnx import passes, read
from mil2onnx.options import Options
from mil2onnx.runtime.record import open_model
from tests.llama import ROTARIES, Llama
from tests.support import node_counts, relative_error

CACHES = [
    Llama(caches=caches, window=window, write=write, count=count)
    for caches in ("stacked", "per layer", "joint")
    for window, write, count in (
        ("growing", "slice", None),
        ("fixed", "slice", 1),
        ("fixed", "slice", None),
        ("fixed", "scatter", 1),
        ("fixed", "scatter", None),
    )
]
CACHES += [Llama(layers=1), Llama(layers=1, window="fixed")]


def _name(llama):
    return f"{llama.caches}-{llama.window}-{llama.write}-{llama.count}-{llama.layers}"


def _counts(source):
    function = passes.optimize(read.load(source).functions["main"], Options())
    return collections.Counter(op.kind for op in function.body.walk())


def _assert_converses_alike(llama, source, model):
    engines = [mil2onnx.load(model), mil2onnx.load(source, provider="reference")]
    states, start = [engine.make_state() for engine in engines], 0
    for tokens in ([5], [7], [9]) if llama.count else ([5, 1, 95], [7], [9, 2]):
        inputs = llama.inputs(tokens, start)
        got, want = (engine.predict(inputs, state)["logits"] for engine, state in zip(engines, states, strict=True))
        assert relative_error(got, want) < 2e-3
        start += len(tokens)
    for port in engines[0].signature.states:
        assert relative_error(*(state.read_state(port.name) for state in states)) < 2e-3


@pytest.mark.parametrize("llama", CACHES, ids=_name)
def test_a_step_reads_what_is_filled_and_writes_in_place(tmp_path, llama):
    source, model = llama.save(tmp_path), tmp_path / "model.onnx"
    mil2onnx.convert(source, model, verify=False)
    _assert_converses_alike(llama, source, model)
    proto, record = open_model(model)
    assert set(record.in_place) == {port.name for port in record.signature.states}

    if llama.window == "growing":  # any product with a row that is not filled would be NaN
        loaded = mil2onnx.load(model)
        state = loaded.make_state()
        for port in record.signature.states:
            rows = np.zeros(port.type.dims, np.float16)
            rows[..., 3:, :] = np.nan
            state.write_state(port.name, rows)
        assert np.isfinite(loaded.predict(llama.inputs([5], 3), state)["logits"]).all()
    readers = {node.op_type for node in proto.graph.node if set(node.input) & set(record.in_place)}
    assert readers == {"Slice", "ScatterND"}


def test_a_state_keeps_its_buffer_and_plain_runs_leave_theirs_alone(tmp_path):
    llama = Llama()
    mil2onnx.convert(llama.save(tmp_path), tmp_path / "model.onnx", verify=False)
    model = mil2onnx.load(tmp_path / "model.onnx")
    state, addresses = model.make_state(), set()
    for start in range(3):
        model.predict(llama.inputs([5], start), state)
        addresses.add(state._values["keys"].data_ptr())
    assert len(addresses) == 1

    before = {name: state.read_state(name) for name in ("keys", "values")}
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    logits, keys = session.run(["logits", "keys_out"], llama.inputs([7], 3) | before)
    np.testing.assert_array_equal(before["keys"], state.read_state("keys"))
    np.testing.assert_array_equal(logits, model.predict(llama.inputs([7], 3), state)["logits"])
    np.testing.assert_array_equal(keys, state.read_state("keys"))


def test_a_write_in_place_waits_for_those_who_read_the_old_rows(w, tmp_path):
    """Nothing in the source orders the two, and the result is the row that is overwritten."""
    state, row = w.input("ring", (4, 8), state=True), w.input("row", (1, 8))
    at, old = w.input("at", (1,), "int32"), w.read_state(input=state)
    begin, end = (w.concat(values=[bound, [0]], axis=0) for bound in (at, w.add(at, 1)))
    region = {"begin": begin, "end": end, "end_mask": [False, True]}
    w.write_state(input=state, data=w.slice_update(old, update=row, **region), results=0)
    mil2onnx.convert(w.save(tmp_path / "ring", w.slice_by_index(old, **region, result=(1, 8))), tmp_path / "ring.onnx")
    proto, record = open_model(tmp_path / "ring.onnx")
    assert record.in_place == ("ring",)
    write = next(node for node in proto.graph.node if node.op_type == "ScatterND")
    awaited = set(write.input[1:])
    for node in reversed(proto.graph.node):
        awaited.update(node.input if awaited & set(node.output) else ())
    assert record.signature.outputs[0].name in awaited

    model = mil2onnx.load(tmp_path / "ring.onnx")
    ring = model.make_state()
    rows = [next(iter(model.predict({"row": np.full((1, 8), n), "at": [2]}, ring).values()))[0, 0] for n in (1, 2, 3)]
    assert rows == [0, 1, 2]


@pytest.mark.parametrize(("layers", "in_place"), [((0, 2, 1), ("cache",)), ((0, 1, 0), ())])
def test_layers_that_write_at_different_positions_are_written_in_place_unless_one_repeats(
    w, tmp_path, layers, in_place
):
    state, at = w.input("cache", (3, 4, 2), state=True), w.input("at", (1,), "int32")
    new, cache = w.input("new", (1, 1, 2)), w.read_state(input=state)
    expected = np.zeros((3, 4, 2))
    for step, layer in enumerate(layers):
        begin = w.concat(values=[[layer], w.add(at, step), [0]], axis=0)
        end = w.concat(values=[[layer + 1], w.add(at, step + 1), [2]], axis=0)
        cache = w.slice_update(cache, update=w.add(new, float(step)), begin=begin, end=end)
        expected[layer, 1 + step] = [5 + step, 7 + step]
    w.write_state(input=state, data=cache, results=0)
    mil2onnx.convert(w.save(tmp_path / "cache", w.relu(new)), tmp_path / "cache.onnx", verify=False)
    assert open_model(tmp_path / "cache.onnx")[1].in_place == in_place
    model = mil2onnx.load(tmp_path / "cache.onnx")
    held = model.make_state()
    model.predict({"new": [[[5, 7]]], "at": [1]}, held)
    np.testing.assert_array_equal(held.read_state("cache"), expected)


def test_a_state_that_is_read_whole_is_not_written_in_place(w, tmp_path):
    state, row = w.input("ring", (4, 8), state=True), w.input("row", (1, 8))
    old = w.read_state(input=state)
    new = w.scatter(data=old, indices=w.input("at", (1,), "int32"), updates=row, mode="update")
    w.write_state(input=state, data=new, results=0)
    mil2onnx.convert(w.save(tmp_path / "ring", w.reshape(old, shape=[32])), tmp_path / "ring.onnx")
    assert open_model(tmp_path / "ring.onnx")[1].in_place == ()


def test_a_position_that_is_scattered_twice_gets_the_later_row(w, optimised):
    state = w.input("cache", (2, 8, 4), state=True)
    new = w.scatter(
        data=w.read_state(input=state),
        indices=w.input("at", (3,), "int32"),
        updates=w.input("x", (2, 3, 4)),
        axis=1,
        mode="update",
    )
    w.write_state(input=state, data=new, results=0)
    assert optimised(w.relu(new), at=[5, -1, 5])["update_cache"] == 1


@pytest.mark.parametrize("target", ["portable", "ort"])
@pytest.mark.parametrize("angles", ["computed", "tables"])
@pytest.mark.parametrize("rotary", ROTARIES)
def test_rotary_positions_are_recognised(tmp_path, rotary, angles, target):
    llama = Llama(rotary=rotary, angles=angles)
    per_layer = 2 if rotary == "partial" else 1  # the query and the keys are turned together
    source, model = llama.save(tmp_path), tmp_path / "model.onnx"
    assert _counts(source)["rotary"] == per_layer * llama.layers
    mil2onnx.convert(source, model, target=target, verify=False)
    kernels = [node for node in onnx.load(model).graph.node if node.op_type == "RotaryEmbedding"]
    assert len(kernels) == (per_layer * llama.layers if target == "ort" else 0)
    _assert_converses_alike(llama, source, model)


@pytest.mark.parametrize("target", ["portable", "ort"])
@pytest.mark.parametrize("shares_rows", [True, False])
def test_positions_and_angles_broadcast_against_each_other(w, tmp_path, target, shares_rows):
    x, angles = w.input("x", (1, 2, None, 8)), w.input("angles", (None, 4))
    cos, sin = w.cos(angles), w.sin(angles if shares_rows else w.input("others", (None, 4)))
    a, b = w.split(x, num_splits=2, axis=-1, results=2)
    halves = [w.sub(w.mul(a, cos), w.mul(b, sin)), w.add(w.mul(b, cos), w.mul(a, sin))]
    y = w.concat(values=halves, axis=-1, name="y")
    source = w.save(tmp_path / "model", y, w.shape(x, like="int32"), w.shape(y, like="int32", name="shape"))
    mil2onnx.convert(source, tmp_path / "model.onnx", target=target, verify=False)
    assert node_counts(tmp_path / "model.onnx")["RotaryEmbedding"] == (target == "ort" and shares_rows)
    model = mil2onnx.load(tmp_path / "model.onnx")
    for positions, rows in ((3, 3), (1, 3), (3, 1)):
        inputs = {"x": w.normal(1, 2, positions, 8), "angles": w.normal(rows, 4)}
        inputs |= {} if shares_rows else {"others": w.normal(1, 4)}
        turn = np.cos(inputs["angles"]) + 1j * np.sin(inputs.get("others", inputs["angles"]))
        want = (inputs["x"][..., :4] + 1j * inputs["x"][..., 4:]) * turn
        outputs = model.predict(inputs)
        assert relative_error(outputs["y"], np.concatenate([want.real, want.imag], -1)) < 1e-6
        assert outputs["shape"].tolist() == [1, 2, 3, 8]


@pytest.mark.parametrize("fault", ["no negation", "other angles in each half", "sine twice"])
def test_what_only_looks_like_a_rotation_is_left_alone(w, optimised, fault):
    x, angles = w.input("x", (2, 3, 8)), w.input("angles", (3, 4))
    others = w.mul(angles, 2.0) if fault == "other angles in each half" else angles
    doubled = w.concat(values=[angles, others], axis=-1)
    first, second = w.split(x, num_splits=2, axis=-1, results=2)
    turned = w.concat(values=[second if fault == "no negation" else w.mul(second, -1.0), first], axis=-1)
    if fault == "sine twice":
        turned = w.concat(values=[w.mul(second, -1.0), second], axis=-1)
    assert not optimised(w.add(w.mul(x, w.cos(doubled)), w.mul(turned, w.sin(doubled))))["rotary"]


@pytest.mark.parametrize("weights", ["int4", "palette", "fp16"])
def test_layers_on_one_value_become_one_product(tmp_path, weights):
    llama = Llama(weights=weights, has_biases=True, spells_out_softmax=True)
    source, model = llama.save(tmp_path), tmp_path / "model.onnx"
    counts = _counts(source)
    assert (counts["linear"], counts["softmax"], counts["exp"]) == (
        4 * llama.layers + 2,
        llama.layers,
        0,
    )  # and angles, logits
    mil2onnx.convert(source, model, verify=False)
    _assert_converses_alike(llama, source, model)


def test_a_layer_computes_no_shape_or_mask_of_its_own(tmp_path):
    def counts(layers):
        source = replace(Llama(window="fixed"), layers=layers).save(tmp_path / str(layers))
        mil2onnx.convert(source, tmp_path / "model.onnx", verify=False)
        return collections.Counter(node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node)

    added = counts(3) - counts(2)
    assert not set(added) & {"Shape", "Range", "Tile", "Expand", "Greater", "ReduceMin", "ScatterND"}
    assert added["Less"] == 2  # whether a query is NaN, and whether its own scores let it skip the end of the cache
