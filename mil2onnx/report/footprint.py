"""A converted model's memory and slow kernels, in words."""

from ..lower.footprint import CopiedCache, Footprint, Slowdown
from ..options import Options
from .formatting import size_text

_SLOWDOWNS = {
    Slowdown.EXPANDED_FOR_FEW_TOKENS: (
        "some weights are expanded on every call, which is slow for a few tokens. "
        '`weights="compact"` is faster and larger; `weights="int8"` with `target="ort"` is faster and lossy'
    ),
    Slowdown.INTEGERS_FOR_MANY_TOKENS: (
        "for many tokens, these integer kernels can be slower than fp32 on x86 without VNNI. "
        '`target="avx2"` has one that is faster there, and coarser'
    ),
}


def notes(footprint: Footprint, options: Options) -> list[str]:
    lines = [f"{_changes(options, other)} would take about {size_text(size)}" for other, size in footprint.leaner]
    if footprint.exact_layers:
        counted = f"layers that are too sensitive for 8 bits, and stay exact: {footprint.exact_layers}"
        lines.append(f"{counted}. A wider `tolerance` leaves fewer, and is faster")
    if footprint.copied_caches:
        lines.append(_copying_note(footprint.copied_caches))
    return lines + [_SLOWDOWNS[slowdown] for slowdown in footprint.slowdowns]


def _copying_note(caches: tuple[CopiedCache, ...]) -> str:
    first, *others = caches
    more = f" and {len(others)} more" if others else ""
    if first.writer is None:
        why = 'it is a plain input. `format="genai"` updates it in place'
    elif first.writer.kind == "update_cache":
        why = "its new positions are found, but other ops need all of it before or after they are written"
    else:
        place = f"{first.writer!r} ({first.writer.where})"
        why = f"{place} is not recognised as a slice, a scatter or a one-hot blend of its new positions"
    return f"each call copies the KV cache '{first.name}'{more}: {why}"


def _changes(options: Options, other: Options) -> str:
    changed = [name for name in ("weights", "target") if getattr(options, name) != getattr(other, name)]
    return " with ".join(f'`{name}="{getattr(other, name)}"`' for name in changed)
