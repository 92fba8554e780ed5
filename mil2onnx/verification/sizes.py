"""The shapes to try for flexible inputs."""

import math
from collections.abc import Callable, Mapping, Sequence

from ..mil.signature import Port

Shapes = dict[str, tuple[int, ...]]
_Pick = Callable[[int, int, int], int]  # the default size, the axis and the rank -> the size to aim for

_MAX_ELEMENTS = 1 << 22
# From a short sentence to seconds of audio: a front end may need a whole window before it gives anything.
_TARGETS = (16, 64, 256, 2048, 16384, 65536)


def elements(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes.values())


def candidates(ports: Sequence[Port], fixed: Mapping[str, tuple[int, ...]]) -> list[Shapes]:
    """Allowed shapes for every input, most telling first. Not all need run: a program may tie sizes together.

    `fixed` has the shapes of the inputs that the user gave.
    """
    picks: list[_Pick] = [
        lambda default, axis, rank: default,
        # Sizes that differ between axes show a swap, and odd ones show how a stride rounds.
        lambda default, axis, rank: default + (1 if axis == 0 and rank > 1 else 9 - 2 * min(rank - 1 - axis, 3)),
        lambda default, axis, rank: 2 * default if default > 4 else 5,
        lambda default, axis, rank: default // 2,
        lambda default, axis, rank: default - 3,
        *(_aiming_at(target) for target in _TARGETS),
        lambda default, axis, rank: 1,
    ]
    listed = [port for port in ports if port.feature.enumerated and not port.type.is_static]
    rows = _rows(listed, fixed)
    found: list[Shapes] = []
    if fixed:
        picks.insert(0, lambda default, axis, rank: _like(fixed, ports, axis, rank) or default)
    for number in range(max(len(picks), len(rows))):
        row, pick = rows[number % len(rows)], picks[number % len(picks)]
        shapes = {port.name: fixed.get(port.name) or row.get(port.name) or _shape(port, pick) for port in ports}
        if shapes not in found and (not found or elements(shapes) <= max(_MAX_ELEMENTS, 4 * elements(found[0]))):
            found.append(shapes)
    return found


def _aiming_at(target: int) -> _Pick:
    return lambda default, axis, rank: default if axis == 0 and rank > 1 and target > _TARGETS[0] else target


def _like(fixed: Mapping[str, tuple[int, ...]], ports: Sequence[Port], axis: int, rank: int) -> int | None:
    """The size of a flexible axis of a given input that an axis most likely has to equal."""
    sizes = [
        (other != axis, -other, fixed[port.name][other])
        for port in ports
        if port.name in fixed
        for other in range(port.type.rank)
        if port.type.shape[other] is None and (other == 0) == (axis == 0)
    ]
    return min(sizes)[2] if sizes else None


def _shape(port: Port, pick: _Pick) -> tuple[int, ...]:
    ranges = port.feature.ranges or [(1, None)] * port.type.rank
    shape = []
    for axis, (size, default, (low, high)) in enumerate(zip(port.type.shape, port.default_shape, ranges, strict=False)):
        aim = max(pick(default, axis, port.type.rank), low, 1)
        shape.append(size if size is not None else aim if high is None else min(aim, high))
    return tuple(shape)


def _rows(ports: Sequence[Port], fixed: Mapping[str, tuple[int, ...]]) -> list[Shapes]:
    """Enumerated shapes: the default, then the others from the smallest up."""
    lists = {port.name: port.feature.enumerated or () for port in ports}
    count = max(map(len, lists.values()), default=1)
    rows = [{name: shapes[number % len(shapes)] for name, shapes in lists.items()} for number in range(count)]
    rows = [row for row in rows if all(fixed.get(name, shape) == shape for name, shape in row.items())] or rows
    return sorted(rows, key=lambda row: (any(row[p.name] != p.default_shape for p in ports), elements(row)))
