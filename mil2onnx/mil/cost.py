"""How much arithmetic an op does, and how a function's weights are stored."""

import collections
import math
from collections.abc import Iterable

from .ir import Function, Op, Value
from .sizes import Dim, outline_of
from .traits import Trait
from .types import BITS


def elements(shape: Iterable[Dim | None], unknown: int = 1) -> int:
    return math.prod(unknown if size is None else size for size in outline_of(shape))


def multiplications(op: Op, unknown: int = 1) -> int:
    """Multiply-adds in products, convolutions and recurrences. Other ops count as none."""

    def size(value: Value, part: slice = slice(None)) -> int:
        return elements(value.shape[part], unknown)

    match op.kind:
        case "linear" | "conv" | "conv_quantized":
            return size(op.output) * size(op["weight"], slice(1, None))
        case "conv_transpose":
            return size(op["x"]) * size(op["weight"], slice(1, None))
        case "matmul":
            inner = slice(-2, -1) if op.settings["transpose_x"] and op["x"].rank > 1 else slice(-1, None)
            return size(op.output) * size(op["x"], inner)
        case "einsum":
            terms = op.settings["equation"].replace(" ", "").partition("->")[0].split(",")
            sizes: dict[str, int] = {}
            for term, value in zip(terms, op.many("values"), strict=False):
                for label, dim in zip(term, value.shape, strict=False):
                    sizes[label] = max(sizes.get(label, 1), dim or unknown)
            return math.prod(sizes.values())
        case "scaled_dot_product_attention":
            return (size(op["query"]) + size(op.output)) * size(op["key"], slice(-2, -1))
        case "lstm" | "gru" | "rnn":
            return size(op["x"], slice(2)) * sum(size(op[name]) for name in op.inputs if name.startswith("weight"))
    return 0


def _scheme(op: Op) -> str:
    match op.kind:
        case "constexpr_lut_to_dense" | "constexpr_lut_to_sparse":
            table = op["lut"].shape
            entries = (table[-2] if len(table) > 1 else elements(table)) or 1
            sparse = "sparse " if op.kind.endswith("sparse") else ""
            return f"{sparse}{entries.bit_length() - 1}-bit palette"
        case "constexpr_affine_dequantize":
            return f"quantised {op['quantized_data'].dtype}"
        case "constexpr_blockwise_shift_scale":
            return f"quantised {op['data'].dtype}"
        case "constexpr_sparse_blockwise_shift_scale":
            return f"sparse quantised {op['nonzero_data'].dtype}"
        case "constexpr_sparse_to_dense":
            return "sparse"
    return ""


def compression(*functions: Function) -> dict[str, int]:
    """Bytes of constants by scheme, largest first. A plain tensor counts under its element type."""
    schemes = {value.constant: "" for function in functions for value in function.constants()}
    for function in functions:
        for op in function.body.walk():
            if op.has(Trait.DECOMPRESSES):
                schemes.update({value.constant: _scheme(op) for value in op.operands()})
    sizes: collections.Counter[str] = collections.Counter()
    for constant, scheme in schemes.items():
        if constant is not None and BITS[constant.type.dtype]:
            sizes[scheme or constant.type.dtype] += constant.type.nbytes
    return dict(sizes.most_common())
