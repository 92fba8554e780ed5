"""The shapes to try for flexible inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..mil.signature import Port

Shapes = dict[str, tuple[int, ...]]

_MAX_ELEMENTS = 1 << 22
# From a short sentence to seconds of audio: a front end may need a whole window before it gives anything.
_TARGETS = (16, 64, 256, 2048, 16384, 65536)


@dataclass(frozen=True)
class _Axis:
    default: int
    is_batch: bool  # the first of several axes, where some input has a later one that is flexible too
    order: int  # among its input's other flexible axes
    is_last: bool  # of those


_Pick = Callable[[_Axis], int]


def _aiming_at(target: int) -> _Pick:
    return lambda axis: axis.default if axis.is_batch else target


# A program may tie sizes together, so each pick treats like axes of different inputs alike.
_PICKS: tuple[_Pick, ...] = (
    lambda axis: axis.default,
    # Sizes that differ between axes show a swap, and odd ones show how a stride rounds.
    lambda axis: axis.default + (1 if axis.is_batch else 7 + 2 * axis.order),
    lambda axis: 2 * axis.default if axis.default > 4 else 5,
    lambda axis: axis.default // 2,
    lambda axis: axis.default + 11 * axis.is_last,
    lambda axis: axis.default - 3,
    *map(_aiming_at, _TARGETS),
    lambda axis: axis.default + axis.is_batch,
    lambda axis: 1,
)


def elements(shapes: Mapping[str, tuple[int, ...]]) -> int:
    return sum(math.prod(shape) for shape in shapes.values())


def candidates(ports: Sequence[Port], fixed: Mapping[str, tuple[int, ...]]) -> list[Shapes]:
    """Allowed shapes for every input, most telling first. The program need not run on all of them.

    `fixed` has the shapes of the inputs that the user gave.
    """
    has_batch = any(None in port.type.shape[1:] for port in ports)
    given = [(p, fixed[p.name], _axes(p, has_batch)) for p in ports if p.name in fixed]
    known = {(a.is_batch, a.order): shape[place] for _, shape, axes in given for place, a in axes.items()}
    picks = (lambda axis: known.get((axis.is_batch, axis.order), axis.default), *_PICKS)
    rows = _rows([port for port in ports if port.feature.enumerated and not port.type.is_static], fixed)
    found: list[Shapes] = []
    for number in range(max(len(picks), len(rows))):
        row, pick = rows[number % len(rows)], picks[number % len(picks)]
        shapes = {p.name: fixed.get(p.name) or row.get(p.name) or _shape(p, pick, has_batch) for p in ports}
        if shapes not in found and (not found or elements(shapes) <= max(_MAX_ELEMENTS, 4 * elements(found[0]))):
            found.append(shapes)
    return found


def _axes(port: Port, has_batch: bool) -> dict[int, _Axis]:
    flexible = [place for place, size in enumerate(port.type.shape) if size is None]
    rest = [place for place in flexible if place or not has_batch]
    return {
        place: _Axis(port.default_shape[place], place not in rest, sum(p < place for p in rest), [place] == rest[-1:])
        for place in flexible
    }


def _shape(port: Port, pick: _Pick, has_batch: bool) -> tuple[int, ...]:
    shape = list(port.default_shape)
    for place, axis in _axes(port, has_batch).items():
        low, high = port.feature.ranges[place] if port.feature.ranges else (1, None)
        aim = max(pick(axis), low, 1)
        shape[place] = aim if high is None else min(aim, high)
    return tuple(shape)


def _rows(ports: Sequence[Port], fixed: Mapping[str, tuple[int, ...]]) -> list[Shapes]:
    """Enumerated shapes: the default, then the others from the smallest up."""
    lists = {port.name: port.feature.enumerated or () for port in ports}
    count = max(map(len, lists.values()), default=1)
    rows = [{name: shapes[number % len(shapes)] for name, shapes in lists.items()} for number in range(count)]
    rows = [row for row in rows if all(fixed.get(name, shape) == shape for name, shape in row.items())] or rows
    return sorted(rows, key=lambda row: (any(row[p.name] != p.default_shape for p in ports), elements(row)))
