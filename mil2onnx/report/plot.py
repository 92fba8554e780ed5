"""The error of each value against its depth in the network, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .markup import error_text, text

_WIDTH, _HEIGHT = 920, 320
_LEFT, _TOP, _BOTTOM = 56, 14, 44  # margins
_FLOOR = -9  # the exponent at which no error at all is drawn
_X_STEPS = 5


def depth_plot(points: Sequence[Mapping[str, Any]], limit: float, faulty_name: str | None) -> str:
    """`points` is the `depth` of a verdict's JSON."""
    last_position = max(1, *(point["position"] for point in points))
    marks = [*_error_axis(), *_position_axis(last_position), *_limit_line(limit)]
    # The fault is drawn last, so that nothing covers it.
    for point in sorted(points, key=lambda point: point["name"] == faulty_name):
        look = 'class="fault" r="5"' if point["name"] == faulty_name else 'r="2.5"'
        x, y = _x(point["position"], last_position), _y(point["error"])
        title = text(f"{point['kind']} {point['name']}: {error_text(point['error'])}")
        marks.append(f'<circle {look} cx="{x}" cy="{y}"><title>{title}</title></circle>')
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Relative error by op">{"".join(marks)}</svg>'


def _x(position: float, last_position: int) -> float:
    return round(_LEFT + 8 + position / last_position * (_WIDTH - _LEFT - 28), 1)


def _y(error: float | None) -> float:
    exponent = 0 if error is None else min(math.log10(max(error, 10.0**_FLOOR)), 0)
    return round(_TOP + exponent / _FLOOR * (_HEIGHT - _TOP - _BOTTOM), 1)


def _error_axis() -> Iterator[str]:
    end_labels = {0: "≥ 1", _FLOOR: f"≤ 1e{_FLOOR}"}
    for exponent in range(_FLOOR, 1):
        y, label = _y(10.0**exponent), end_labels.get(exponent, f"1e{exponent}")
        yield f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{label}</text>'


def _position_axis(last_position: int) -> Iterator[str]:
    for position in sorted({round(last_position * step / _X_STEPS) for step in range(_X_STEPS + 1)}):
        yield f'<text x="{_x(position, last_position)}" y="{_HEIGHT - 24}" text-anchor="middle">{position:,}</text>'
    yield f'<text x="{_WIDTH / 2}" y="{_HEIGHT - 4}" text-anchor="middle">op number in the source</text>'


def _limit_line(limit: float) -> Iterator[str]:
    y = _y(limit)
    yield f'<line class="limit" x1="{_LEFT}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>'
    yield f'<text x="{_LEFT + 4}" y="{y - 5}">limit for outputs</text>'
