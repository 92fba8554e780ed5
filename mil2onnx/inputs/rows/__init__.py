"""The rows that a classical model is verified on: each category, missing values, and both sides of each threshold."""

from .maker import RowMaker

__all__ = ["RowMaker"]
