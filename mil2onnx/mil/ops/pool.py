"""Pools over one to three spatial axes."""

from ..schema import Family, choice, data, flag, integers
from ..traits import EXACT, PICKS, POOLS, ROUNDED
from .conv import PAD_TYPES

op = Family("pool")

_POOL = [
    data("x"),
    integers("kernel_sizes"),
    integers("strides", None),
    choice("pad_type", PAD_TYPES),
    integers("pad", None),
    flag("ceil_mode", False),
]

op("avg_pool", [*_POOL, flag("exclude_padding_from_average", False)], POOLS, ROUNDED)
op("l2_pool", _POOL, POOLS, ROUNDED)
op("max_pool", _POOL, POOLS | PICKS, EXACT)
