"""The shapes to try for flexible inputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from ..mil.signature import Port
from ..mil.sizes import Outline
from . import bounds

Shapes: TypeAlias = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class _Axis:
    """A flexible axis of an input."""

    default: int
    is_batch: bool  # the first of several axes, where some input has a later one that is flexible too
    order: int  # among its input's flexible axes other than the batch
    is_last: bool  # of those


# Says what size to aim at. A program may tie sizes together, so a rule treats like axes of different inputs alike.
_Rule: TypeAlias = Callable[[_Axis], int]


def _aiming_at(target: int) -> _Rule:
    return lambda axis: axis.default if axis.is_batch else target


_RULES: tuple[_Rule, ...] = (
    lambda axis: axis.default,
    # Sizes that differ between axes show a swap, and odd ones show how a stride rounds.
    lambda axis: axis.default + (1 if axis.is_batch else 7 + 2 * axis.order),
    lambda axis: 2 * axis.default if axis.default > 4 else 5,
    lambda axis: axis.default // 2,
    lambda axis: axis.default + 11 if axis.is_last else axis.default,
    lambda axis: axis.default - 3,
    *map(_aiming_at, bounds.TARGET_SIZES),
    lambda axis: axis.default + 1 if axis.is_batch else axis.default,
    lambda axis: 1,
)


def elements(shapes: Mapping[str, tuple[int, ...]]) -> int:
    return sum(math.prod(shape) for shape in shapes.values())


def longest_axis(shapes: Mapping[str, tuple[int, ...]]) -> int:
    return max((size for shape in shapes.values() for size in shape), default=1)


def longest_flexible(ports: Sequence[Port], shapes: Shapes) -> int:
    sizes = [pair for port in ports for pair in zip(shapes[port.name], port.type.shape, strict=True)]
    return max([1, *(size for size, declared in sizes if declared is None)])


def shapes_to_try(ports: Sequence[Port], user_shapes: Shapes) -> list[Shapes]:
    """Allowed shapes for every input, most telling first. The program need not run on all of them."""
    has_batch = any(None in port.type.shape[1:] for port in ports)
    rules = (_like_users(ports, user_shapes, has_batch), *_RULES)
    enumerated = _enumerated(
        [port for port in ports if port.feature.enumerated and not port.type.is_static], user_shapes
    )
    choices: list[Shapes] = []
    for number in range(max(len(rules), len(enumerated))):
        rule, listed = rules[number % len(rules)], enumerated[number % len(enumerated)]
        shapes = {
            port.name: user_shapes.get(port.name) or listed.get(port.name) or _shape(port, rule, has_batch)
            for port in ports
        }
        if not choices or (shapes not in choices and _fits_memory(shapes, choices[0])):
            choices.append(shapes)
    return choices


def largest_shape(port: Port) -> Outline:
    """The upper bound of each axis. None where there is none."""
    feature = port.feature
    if port.type.is_static:
        return port.type.shape
    if feature.enumerated:
        return tuple(map(max, zip(*feature.enumerated, strict=True)))
    return tuple(high for _, high in feature.ranges) if feature.ranges else port.type.shape


def stretched(ports: Sequence[Port], length: int) -> Shapes:
    """Every flexible axis but the batch as near to `length` as its range allows."""
    has_batch = any(None in port.type.shape[1:] for port in ports)
    return {port.name: _shape(port, _aiming_at(length), has_batch) for port in ports}


def beyond_ranges(ports: Sequence[Port], user_shapes: Shapes) -> list[Shapes]:
    """Shapes that are larger than the declared ranges allow, from the smallest up."""
    unbounded = [replace(port, feature=replace(port.feature, ranges=None)) for port in ports]
    choices = []
    for length in bounds.TARGET_SIZES:
        shapes = stretched(unbounded, length) | user_shapes
        is_beyond = shapes != stretched(ports, length) | user_shapes
        if is_beyond and elements(shapes) <= bounds.MOST_INPUT_ELEMENTS:
            choices.append(shapes)
    return choices


def _fits_memory(shapes: Shapes, first: Shapes) -> bool:
    return elements(shapes) <= max(bounds.MOST_INPUT_ELEMENTS, bounds.MOST_INPUT_GROWTH * elements(first))


def _like_users(ports: Sequence[Port], user_shapes: Shapes, has_batch: bool) -> _Rule:
    """The size of the like axis in an input that the user gave."""
    sizes = {}
    for port in ports:
        if shape := user_shapes.get(port.name):
            for position, axis in _flexible_axes(port, has_batch).items():
                sizes[axis.is_batch, axis.order] = shape[position]
    return lambda axis: sizes.get((axis.is_batch, axis.order), axis.default)


def _flexible_axes(port: Port, has_batch: bool) -> dict[int, _Axis]:
    """By position."""
    axes = {}
    positions = [position for position, size in enumerate(port.type.shape) if size is None]
    if has_batch and 0 in positions:
        positions.remove(0)
        axes[0] = _Axis(port.default_shape[0], is_batch=True, order=0, is_last=False)
    for order, position in enumerate(positions):
        is_last = position == positions[-1]
        axes[position] = _Axis(port.default_shape[position], is_batch=False, order=order, is_last=is_last)
    return axes


def _shape(port: Port, rule: _Rule, has_batch: bool) -> tuple[int, ...]:
    shape = list(port.default_shape)
    for position, axis in _flexible_axes(port, has_batch).items():
        low, high = port.feature.ranges[position] if port.feature.ranges else (1, None)
        size = max(rule(axis), low, 1)
        shape[position] = size if high is None else min(size, high)
    return tuple(shape)


def _enumerated(ports: Sequence[Port], user_shapes: Shapes) -> list[Shapes]:
    """The listed shapes that go together: the default, then the others from the smallest up. There is at least one."""
    lists = {port.name: port.feature.enumerated or () for port in ports}
    count = max(map(len, lists.values()), default=1)
    choices = [{name: shapes[number % len(shapes)] for name, shapes in lists.items()} for number in range(count)]

    def fits_users(shapes: Shapes) -> bool:
        return all(user_shapes.get(name, shape) == shape for name, shape in shapes.items())

    def rank(shapes: Shapes) -> tuple[bool, int]:
        return any(shapes[port.name] != port.default_shape for port in ports), elements(shapes)

    return sorted(list(filter(fits_users, choices)) or choices, key=rank)
