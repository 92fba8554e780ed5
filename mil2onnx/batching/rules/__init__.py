"""The batching rules, a module for each family of ops."""

from . import (  # noqa: F401 - each fills the table
    axes,
    batch_axis,
    classical,
    control,
    elementwise,
    gather,
    linear,
    pipeline,
    recurrent,
    reshapes,
    slices,
    state,
    tensor,
)
