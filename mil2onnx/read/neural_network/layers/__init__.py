"""The translation of every kind of layer, a module per family. `p` is always the message of a layer's parameters."""

from . import (  # noqa: F401 - each fills the table
    activation,
    control,
    conv,
    custom,
    elementwise,
    gather,
    image,
    linear,
    normalization,
    pool,
    random,
    recurrent,
    reduction,
    shape,
    slicing,
    suppression,
    tensor,
)
