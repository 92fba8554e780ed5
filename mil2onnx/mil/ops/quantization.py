"""Affine quantization of computed values."""

from ..schema import Family, data, integer, like, named_by, operand, optional, text
from ..traits import JUMPS, NONE, ROUNDED
from ..types import IOS17

op = Family("quantization")

_AFFINE = [data("input"), optional("zero_point"), operand("scale"), integer("axis", None)]

op("dequantize", _AFFINE, NONE, ROUNDED, results=[like("scale")], since=IOS17)
op("quantize", [*_AFFINE, text("output_dtype")], JUMPS, ROUNDED, results=[named_by("output_dtype")], since=IOS17)
