"""Convolutions over one to three spatial axes."""

from ..schema import Family, choice, data, integer, integers, operand, optional
from ..traits import MULTIPLIES, ROUNDED

op = Family("conv")

PAD_TYPES = "valid custom same same_lower"
_CONV = [
    data("x"),
    operand("weight"),
    optional("bias"),
    integers("strides", None),
    choice("pad_type", PAD_TYPES, "valid"),
    integers("pad", None),
    integers("dilations", None),
    integer("groups", 1),
]
# Apple also names the type `lut`, but no parameter that could hold its table.
_QUANTIZATION = [
    choice("quantization_type", "linear"),
    integer("nbits", 8),
    operand("quant_scale"),
    operand("quant_bias"),
]

op("conv", _CONV, MULTIPLIES, ROUNDED)
op("conv_quantized", [*_CONV, *_QUANTIZATION], MULTIPLIES, ROUNDED)
op("conv_transpose", [*_CONV, integers("output_shape", None)], MULTIPLIES, ROUNDED)
