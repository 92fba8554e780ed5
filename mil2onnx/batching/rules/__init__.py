"""The batching rules, a module for each family of ops."""

from . import (  # noqa: F401 - each fills the table
    axes,
    control,
    elementwise,
    examples,
    gather,
    linear,
    pipeline,
    recurrent,
    reshapes,
    slices,
    state,
    tensor,
)
