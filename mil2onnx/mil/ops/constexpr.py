"""Compressed weights."""

from ..schema import Family, Parameter, Result, integer, integers, like, named_by, optional, text
from ..traits import DECOMPRESSES, ROUNDED
from ..types import IOS16, IOS18

op = Family("constexpr")

# `shape` marks the older form, whose indices or mask are packed bytes. It occurs in every opset from ios16.
_PACKED_SHAPE = integers("shape", None)
_VECTOR_AXIS = integer("vector_axis", None)


def _weight(kind: str, parameters: list[str | Parameter], results: list[Result], since: int) -> None:
    op(f"constexpr_{kind}", parameters, DECOMPRESSES, ROUNDED, results=results, since=since)


_weight("cast", ["source_val", text("output_dtype")], [named_by("output_dtype")], IOS16)
_weight("affine_dequantize", ["quantized_data", "zero_point", "scale", integer("axis")], [like("scale")], IOS16)
_weight("lut_to_dense", ["indices", "lut", _PACKED_SHAPE, _VECTOR_AXIS], [like("lut")], IOS16)
_weight("sparse_to_dense", ["nonzero_data", "mask", _PACKED_SHAPE], [like("nonzero_data")], IOS16)
_weight("blockwise_shift_scale", ["data", "scale", optional("offset")], [like("scale")], IOS18)
_weight(
    "lut_to_sparse",
    ["indices_mask", "indices_nonzero_data", "lut", _VECTOR_AXIS],
    [like("indices_mask"), like("lut")],
    IOS18,
)
_weight(
    "sparse_blockwise_shift_scale",
    ["data_mask", "nonzero_data", "scale", optional("offset")],
    [like("data_mask"), like("scale")],
    IOS18,
)
