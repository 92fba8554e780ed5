"""The NumPy interpreter that says what a program means. It shares no arithmetic with the converter."""

from .interpreter import Tap, run
from .values import Arithmetic

__all__ = ["Arithmetic", "Tap", "run"]
