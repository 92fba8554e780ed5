"""Trees, linear models, SVMs, nearest neighbours, and the steps that prepare their features."""

from . import linear, steps, trees  # noqa: F401 - they fill the table of readers
from .stage import FORMAT, READERS, column_inputs

__all__ = ["FORMAT", "READERS", "column_inputs"]
