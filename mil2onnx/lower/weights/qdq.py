"""Whether a source is one for QuantizeLinear and DequantizeLinear."""

from ...mil.ir import Program
from ...weights.blocks import has_zero_points
from ...weights.constexpr import decoded_weights
from ...weights.recipes import Affine
from ..older_forms import BLOCKS_SINCE


def fits_qdq(program: Program, opset: int) -> bool:
    """Whether it has integer weights or activations, and this opset's nodes can take all such weights."""
    bodies = [function.body for function in program.functions.values()]
    weights = (weight for body in bodies for weight in decoded_weights(body).values())
    integers = [weight for weight in weights if isinstance(weight, Affine) and has_zero_points(weight)]
    if opset < BLOCKS_SINCE and not all(map(_has_one_axis_of_scales, integers)):
        return False
    return bool(integers) or any(op.kind == "quantize" for body in bodies for op in body.walk())


def _has_one_axis_of_scales(weight: Affine) -> bool:
    sizes = zip(weight.scale.type.dims, weight.type.dims, strict=True)
    return [count == size for count, size in sizes if count > 1] in ([], [True])
