"""Normalizations."""

from ..schema import Family, integer, integers, number, operand, optional
from ..traits import NONE, NORMALIZES, ROUNDED, Domain

op = Family("normalization")

_AFFINE = [optional("gamma"), optional("beta"), number("epsilon", 1e-5)]

op("batch_norm", ["x", operand("mean"), operand("variance", domain=Domain.POSITIVE), *_AFFINE], NONE, ROUNDED)
op("instance_norm", ["x", *_AFFINE], NORMALIZES, ROUNDED)
op("l2_norm", ["x", number("epsilon", 1e-6)], NORMALIZES, ROUNDED)
op("layer_norm", ["x", integers("axes", None), *_AFFINE], NORMALIZES, ROUNDED)
op(
    "local_response_norm",
    ["x", integer("size"), number("alpha", 1e-4), number("beta", 0.75), number("k", 1.0)],
    NORMALIZES,
    ROUNDED,
)
