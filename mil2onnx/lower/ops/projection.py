"""`linear`: where nearly all of a large model's time goes, so it has a kernel for each `--weights` mode."""

from ...mil.types import is_float
from ..graph import Graph, Tensor
from ..registry import lowers


@lowers("linear")
def linear(g: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not is_float(x.dtype):
        product = g.MatMul(x, g.Transpose(g.cast(weight, x.dtype)))
        return product if bias is None else g.Add(product, g.cast(bias, x.dtype))
    weight, bias = g.cast(weight, x.dtype), bias and g.cast(bias, x.dtype)
    # Gemm takes the weight as MIL stores it. For MatMul it would be transposed at every load.
    if x.rank == 2:
        return g.Gemm(x, weight, bias, transB=1)
    outputs, inputs = weight.sizes
    assert outputs is not None and inputs is not None
    product = g.Gemm(g.Reshape(x, [-1, inputs]), weight, bias, transB=1)
    leading = x.sizes[:-1]
    if leading.count(None) <= 1 and 0 not in leading:
        return g.Reshape(product, [-1 if size is None else size for size in leading] + [outputs])
    return g.Reshape(product, g.Concat(g.Shape(x, end=-1), [outputs], axis=0), allowzero=1)
