"""A one-hot blend becomes an update in place, and keeps its meaning for any mask. So does a state that is only read."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx.runtime.record import open_model

MASKS = {
    "one-hot": np.eye(8)[5],
    "two positions": np.eye(8)[0] + np.eye(8)[7],
    "zeros": np.zeros(8),
    "fractions": np.linspace(-1, 2, 8),
}


def _blending(w, is_last=False, one=1.0):
    """Two layers of a stack. `is_last` has the positions on the last axis, as on the Neural Engine."""
    shape, along = ((4, 1, 8), (1, 1, 1, 8)) if is_last else ((2, 8, 4), (1, 1, 8, 1))
    state, mask = w.input("cache", (2, *shape), state=True), w.reshape(w.input("mask", (1, 8)), shape=along)
    x = w.input("x", (1, *(1 if size == 8 else size for size in shape)))
    for layer in range(2):
        place = {"begin": [layer, 0, 0, 0], "end": [layer + 1, *shape]}
        old = w.slice_by_index(w.read_state(input=state), **place)
        new = w.add(w.mul(old, w.sub(one, mask)), w.mul(x, mask))
        w.write_state(input=state, data=w.slice_update(w.read_state(input=state), update=new, **place), results=0)
        x = w.tanh(w.reduce_sum(w.softmax(new, axis=1), axes=[along.index(8)], keep_dims=True))
    return x


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("is_last", [False, True])
def test_any_mask_keeps_its_meaning(w, optimised, tmp_path, mask, is_last):
    counts = optimised(_blending(w, is_last), mask=MASKS[mask][None])
    assert (counts["non_zero"], counts["slice_update"]) == (1, 0)
    mil2onnx.convert(tmp_path / "model", tmp_path / "m.onnx", verify=False)
    assert open_model(tmp_path / "m.onnx")[1].in_place == ("cache",)


def test_another_mixture_is_copied_and_the_report_says_why(w, tmp_path):
    report = mil2onnx.convert(w.save(tmp_path / "model", _blending(w, one=0.5)), tmp_path / "m.onnx")
    (note,) = report.notes
    assert note.startswith("each call copies the KV cache 'cache': slice_update") and "is not recognised" in note


@pytest.mark.parametrize("dtype", ["fp16", "fp32"])
def test_a_state_that_is_only_read_stays_in_its_buffer(w, tmp_path, dtype):
    keys = w.read_state(input=w.input("audio", (6, 4), dtype, state=True))
    source = w.save(tmp_path / "model", w.matmul(w.input("x", (1, 6), dtype), keys, name="y"))
    mil2onnx.convert(source, tmp_path / "m.onnx")
    assert open_model(tmp_path / "m.onnx")[1].in_place == ("audio",)
    model, audio = mil2onnx.load(tmp_path / "m.onnx"), np.arange(24).reshape(6, 4)
    state = model.make_state()
    state.write_state("audio", audio)
    for _ in range(2):
        assert model.predict({"x": np.ones((1, 6))}, state)["y"].tolist() == [audio.sum(0).tolist()]
