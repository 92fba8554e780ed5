"""How a constant is stored in the file, and the nodes that expand it again.

ONNX Runtime folds those nodes at load, and keeps every intermediate until it has folded them all. So each
encoding uses as few full-size steps as it can, and works in bytes until the last ones.

Fields of less than a byte are stored as bytes, and looked up in a table: ONNX Runtime before 1.23 has no Cast from 4
bits, and its WebGPU build for browsers has none from those, from 16-bit integers or from doubles.
"""

import math

import numpy as np

from ...mil.constants import Constant, Immediate
from ...mil.types import BITS, NUMPY, TensorType
from ...weights import algebra
from ...weights.blocks import has_zero_points
from ...weights.recipes import (
    Affine,
    Masked,
    Palette,
    Product,
    Reinterpreted,
    Reshaped,
    RowRange,
    Selected,
    Sparse,
    Summed,
    Transposed,
)
from ...weights.storage import BitPlane, Positions, plane_widths, stored_bits
from .. import workarounds
from ..graph import Graph, Tensor, carrier
from ..helpers.views import reshaped, transposed
from . import planes

# Below this, the nodes that expand a constant take more room than they save.
_TINY = 64
# An axis this many times as long as a table makes that table cheap to repeat.
_WIDE = 2
SCATTER_ADDS_SINCE = 16  # the opset
# Every platform has kernels for these. A constant of another type is stored in its carrier.
_STORED_TYPES = "bool string fp16 fp32 int8 uint8 int32 uint32 int64 uint64".split()


def encode(g: Graph, constant: Constant, name: str, dtype: str | None = None) -> Tensor:
    """The constant in its carrier type, or in another."""
    dtype = dtype or carrier(constant.type.dtype)
    if constant.type.size <= _TINY and (not g.options.mode.uses_qdq or not algebra.parts(constant)):
        return g.const(constant.array().astype(NUMPY[dtype]), dtype)
    if not g.options.mode.keeps_encoding:
        return g.initializer(algebra.converted(constant, dtype), name)
    if _is_in_planes(g, constant):
        return planes.numbers(g, constant, dtype, name)
    if constant in g.model.plan.shared_indices:
        values = planes.field_values(constant.type.dtype, 0, BITS[constant.type.dtype])
        return _from_shared(g, g.const(values.reshape(*(1,) * constant.type.rank, -1), dtype), constant, name)
    result = g.cast(expand(g, constant, name), dtype)
    return _with_fixed_shape(g, result, constant.type.dims) if g.model.expands_on_each_run else result


