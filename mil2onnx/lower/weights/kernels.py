"""The operands of the integer kernels. Each is stored once, however many layers and embeddings read it."""

from dataclasses import dataclass

from ...mil.constants import Constant
from ...weights import algebra, blocks, integers
from ...weights.recipes import Affine
from ..graph import Graph, Tensor
from .encodings import encode
from .plan import Form

_LONGEST_EXACT_BLOCK = 128


def integer_weight(g: Graph, weight: Constant) -> integers.InBlocks:
    """The weight itself if the kernels can take its integers, and otherwise the nearest that they can take."""
    is_kept = blocks.exact_block_size(weight) is not None or g.options.mode.uses_qdq
    if is_kept and isinstance(stored_form := g.model.plan.stored(weight), Affine):
        return integers.InBlocks(stored_form)
    return g.once((weight, "rounded"), lambda: integers.in_blocks(weight, g.model.plan.care.longest_block))


@dataclass(frozen=True)
class Blocks:
    """For MatMulNBits: weight = scales * (data - zero), where zero is half the range unless it is given."""

    bits: int
    size: int
    data: Tensor  # [outputs, blocks, bytes in a block]
    scales: Tensor  # [outputs, blocks]
    zeros: Tensor | None


def block_operands(g: Graph, weight: Constant) -> Blocks:
    def make() -> Blocks:
        affine, name = integer_weight(g, weight).integers, f"{g.model.scope}/weight"
        is_exact = g.model.plan.form(weight) is Form.BLOCKS
        size = blocks.exact_block_size(affine, _LONGEST_EXACT_BLOCK if is_exact else g.model.plan.care.longest_block)
        assert size is not None
        outputs, inputs = weight.type.dims
        data = g.initializer(blocks.unsigned_blocks(affine.data, size), f"{name}/data")
        scales = _spread(g.root, encode(g.root, affine.scale, f"{name}/scale"), affine.scale, outputs, inputs // size)
        offsets = blocks.zero_points(affine, size)
        zeros = None if offsets is None else g.initializer(offsets, f"{name}/offset")
        return Blocks(blocks.bits(affine), size, data, scales, zeros)

    return g.once((weight, "blocks"), make)


def _spread(g: Graph, tensor: Tensor, table: Constant, rows: int, columns: int) -> Tensor:
    """A table repeated to this shape, by nodes that are folded at load: the file keeps the source's size."""
    have_rows, have_columns = table.type.dims
    if (have_rows, have_columns) == (rows, columns):
        return tensor.shaped((rows, columns))
    apart = g.Reshape(tensor, [have_rows, 1, have_columns, 1])
    repeated = g.Expand(apart, [have_rows, rows // have_rows, have_columns, columns // have_columns])
    return g.Reshape(repeated, [rows, columns]).shaped((rows, columns))


@dataclass(frozen=True)
class Columns:
    """For DequantizeLinear. Providers fuse it only when it feeds a MatMul directly, so the weight is transposed."""

    size: int  # of a block
    data: Tensor  # [inputs, outputs]
    scales: Tensor  # [blocks, outputs]
    zeros: Tensor | None

    def dequantized(self, g: Graph) -> Tensor:
        if self.size < (self.data.sizes[0] or 0):
            return g.DequantizeLinear(self.data, self.scales, self.zeros, axis=0, block_size=self.size)
        return g.DequantizeLinear(self.data, self.scales, self.zeros, axis=1)


def column_operands(g: Graph, weight: Constant) -> Columns:
    def make() -> Columns:
        affine, name = integer_weight(g, weight).integers, f"{g.model.scope}/weight"
        (outputs, inputs), count = weight.type.dims, affine.scale.type.dims[1]
        # An initializer of the result's type, so that providers can fuse without folding anything first.
        scale = blocks.spread(algebra.transpose(affine.scale, (1, 0)), count, outputs, "fp32")
        scales = g.initializer(_vector_if_single(scale), f"{name}/scale")
        zeros = None
        if affine.offset is not None:
            offsets = blocks.spread(algebra.transpose(affine.offset, (1, 0)), count, outputs, affine.offset.type.dtype)
            zeros = g.initializer(_vector_if_single(offsets), f"{name}/offset")
        data = g.initializer(algebra.transpose(affine.data, (1, 0)), f"{name}/data")
        return Columns(inputs // count, data, scales, zeros)

    return g.once((weight, "columns"), make)


def _vector_if_single(table: Constant) -> Constant:
    count, outputs = table.type.dims
    return algebra.reshape(table, (outputs,)) if count == 1 else table
