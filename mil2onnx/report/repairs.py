"""How every report lists the exporter's mistakes that reading has repaired."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from ..mil.description import Repair
from .formatting import printable

_DESCRIPTIONS = {
    "infinite_mask": "a mask was multiplied by an infinity, which gives NaN; a large finite number takes its place",
    "expanded_axis": "a tile had a count of -1 / size, from expand(..., -1); that axis is kept as it is",
    "select_shape": "a select was declared smaller than its condition; it has the shape that they broadcast to",
    "narrow_integers": "sizes or indices were held in 16 bits, where they can wrap; they keep their 32",
}


def repairs_json(repairs: Iterable[Repair]) -> list[dict[str, str]]:
    return [asdict(repair) | {"description": _DESCRIPTIONS.get(repair.kind, repair.kind)} for repair in repairs]


def repair_sentences(repairs: Iterable[Mapping[str, str]]) -> list[str]:
    """One for each kind, from `repairs_json`."""
    by_description: dict[str, list[Mapping[str, str]]] = {}
    for repair in repairs:
        by_description.setdefault(repair["description"], []).append(repair)
    sentences = []
    for description, (first, *others) in by_description.items():
        more = f" and {len(others)} more" if others else ""
        sentences.append(printable(f"'{first['name']}' ({first['where']}){more}: {description}"))
    return sentences
