"""What `inspect` and `convert` say about memory. `tox -e bench -- estimates` holds it to measured peaks."""

import pytest

import mil2onnx
from mil2onnx.lower import footprint, memory
from mil2onnx.lower.weights import folding
from samples.writer import Writer

MB = 1 << 20


def _chain(folder, weight, rows=1, layers=8, width=1024):
    w = Writer()
    x = w.input("x", (1, rows, width))
    for _ in range(layers):
        x = w.relu(w.linear(x, weight=weight(w, width)))
    return w.save(folder, x)


def _palette(w, width):
    return w.palette(width, width)


def _int4(w, width):
    return w.quantized(width, width, dtype="int4", block=32)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(memory, "SMALL_MODEL", 0)
    monkeypatch.setattr(folding, "_LEAST_STAGED", 1)


def _growth(tmp_path, weight, **keywords):
    """What eight more layers add in each mode, in bytes for each weight."""
    small, large = (
        mil2onnx.inspect(_chain(tmp_path / str(layers), weight, rows=32, layers=layers), **keywords).memory
        for layers in (8, 16)
    )
    return {mode: (large[mode] - small[mode]) / (8 * MB) for mode in small}


@pytest.mark.usefixtures("as_if_large")
def test_a_weight_costs_what_its_form_holds(tmp_path):
    growth = _growth(tmp_path, _palette)
    assert 4 <= growth["dense"] < 4.1 and 4 <= growth["compact"] < 5
    assert 0.5 <= growth["packed"] < 0.7


@pytest.mark.usefixtures("as_if_large")
def test_the_target_decides_whether_integers_stay_compressed(tmp_path):
    assert _growth(tmp_path, _int4)["compact"] >= 4
    assert 0.5 <= _growth(tmp_path, _int4, target="ort")["compact"] < 0.8


def test_states_count(tmp_path):
    def peak(length):
        w = Writer()
        state, x = w.input("cache", (length, 1024), state=True), w.input("x", (1, 1024))
        total = w.add(w.read_state(input=state), x)
        w.write_state(input=state, data=total, results=0)
        return mil2onnx.inspect(w.save(tmp_path / str(length), w.reduce_sum(total))).memory["compact"]

    assert peak(1 << 16) - peak(1) >= 2 * 128 * MB


def test_convert_prints_the_estimate_and_the_flags_that_cut_it(tmp_path, monkeypatch):
    monkeypatch.setattr(footprint, "_LEAST_WORTH_CUTTING", 0)
    source = _chain(tmp_path / "source", _int4, rows=32, layers=16)
    report = mil2onnx.convert(source, tmp_path / "out.onnx", verify=False)
    assert report.memory == mil2onnx.inspect(source).memory["compact"]
    assert "of memory to run" in str(report)
    assert report.notes[0].startswith('`target="ort"` would take about')


@pytest.mark.parametrize(("rows", "is_slow"), [(1, True), (600, False)])
def test_packed_says_where_it_is_slow(tmp_path, rows, is_slow):
    report = mil2onnx.convert(_chain(tmp_path, _palette, rows), tmp_path / "out.onnx", weights="packed", verify=False)
    assert any("slow for a few tokens" in note and '`weights="compact"`' in note for note in report.notes) == is_slow
