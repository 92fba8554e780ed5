"""Matrix products."""

from ..schema import Family, flag, operand, optional, text, variadic
from ..traits import MULTIPLIES, NONE, ROUNDED, WRAPS
from ..types import IOS18

op = Family("linear")

op("einsum", [variadic("values"), text("equation")], MULTIPLIES | WRAPS, ROUNDED)
op("linear", ["x", operand("weight"), optional("bias")], MULTIPLIES | WRAPS, ROUNDED)
op("matmul", ["x", "y", flag("transpose_x", False), flag("transpose_y", False)], MULTIPLIES | WRAPS, ROUNDED)
op("scaled_dot_product_attention", ["query", "key", "value", optional("attn_mask")], NONE, ROUNDED, since=IOS18)
