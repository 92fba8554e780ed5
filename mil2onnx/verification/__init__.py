"""Judges a converted model against the reference interpreter, and locates what is wrong with one that fails."""

from .blame import Converter
from .datasets import write_test_data
from .html import html_report
from .judge import verify
from .verdict import Verdict, printable

__all__ = ["Converter", "Verdict", "html_report", "printable", "verify", "write_test_data"]
