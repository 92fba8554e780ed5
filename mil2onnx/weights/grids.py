"""Fits each table of a palette to evenly spaced levels, which integer kernels can multiply by."""

import weakref
from dataclasses import dataclass

import numpy as np

from ..mil.types import Array
from . import algebra
from .recipes import CHUNK, Palette, row_ranges

_FP16_ROUNDING = 2.0**-10  # of a table's largest entry: how far a grid that was stored in fp16 may be from even
# The counts of steps that are tried over a table's range. Fewer than 255 may still bring its busy entries closer.
_STEP_COUNTS = np.linspace(180, 254, 297, dtype=np.float32)


@dataclass(frozen=True)
class Grid:
    """table = scales * (levels - zeros) + shifts. Each has a row for each table."""

    bits: int
    levels: Array
    scales: Array
    zeros: Array
    shifts: Array | None  # less than a step, where zero lies between two levels
    is_exact: bool  # the tables were grids already


_FITTED: weakref.WeakKeyDictionary[Palette, Grid | None] = weakref.WeakKeyDictionary()


def grid_of(palette: Palette) -> Grid | None:
    """For a matrix whose tables are finite, and each serve whole rows."""
    if palette not in _FITTED:
        _FITTED[palette] = None
        if palette.vector == 1 and palette.groups[1] == 1:
            tables = algebra.numbers(palette.table).reshape(-1, palette.entries).astype(np.float32)
            if np.isfinite(tables).all():
                _FITTED[palette] = _own_grid(tables) or _fitted(tables, _counts(palette))
    return _FITTED[palette]


def _own_grid(tables: Array) -> Grid | None:
    """Every entry is on a level, and one level may go unused, as when they are symmetric about zero."""
    least, spans = tables.min(1, keepdims=True), np.ptp(tables, axis=1, keepdims=True)
    slack = _FP16_ROUNDING * np.abs(tables).max(1, keepdims=True)
    for steps in range(tables.shape[1] - 1, max(tables.shape[1] - 3, 0), -1):
        scales = np.where(spans > 0, spans / steps, 1).astype(np.float32)
        levels = np.rint((tables - least) / scales)
        if (np.abs(levels * scales + least - tables) <= slack).all():
            bits = 4 if steps < 16 else 8
            zeros = np.clip(np.rint(-least / scales), 0, (1 << bits) - 1)
            shifts = (tables - scales * (levels - zeros)).mean(1, keepdims=True)
            return Grid(bits, levels, scales, zeros, shifts if (np.abs(shifts) > slack / 2).any() else None, True)
    return None


def _counts(palette: Palette) -> Array:
    """How often each entry of each table is used."""
    (rows, _), groups = palette.type.dims, palette.groups[0]
    counts = np.zeros(groups * palette.entries, np.int64)
    for start, stop in row_ranges(palette):
        firsts = np.arange(start, stop) // (rows // groups) * palette.entries
        counts += np.bincount((palette.indices.rows(start, stop) + firsts[:, None]).ravel(), minlength=counts.size)
    return counts.reshape(groups, -1).astype(np.float32)


def _fitted(tables: Array, counts: Array) -> Grid:
    """In 8 bits, with zero on a level. Each table takes the step that leaves the least squared error in its weights."""
    tables = np.where(counts > 0, tables, 0)
    at_once = max(1, CHUNK // (tables.shape[1] * _STEP_COUNTS.size))
    parts = [_best_steps(tables[at : at + at_once], counts[at : at + at_once]) for at in range(0, len(tables), at_once)]
    multiples, scales = map(np.concatenate, zip(*parts, strict=True))
    zeros = -multiples.min(1, keepdims=True, initial=0)
    return Grid(8, multiples + zeros, scales, zeros, None, False)


def _best_steps(tables: Array, counts: Array) -> tuple[Array, Array]:
    """Each entry as a multiple of its table's step, and those steps."""
    spans = tables.max(1, keepdims=True, initial=0) - tables.min(1, keepdims=True, initial=0)
    shares = tables / np.where(spans > 0, spans, 1)
    multiples = np.rint(shares * _STEP_COUNTS[:, None, None])
    # By least squares, for these multiples.
    steps = (counts * multiples * shares).sum(-1) / np.maximum((counts * multiples**2).sum(-1), 1)
    errors = (counts * (multiples * steps[..., None] - shares) ** 2).sum(-1)
    best = errors.argmin(0), np.arange(len(tables))
    return multiples[best], steps[best][:, None] * spans
