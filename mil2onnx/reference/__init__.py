"""The NumPy interpreter that says what a program means. It shares no arithmetic with the converter."""

from .interpreter import run

__all__ = ["run"]
