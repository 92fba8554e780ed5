"""The description of every op, a module per family."""

from ..schema import SCHEMAS
from ..traits import Trait
from . import (  # noqa: F401 - each fills the table
    activation,
    classical,
    constexpr,
    control,
    conv,
    elementwise,
    extensions,
    gather,
    image,
    linear,
    normalization,
    pipeline,
    pool,
    quantization,
    random,
    recurrent,
    reduction,
    shape,
    state,
    tensor,
)

__all__ = ["SCHEMAS", "kinds_with"]


def kinds_with(traits: Trait) -> tuple[str, ...]:
    """The ops that have any of these traits."""
    return tuple(kind for kind, schema in SCHEMAS.items() if schema.traits & traits)