def _with_fixed_shape(g: Graph, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A deferred Reshape hides a weight's shape, and OpenVINO needs it.

    Right after that Reshape it must stay hidden: ONNX Runtime would merge the two, and fold the weight.
    """
    last = g.nodes[-1] if g.nodes else None
    if last is None or last.op_type == "Reshape" or tensor.name not in last.outputs:
        return tensor
    unshaped = Tensor(tensor.name, tensor.dtype)  # or `join_reshapes` would take the node for needless
    return g.Reshape(unshaped, shape).shaped(shape)


def _is_in_planes(g: Graph, constant: Constant) -> bool:
    """Whether it has small fields, stored in the layout that is quickest to take apart on each run."""
    whole = constant.source if isinstance(constant, RowRange) else constant
    is_stored = not algebra.parts(algebra.origin(whole))
    return g.model.expands_on_each_run and BITS[constant.type.dtype] < 8 and is_stored


def expand(g: Graph, constant: Constant, name: str) -> Tensor:
    """The constant in whichever element type is nearest to hand."""
    match constant:
        case Palette():
            return _palette(g, constant, name)
        case Affine():
            return _affine(g, constant, name)
        case Sparse():
            return _sparse(g, constant, name)
        case Masked():
            values = encode(g, constant.source, name)
            return g.Where(g.cast(expand(g, constant.mask, f"{name}/mask"), "bool"), values, g.like(values, 0))
        case Summed():
            return _sum(g, constant, name)
        case Product():
            return g.MatMul(encode(g, constant.left, name), encode(g, constant.right, name))
        case Transposed():
            return g.Transpose(expand(g, constant.source, name), perm=constant.perm)
        case Reshaped() if algebra.parts(constant.source):
            return g.Reshape(expand(g, constant.source, name), constant.type.dims)
        case Selected():
            return g.initializer(algebra.converted(constant, carrier(constant.type.dtype)), name)
    if not g.model.expands_on_each_run or (constant.type.dtype == "fp32" and not algebra.parts(constant)):
        return stored(g, constant, name)
    if _is_in_planes(g, constant):
        return planes.numbers(g, constant, "int32", name)
    if isinstance(constant, RowRange) and g.model.plan.is_cut_on_each_run(constant):
        return g.rows_on_each_run(stored(g, constant.source, name).shaped(constant.source.type.outline), constant.range)
    return _stored_on_each_run(g, constant, name)


def _sum(g: Graph, summed: Summed, name: str) -> Tensor:
    base, spare = encode(g, summed.left, name), g.model.plan.spare_rows(summed)
    match summed.right:
        case Sparse() as sparse if sparse.has_few_values:
            total = _scatter(g, base, sparse, name)
        case Product() as product:
            up, down = encode(g, product.left, f"{name}/up"), encode(g, product.right, f"{name}/down")
            total = g.Gemm(g.Pad(up, [0, 0, spare, 0]) if spare else up, down, base)
        case other:
            total = g.Add(base, encode(g, other, name))
    return g.Slice(total, [0], [summed.type.dims[0]], [0]) if spare else total


def _stored_on_each_run(g: Graph, constant: Constant, name: str) -> Tensor:
    first = _first_stored(g, constant, name)
    return g.on_each_run(first.shaped(constant.type.outline))


def _first_stored(g: Graph, constant: Constant, name: str) -> Tensor:
    """The initializer, in the shape in which it was first asked for."""
    dtype = constant.type.dtype
    storable = constant if dtype in _STORED_TYPES else algebra.converted(constant, carrier(dtype))
    return g.once((algebra.origin(constant), dtype), lambda: g.initializer(storable, name))


def stored(g: Graph, constant: Constant, name: str) -> Tensor:
    """One of the source's own tensors. However often it is used, and in whatever shape, the file has it once."""
    if 0 < BITS[constant.type.dtype] < 8:
        return unpacked(g, constant, name)
    first = _first_stored(g, constant, name)
    return first if first.shape == constant.type.shape else g.Reshape(first, constant.type.dims)


def as_bytes(constant: Constant, shape: tuple[int, ...] | None = None) -> Constant:
    return Reinterpreted(constant, TensorType("uint8", shape or (constant.type.nbytes,)))


def unpacked(g: Graph, constant: Constant, name: str) -> Tensor:
    """Fields of less than a byte, each in a byte."""
    dtype, total = constant.type.dtype, None
    for shift, width in plane_widths(BITS[dtype]):
        plane = _plane(g, constant, shift, width)
        if width == 8:
            return stored(g, plane, name)
        part = _by_bytes(g, plane, _numbers_of_bytes(g, dtype, shift, width), name)
        total = part if total is None else g.BitwiseOr(total, part)
    assert total is not None
    return total


def _plane(g: Graph, fields: Constant, shift: int, width: int) -> Constant:
    if width == BITS[fields.type.dtype]:
        return fields
    key = (algebra.origin(fields), fields.type.dtype, fields.type.size, "plane", shift)
    return algebra.reshape(g.once(key, lambda: BitPlane(fields, shift, width)), fields.type.dims)


def _by_bytes(g: Graph, fields: Constant, by_byte: Tensor, name: str) -> Tensor:
    """What fields of 1, 2 or 4 bits stand for. `by_byte` has a row of that for each value of a byte."""
    size = fields.type.size
    values = g.Gather(by_byte, g.cast(stored(g, as_bytes(fields), name), "int32"))
    if size * BITS[fields.type.dtype] % 8:
        values = g.Slice(g.Reshape(values, [-1]), [0], [size])
    return g.Reshape(values, fields.type.dims)


def _fields_of_bytes(g: Graph, bits: int) -> Tensor:
    """[256, fields in a byte], low bits first. The nodes take less room than the table would."""

    def make() -> Tensor:
        column = g.Unsqueeze(g.Range(*(g.const(number, "int32") for number in (0, 256, 1))), [1])
        shifts = np.arange(0, 8, stored_bits(f"uint{bits}"))
        return g.Mod(g.Div(column, g.like(column, 1 << shifts)), g.like(column, 1 << bits))

    return g.once(("fields", bits), make)


def _numbers_of_bytes(g: Graph, dtype: str, shift: int, width: int) -> Tensor:
    """What each field of a plane's bytes adds to its number."""
    values = g.const(planes.field_values(dtype, shift, width), NUMPY[dtype].name)
    return g.once(("numbers", values.name), lambda: g.Gather(values, _fields_of_bytes(g, width)))


def _tables_for_planes(g: Graph, palette: Palette, name: str) -> Tensor | None:
    count = math.prod(palette.groups)
    indices = palette.indices
    if not palette.has_row_groups or not _is_in_planes(g, indices) or planes.as_matrix(indices)[0] % count:
        return None
    shape = (count, palette.entries)
    # A single table is small, and is spread over the 256 bytes at load.
    with g.model.expanding_on_each_run(count > 1):
        return encode(g, algebra.reshape(palette.table, shape), f"{name}/table").shaped(shape)


def column_runs(g: Graph, matrix: Constant, name: str) -> list[Tensor]:
    """A matrix in fp32, made on each run, as one or two equal runs of its columns."""
    fields = matrix.indices if isinstance(matrix, Palette) else matrix
    with g.model.expanding_on_each_run():
        has_halves = stored_bits(fields.type.dtype) == 4 and matrix.type.dims[1] % 2 == 0 and _is_in_planes(g, fields)
        tables = None
        if has_halves and planes.as_matrix(fields) == matrix.type.dims:
            if isinstance(matrix, Palette):
                tables = _tables_for_planes(g, matrix, name)
            else:
                tables = g.const(planes.field_values(fields.type.dtype, 0, 4)[None], "fp32")
        return [encode(g, matrix, name, "fp32")] if tables is None else planes.halves(g, fields, tables, name)


def is_looked_up_by_bytes(palette: Palette) -> bool:
    """Whether one step can turn each stored byte into several weights."""
    dtype = palette.indices.type.dtype
    is_plain = palette.table.type.size == palette.entries == 1 << BITS[dtype]
    return is_plain and stored_bits(dtype) in (1, 2, 4) and not algebra.parts(algebra.origin(palette.indices))


def _palette(g: Graph, palette: Palette, name: str) -> Tensor:
    shape, groups = palette.indices.type.dims, palette.groups
    count = math.prod(groups)

    def table(*dims: int) -> Tensor:
        return encode(g, algebra.reshape(palette.table, dims), f"{name}/table").shaped(dims)

    if (tables := _tables_for_planes(g, palette, name)) is not None:
        return planes.looked_up(g, palette.indices, tables, f"{name}/indices")
    if palette.indices in g.model.plan.shared_indices:
        return _from_shared(g, table(*groups, palette.entries), palette.indices, f"{name}/indices")
    if is_looked_up_by_bytes(palette):
        dtype = palette.indices.type.dtype
        by_byte = g.Gather(table(palette.entries), _fields_of_bytes(g, BITS[dtype]))
        return _by_bytes(g, _plane(g, palette.indices, 0, stored_bits(dtype)), by_byte, f"{name}/indices")
    indices = g.cast(expand(g, palette.indices, f"{name}/indices"), "int32")
    if g.model.expands_on_each_run and palette.has_row_groups and len(shape) > 1:
        return g.Reshape(planes.gathered(g, table(count, palette.entries), indices, shape[0]), shape)
    if palette.vector == 1 and (count == 1 or lookup_axis(shape, groups, palette.entries) is not None):
        return _looked_up(g, table(*groups, palette.entries), indices, shape)
    if count > 1:
        starts = g.Range(*(g.const(n, "int32") for n in (0, count * palette.entries, palette.entries)))
        blocked, per_block = blocked_shapes(shape, groups)
        indices = g.Reshape(g.Add(g.Reshape(indices, blocked), g.Reshape(starts, per_block)), shape)
    values = g.Gather(table(count * palette.entries, palette.vector), indices)
    perm = list(range(len(shape)))
    perm.insert(palette.vector_axis + 1, len(shape))
    if palette.vector > 1 and perm != sorted(perm):
        values = g.Transpose(values, perm=perm)
    return g.Reshape(values, palette.type.dims)


def _from_shared(g: Graph, tables: Tensor, fields: Constant, name: str) -> Tensor:
    """`tables` is [*groups, entries]. The result has any spare rows, which `_sum` drops."""
    (shared, place), bits = g.model.plan.shared_indices[fields], BITS[fields.type.dtype]
    indices = g.once(shared, lambda: g.cast(g.initializer(shared, name), "int32"))
    own = g.once(("field", bits, place), lambda: g.Gather(_fields_of_bytes(g, bits), place, axis=1))
    by_byte = g.Gather(tables, own, axis=tables.rank - 1).shaped((*tables.sizes[:-1], 256))
    return _looked_up(g, by_byte, indices, shared.type.dims)


def lookup_axis(shape: tuple[int, ...], groups: tuple[int, ...], entries: int) -> int | None:
    """For GatherElements. It is three times as quick as Gather, but needs a table at each place of the other axes."""
    axes = [axis for axis, count in enumerate(groups) if count == 1 and len(shape) > 1]
    wide = [axis for axis in axes if shape[axis] >= _WIDE * entries and math.prod(shape) > algebra.SMALL]
    if math.prod(groups) == 1 or wide:
        return max(wide, default=None)  # along the last, a table's entries lie side by side
    return max((axis for axis in axes if _WIDE * shape[axis] >= entries), key=shape.__getitem__, default=None)


def _looked_up(g: Graph, tables: Tensor, indices: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`tables` is [*groups, entries]."""
    *groups, entries = (size or 1 for size in tables.sizes)
    axis = lookup_axis(shape, tuple(groups), entries)
    if axis is None:
        return g.Gather(reshaped(g, tables, [entries]), indices)
    perm = list(range(len(shape) + 1))
    perm[axis], perm[-1] = perm[-1], perm[axis]
    groups[axis], everywhere = entries, (*shape[:axis], entries, *shape[axis + 1 :])
    blocked, per_block = blocked_shapes(everywhere, tuple(groups))
    spread = g.Expand(reshaped(g, transposed(g, tables, perm), per_block), blocked).shaped(blocked)
    return g.GatherElements(reshaped(g, spread, everywhere), indices, axis=axis)


def blocked_shapes(shape: tuple[int, ...], blocks: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Shapes for a tensor and for its per-block table, under which the table broadcasts."""
    whole: list[int] = []
    table: list[int] = []
    for size, count in zip(shape, blocks, strict=True):
        split = 1 < count < size
        whole += [count, size // count] if split else [size]
        table += [count, 1] if split else [count]
    return tuple(whole), tuple(table)


def _affine(g: Graph, affine: Affine, name: str) -> Tensor:
    if g.options.mode.uses_qdq and (result := dequantize_linear(g, affine, name)):
        return result
    # Not DequantizeLinear: ONNX Runtime fuses that with a MatMul into a kernel that rounds the activations.
    blocked, per_block = blocked_shapes(affine.type.dims, affine.scale.type.dims)
    if g.model.expands_on_each_run:
        values = g.Reshape(encode(g, affine.data, f"{name}/data", "fp32"), blocked)
    elif affine.data in g.model.plan.shared_indices:
        values = encode(g, affine.data, f"{name}/data", "fp32")
    elif BITS[affine.data.type.dtype] == 4 and blocked[-1] % 2 == 0 and not algebra.parts(algebra.origin(affine.data)):
        # Each byte becomes its two numbers in one step, and no Reshape copies them.
        by_byte = g.once(
            ("floats", affine.data.type.dtype),
            lambda: g.cast(_numbers_of_bytes(g, affine.data.type.dtype, 0, 4), "fp32"),
        )
        pairs = stored(g, as_bytes(affine.data, (*blocked[:-1], blocked[-1] // 2)), f"{name}/data")
        values = g.Gather(by_byte, g.cast(pairs, "int32"))
        blocked, per_block = (*blocked[:-1], blocked[-1] // 2, 2), (*per_block, 1)
    else:
        values = g.cast(expand(g, algebra.reshape(affine.data, blocked), f"{name}/data"), "fp32")

    def table(constant: Constant, part: str) -> Tensor:
        if g.model.expands_on_each_run:  # in its own shape, which an embedding may pick rows from
            return g.Reshape(encode(g, constant, f"{name}/{part}", "fp32"), per_block)
        return encode(g, algebra.reshape(constant, per_block), f"{name}/{part}", "fp32")

    if affine.offset is not None:
        values = g.Sub(values, table(affine.offset, "offset"))
    values = g.Mul(values, table(affine.scale, "scale"))
    return values if blocked == affine.type.dims else g.Reshape(values, affine.type.dims)


def dequantize_linear(g: Graph, affine: Affine, name: str) -> Tensor | None:
    """The weight as a DequantizeLinear node, if its blocks run along one axis and its offset is a zero point."""
    data, shape, blocks = affine.data, affine.type.dims, affine.scale.type.dims
    if not has_zero_points(affine):
        return None
    varying = [axis for axis, count in enumerate(blocks) if count > 1]
    coarse = [axis for axis, count in enumerate(blocks) if count < shape[axis]]
    table: tuple[int, ...]
    if not varying:
        table, attributes = (), {}
    elif len(varying) == 1 and varying[0] not in coarse:
        table, attributes = (blocks[varying[0]],), {"axis": varying[0]}
    elif len(coarse) <= 1:
        axis = coarse[0] if coarse else 0
        table, attributes = blocks, {"axis": axis, "block_size": shape[axis] // blocks[axis]}
    else:
        return None
    scale = algebra.reshape(affine.scale, table)
    # An initializer of the result's type, so that providers can fuse the node without folding anything first.
    scales = g.initializer(algebra.converted(scale, "fp32"), f"{name}/scale")
    zero = g.initializer(algebra.reshape(affine.offset, table), f"{name}/offset") if affine.offset else None
    if isinstance(data, Transposed) or BITS[data.type.dtype] == 4:
        values = g.once((algebra.origin(data), data.type), lambda: g.initializer(data, name))
    else:
        values = stored(g, data, name)
    return g.DequantizeLinear(values, scales, zero, **attributes)


def _scatter(g: Graph, base: Tensor, sparse: Sparse, name: str) -> Tensor:
    """base + sparse, without expanding the sparse tensor."""
    if sparse.values.type.size == 0:
        return base
    shape = sparse.type.dims
    if g.model.expands_on_each_run:  # flat positions take a quarter of the memory, and no arithmetic
        positions, values = (
            g.initializer(Positions(sparse), f"{name}/positions"),
            encode(g, sparse.values, f"{name}/values"),
        )
        return g.Reshape(_added(g, "Elements", g.Reshape(base, [-1]), positions, values), shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    column = algebra.reshape(Positions(sparse), (sparse.values.type.size, 1))
    indices = g.Mod(g.Div(g.cast(g.initializer(column, f"{name}/positions"), "int64"), strides), shape)
    return _added(g, "ND", base, indices, encode(g, sparse.values, f"{name}/values"))


def _added(g: Graph, family: str, base: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """A ScatterElements or a ScatterND that adds at distinct places."""
    if g.options.opset >= SCATTER_ADDS_SINCE:
        return g.node(f"Scatter{family}", [base, places, values], [base.dtype], reduction="add")[0]
    (old,) = g.node(f"Gather{family}", [base, places], [base.dtype])
    return g.node(f"Scatter{family}", [base, places, g.Add(old, values)], [base.dtype])[0]


def _sparse(g: Graph, sparse: Sparse, name: str) -> Tensor:
    dtype, count, size = carrier(sparse.type.dtype), sparse.values.type.size, sparse.type.size

    def zeros(*shape: int) -> Tensor:
        sizes = g.const(shape, "int64")
        if g.model.expands_on_each_run:
            sizes = g.on_each_run(sizes)
        return g.ConstantOfShape(sizes, value=Immediate(np.zeros(1, NUMPY[dtype])), dtype=dtype)

    if sparse.has_few_values:
        return _scatter(g, zeros(*sparse.type.dims), sparse, name)
    # Not NonZero: ONNX Runtime cannot foresee the size of its result, and so would run it on every prediction.
    sparse.check(sparse.count(size))
    bits = _fields_of_bytes(g, 1)
    mask = g.cast(expand(g, as_bytes(sparse.mask), f"{name}/mask"), "int32")
    in_each_byte = g.Gather(g.ReduceSum(bits, [1], keepdims=1), mask)
    before = workarounds.sums_before(g, in_each_byte, sparse.mask.type.nbytes)
    # A set bit counts on from its byte's first value. A clear one counts back from the end, into the zeros there.
    within = g.Where(g.cast(bits, "bool"), g.CumSum(bits, 1, exclusive=1), g.const(-count - 1, "int32"))
    values = g.Concat(encode(g, sparse.values, f"{name}/values"), zeros(count + 8), axis=0)
    dense = g.Gather(values, g.Add(g.Gather(within, mask), before))
    return g.Reshape(g.Slice(g.Reshape(dense, [-1]), [0], [size]) if size % 8 else dense, sparse.type.dims)
