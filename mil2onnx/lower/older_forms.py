"""How a node of the default opset is written in an older one, and which nodes cannot be.

A form returns the tensor that replaces the node's result. Or it returns None, and the node stays, with any change that
the form made to it. A form may itself use nodes of the default opset.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from .graph import Graph, Node, Tensor
from .helpers.arithmetic import scaled, shifted
from .helpers.sizes import integers
from .helpers.views import PAST_END
from .weights.encodings import SCATTER_ADDS_SINCE

_Form: TypeAlias = Callable[..., Tensor | None]

# For each op: the first opset that has its newest form, and the function that writes the older one.
FORMS: dict[str, tuple[int, _Form]] = {}
FOUR_BITS_SINCE = BLOCKS_SINCE = 21
_SCATTER_MODES_SINCE = {"add": SCATTER_ADDS_SINCE, "mul": 16, "max": 18, "min": 18}


@dataclass(frozen=True)
class Need:
    opset: int
    feature: str


def need_of(node: Node) -> Need | None:
    """What the node needs that has no older form."""
    if node.op_type == "GridSample":
        return Need(16, "GridSample")
    if mode := node.attributes.get("reduction"):
        return Need(_SCATTER_MODES_SINCE[mode], f"{node.op_type} with '{mode}'")
    if node.op_type == "DequantizeLinear" and "block_size" in node.attributes:
        return Need(BLOCKS_SINCE, "DequantizeLinear in blocks")
    return None


def _before(opset: int, op_types: str) -> Callable[[_Form], _Form]:
    def register(form: _Form) -> _Form:
        FORMS.update(dict.fromkeys(op_types.split(), (opset, form)))
        return form

    return register


@_before(20, "Gelu")
def _gelu(g: Graph, node: Node, x: Tensor) -> Tensor:
    """Spelled as PyTorch exports it, which runtimes fuse."""
    if node.attributes.get("approximate") != "tanh":
        return scaled(g, g.Mul(x, shifted(g, g.Erf(g.Div(x, g.like(x, math.sqrt(2)))), 1)), 0.5)
    wide = g.cast(x, "fp32")  # the cube overflows fp16
    cubic = g.Add(wide, scaled(g, g.Pow(wide, g.like(wide, 3)), 0.044715))
    gate = shifted(g, g.Tanh(scaled(g, cubic, math.sqrt(2 / math.pi))), 1)
    return g.cast(g.Mul(scaled(g, wide, 0.5), gate), x.dtype)


@_before(20, "GridSample")
def _grid_sample(g: Graph, node: Node, *_: Tensor) -> None:
    if node.attributes["mode"] == "linear":
        node.attributes["mode"] = "bilinear"


@_before(19, "DequantizeLinear")
def _dequantize(g: Graph, node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor | None:
    if scale.dtype == "fp32":
        return None
    return g.cast(g.DequantizeLinear(x, g.cast(scale, "fp32"), zero, **node.attributes), scale.dtype)


@_before(18, "BitwiseOr")
def _bitwise_or(g: Graph, node: Node, x: Tensor, y: Tensor) -> Tensor:
    """It joins the planes of 5 bits, which share no bit. ONNX Runtime could not add bytes in those days."""
    return g.cast(g.Add(g.cast(x, "int32"), g.cast(y, "int32")), x.dtype)


@_before(18, "Pad")
def _pad(
    g: Graph, node: Node, x: Tensor, amounts: Tensor, value: Tensor | None = None, axes: Tensor | None = None
) -> Tensor | None:
    """Only `workarounds.keep_pad_apart` lists axes, and it lists them all. A Reshape has the same effect."""
    if axes is None:
        return None
    return g.Reshape(g.Pad(x, amounts, value, **node.attributes), [0] * len(integers(axes) or ()))


@_before(18, "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare")
def _reduce(g: Graph, node: Node, x: Tensor, axes: Tensor | None = None) -> None:
    if axes is not None:
        listed = integers(axes)
        assert listed is not None
        node.attributes["axes"] = listed
        del node.inputs[1]


@_before(18, "Split")
def _split(g: Graph, node: Node, *_: Tensor) -> None:
    node.attributes.pop("num_outputs", None)


@_before(17, "LayerNormalization")
def _layer_norm(g: Graph, node: Node, x: Tensor, gamma: Tensor, beta: Tensor | None = None) -> Tensor:
    """Spelled as runtimes fuse it. The statistics are in fp32, as the op takes them."""
    wide, axes = g.cast(x, "fp32"), range(node.attributes["axis"], 0)
    centred = g.Sub(wide, g.ReduceMean(wide, axes, keepdims=1))
    variance = g.ReduceMean(g.Pow(centred, g.like(wide, 2)), axes, keepdims=1)
    deviation = g.Sqrt(g.Add(variance, g.like(wide, node.attributes["epsilon"])))
    result = g.Mul(g.cast(g.Div(centred, deviation), x.dtype), gamma)
    return result if beta is None else g.Add(result, beta)


@_before(15, "Shape")
def _shape(g: Graph, node: Node, x: Tensor) -> Tensor | None:
    if not node.attributes:
        return None
    return g.Slice(g.Shape(x), [node.attributes.get("start", 0)], [node.attributes.get("end", PAST_END)])


@_before(14, "Reshape")
def _reshape(g: Graph, node: Node, x: Tensor, shape: Tensor) -> Tensor | None:
    """A size of 0 would be copied from the operand. So the first is asked for as -1, and the rest as 1 and expanded."""
    if not node.attributes.pop("allowzero", 0):
        return None
    sizes = integers(shape)
    if sizes is not None:
        return g.Expand(g.like(x, 0), shape) if 0 in sizes else None
    is_zero = g.Equal(shape, 0)
    zeros = g.cast(is_zero, "int64")
    stand_ins = g.Where(g.Equal(g.CumSum(zeros, 0), 1), g.const(-1, "int64"), g.const(1, "int64"))
    return g.Expand(g.Reshape(x, g.Where(is_zero, stand_ins, shape)), g.Sub(g.const(1, "int64"), zeros))


@_before(14, "Trilu")
def _trilu(g: Graph, node: Node, x: Tensor, diagonal: Tensor) -> Tensor:
    rows, columns = (g.Range(0, g.Gather(g.Shape(x), axis), 1) for axis in (-2, -1))
    offsets = g.Sub(columns, g.Unsqueeze(rows, [1]))
    is_cut = g.Less(offsets, diagonal) if node.attributes["upper"] else g.Greater(offsets, diagonal)
    return g.Where(is_cut, g.like(x, 0), x)
