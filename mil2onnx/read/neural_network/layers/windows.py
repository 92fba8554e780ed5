"""The padding of convolutions and pools, as MIL's settings."""

from typing import Any

from ..problems import chosen, need

_SIDES_3D = ("Front", "Back", "Top", "Bottom", "Left", "Right")


def borders(message: Any) -> tuple[int, ...]:
    """Top, bottom, left and right."""
    edges = message.borderAmounts
    need(len(edges) in (0, 2), f"the borders need a height and a width, not {len(edges)} entries")
    return tuple(size for edge in edges for size in (edge.startEdgeSize, edge.endEdgeSize)) or (0, 0, 0, 0)


def padding(p: Any) -> dict[str, Any]:
    if p.HasField("same"):
        return {"pad_type": chosen(p.same.asymmetryMode, ["same", "same_lower"], "asymmetry mode")}
    return {"pad_type": "custom", "pad": borders(p.valid.paddingAmounts)}


def padding_3d(p: Any) -> dict[str, Any]:
    pad_type = chosen(p.paddingType, ["custom", "valid", "same"], "padding type")
    if pad_type != "custom":
        return {"pad_type": pad_type}
    pad = tuple(getattr(p, f"customPadding{side}") for side in _SIDES_3D)
    need(min(pad) >= 0, f"the padding {list(pad)} is negative")
    return {"pad_type": pad_type, "pad": pad}


def triple(p: Any, field: str) -> tuple[int, ...]:
    return tuple(getattr(p, f"{field}{axis}") for axis in ("Depth", "Height", "Width"))
