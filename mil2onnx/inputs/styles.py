"""The kinds of made-up input. Each brings out other faults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    name: str
    scale: float = 1.0
    is_signed: bool = True
    is_smooth: bool = False  # neighbouring elements are alike, as in sound and pictures
    reach: float = 1.0  # the share of its valid range that an index uses
    is_padded: bool = False  # masks and lengths leave out a tail
    has_history: bool = False  # states start filled
    omits_optional: bool = False
    has_silence: bool = False  # a stretch of zeros, on which an epsilon decides the result
    is_extreme: bool = False
    confidence: float = 0.25  # a detector's threshold: noise seldom holds anything that passes the usual one


STYLES = (
    Style("normal", is_padded=True, has_history=True, confidence=1e-3),
    Style("small", scale=0.1, is_smooth=True, omits_optional=True),
    Style("positive", is_signed=False, reach=0.1, confidence=1e-5),
    Style("faint", scale=0.003, reach=0.0, has_silence=True, omits_optional=True, is_extreme=True),
    Style("large", scale=8.0, is_padded=True, has_history=True, is_extreme=True, confidence=1e-2),
    Style("large positive", scale=200.0, is_signed=False, reach=0.0, is_extreme=True, confidence=0.0),
)


def styles_in_order(is_lossy: bool) -> list[Style]:
    """A batch of styles, and two more for when those prove nothing.

    A lossy mode is held to its limit on ordinary values, so its first batch has no extreme ones.
    """
    preferred = [style for style in STYLES if not (is_lossy and style.is_extreme)]
    first_batch = [preferred[number % len(preferred)] for number in range(len(STYLES))]
    return [*first_batch, *STYLES, *STYLES]
