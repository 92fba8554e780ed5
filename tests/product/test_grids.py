"""Palettes in the integer kernels."""

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx.mil.constants import Immediate
from mil2onnx.weights import integers
from mil2onnx.weights.grids import grid_of
from mil2onnx.weights.recipes import Palette
from samples.writer import Typed, Writer
from tests.support import relative_error


def _palette(tables, indices):
    tables = np.float16(tables)
    return Palette(Immediate(np.uint8(indices)), Immediate(tables.reshape(len(tables), 1, -1, 1)))


def _restored(palette):
    blocks = integers.in_blocks(palette, 64)
    return blocks.integers.array() + (0 if blocks.shifts is None else blocks.shifts.array()[:, None])


def _indices(entries, rows=8):
    return np.random.default_rng(0).integers(entries, size=(rows, 64))


@pytest.mark.parametrize(("entries", "bits"), [(4, 4), (16, 4), (64, 8), (256, 8)])
def test_a_grid_needs_no_rounding(entries, bits):
    palette = _palette([np.linspace(-0.31, 0.52, entries), np.linspace(0.2, 0.9, entries)[::-1]], _indices(entries))
    assert grid_of(palette).bits == bits
    assert np.abs(_restored(palette) - palette.array()).max() < 1e-3


def test_a_grid_through_zero_needs_no_shift():
    grid = grid_of(_palette([[*np.arange(-7, 8) / 8, 0]], _indices(16)))
    assert (grid.bits, grid.shifts, grid.scales.item(), grid.zeros.item()) == (4, None, 0.125, 7)


def test_the_busy_entries_of_a_table_come_closest():
    table, indices = [-0.913, -0.0171, 0.0233, 0.771], np.tile([1, 2], (8, 32))
    indices[0, :2] = 0, 3
    palette = _palette([table], indices)
    grid = grid_of(palette)
    errors = np.abs(grid.scales * (grid.levels - grid.zeros) - np.float16(table))[0] / grid.scales.item()
    assert (grid.bits, grid.is_exact) == (8, False)
    assert errors[1:3].max() < 0.15 and errors.max() < 1  # 255 steps over the range would leave 0.41 and 0.47


def test_a_table_that_is_not_finite_is_left_to_the_blocks():
    palette = _palette([[-1, 0.3, 0.4, np.inf]], _indices(3))
    assert grid_of(palette) is None
    assert relative_error(_restored(palette), palette.array()) < 5e-3


@pytest.mark.parametrize("target", ["portable", "ort"])
@pytest.mark.parametrize("shape", [(5, 128), (1, 5, 128)])
def test_the_shift_counts_every_activation(tmp_path, target, shape):
    w = Writer(dtype="fp32")
    indices = w.random.integers(16, size=(64, 128))
    tables = np.float32([np.linspace(-0.31, 0.52, 16), np.linspace(-0.4, 0.23, 16)])
    weight = w.constexpr_lut_to_dense(
        indices=Typed(indices, "uint4"), lut=tables.reshape(2, 1, 16, 1), result=(64, 128)
    )
    source = w.save(tmp_path / "source", w.linear(w.input("x", shape), weight=weight, name="y"))
    mil2onnx.convert(source, tmp_path / "m.onnx", weights="int8", target=target)
    x = w.random.uniform(1, 2, shape)
    want = x @ np.take_along_axis(tables.repeat(32, 0), indices, 1).T
    assert relative_error(mil2onnx.load(tmp_path / "m.onnx").predict({"x": x})["y"], want) < 3e-3
    stored = max(onnx.load(tmp_path / "m.onnx").graph.initializer, key=lambda tensor: len(tensor.raw_data))
    assert len(stored.raw_data) == indices.size // 2
