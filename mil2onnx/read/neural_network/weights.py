"""A `Weights` message as a constant, under the constexpr op that decompresses it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...blob import Packed, Stored, is_missing
from ...mil.constants import Constant, Immediate
from ...mil.ir import Value
from ...mil.types import BITS, Array, TensorType
from .. import messages
from ..declared_types import checked_tensor_type
from .builder import LayerBuilder
from .known import LONGEST
from .problems import need


class _Bytes(Packed):
    """Elements of whole bytes, as the protobuf has them."""

    def __init__(self, data: bytes, type: TensorType) -> None:
        self._data, self.type = np.frombuffer(data, np.uint8), type

    def raw(self, start: int, stop: int) -> Array:
        return self._data[start:stop]


class _BitStream(Constant):
    """Fields of 1 to 7 bits, packed high bit first across byte borders. A weight file has them low bit first."""

    def __init__(self, data: bytes, type: TensorType) -> None:
        self._data, self.type = np.frombuffer(data, np.uint8), type

    def flat(self, start: int, stop: int) -> Array:
        width = BITS[self.type.dtype]
        first_byte, skipped = divmod(start * width, 8)
        bits = np.unpackbits(self._data[first_byte : (stop * width + 7) // 8])
        fields = bits[skipped : skipped + (stop - start) * width].reshape(-1, width)
        values: Array = np.zeros(stop - start, np.uint8)
        for column in fields.T:
            values = values << 1 | column
        return values


def packed_floats(message: Any, runs: Sequence[bytes]) -> bytes:
    """The floats in a message's first field. A writer may also list them one by one, and then there are no runs."""
    if runs:
        return b"".join(runs)
    return np.array(messages.decode("Floats", message.SerializeToString()).values, "<f4").tobytes()


def _stored(message: Any) -> tuple[bytes, str]:
    """The data, and the type of its elements."""
    if data := message.float16Value:
        return data, "fp16"
    if data := message.int8RawValue:
        return data, "int8"
    if data := message.rawValue:
        bits = message.quantization.numberOfBits
        need(1 <= bits <= 8, f"weights cannot be quantised to {bits} bits")
        return data, f"uint{bits}"
    return packed_floats(message, message.floatValue), "fp32"


def weight_count(message: Any, expected: int | None) -> int:
    """For a field that has no shape. The last byte may have room for more elements than the `expected` ones."""
    data, dtype = _stored(message)
    if expected is not None and TensorType(dtype, (expected,)).nbytes == len(data):
        return expected
    return 1 if len(data) == 1 else len(data) * 8 // BITS[dtype]


def weight(
    b: LayerBuilder,
    message: Any,
    shape: Sequence[int],
    *,
    channel_axis: int = 0,
    swap_first_axes: bool = False,
    name: str = "weight",
) -> Value:
    """`shape` is as stored, and a linear quantisation may have a scale for each place along `channel_axis`."""
    need(min(shape, default=0) >= 0, f"the {name} cannot have the shape {list(shape)}")
    stored = _constant(b, message, shape, name)
    if swap_first_axes:
        channel_axis = 1 - channel_axis
        if _is_missing(stored):  # what stands in for it has no order to keep
            stored = _constant(b, message, (shape[1], shape[0], *shape[2:]), name)
        else:
            stored = Immediate(stored.array().swapaxes(0, 1), stored.type.dtype)
    if stored.type.dtype in ("fp16", "fp32"):
        return _floats(b, stored, name)
    if message.quantization.HasField("lookupTableQuantization"):
        return _looked_up(b, stored, message.quantization.lookupTableQuantization, name)
    return _dequantized(b, stored, message.quantization.linearQuantization, channel_axis, name)


def _constant(b: LayerBuilder, message: Any, shape: Sequence[int], name: str) -> Constant:
    if message.mapped:
        need(message.mapped <= len(b.mapped), f"the {name} has a field that the format does not define")
        return b.mapped[int(message.mapped) - 1](shape)
    data, dtype = _stored(message)
    type = checked_tensor_type(dtype, tuple(shape))
    # Exporters round a stream of bits up by different amounts.
    is_whole = len(data) >= type.nbytes if BITS[dtype] < 8 else len(data) == type.nbytes
    need(is_whole, f"the {name} is a {type} of {type.nbytes:,} bytes, but the layer holds {len(data):,}")
    return _Bytes(data, type) if BITS[dtype] >= 8 else _BitStream(data, type)


def _is_missing(stored: Constant) -> bool:
    return isinstance(stored, Stored) and is_missing(stored.path)


def bias(b: LayerBuilder, layer: Any, size: int) -> Value | None:
    return weight(b, layer.bias, [size], name="bias") if layer.hasBias else None


def _floats(b: LayerBuilder, stored: Constant, name: str) -> Value:
    if stored.type.size <= LONGEST and not _is_missing(stored):
        stored = Immediate(stored.array(), "fp32")
    value = b.value(stored.type, name, stored)
    return value if value.dtype == "fp32" else _decompressed(b, "cast", name, source_val=value, output_dtype="fp32")


def _looked_up(b: LayerBuilder, indices: Constant, message: Any, name: str) -> Value:
    table, entries = np.array(message.floatValue, np.float32), 1 << BITS[indices.type.dtype]
    need(indices.type.dtype != "int8", f"the {name} has signed indices into a table")
    need(table.size == entries, f"the table of the {name} needs {entries} entries, but has {table.size:,}")
    table = table.reshape(*(1,) * indices.type.rank, entries, 1)
    return _decompressed(b, "lut_to_dense", name, indices=indices, lut=table)


def _dequantized(b: LayerBuilder, codes: Constant, message: Any, channel_axis: int, name: str) -> Value:
    """The format has code * scale + bias, and MIL has scale * (code - offset)."""
    scale, shift = np.array(message.scale, np.float32), np.array(message.bias or [0], np.float32)
    need(scale.size and shift.size in (1, scale.size), f"the {name} has {scale.size} scales and {shift.size} biases")
    blocks = _blocks(codes.type.dims, channel_axis, scale.size, name)
    scale, shift = scale.reshape(blocks), np.broadcast_to(shift, scale.shape).reshape(blocks)
    with np.errstate(all="ignore"):
        offset = -shift / scale
    # A channel of equal weights has a scale of 0, or next to 0, which no offset can stand for.
    is_flat = ~(np.abs(offset) < 2.0**32)
    if is_flat.any():
        codes = _zeroed(codes, is_flat)
        scale = np.where(is_flat, np.abs(shift) + (shift == 0), scale)
        offset = np.where(is_flat, -np.sign(shift), offset)
    return _decompressed(b, "blockwise_shift_scale", name, data=codes, scale=scale, offset=_offset(offset, codes))


def _blocks(shape: tuple[int, ...], channel_axis: int, count: int, name: str) -> tuple[int, ...]:
    """The shape of `count` scales."""
    blocks = [1] * len(shape)
    if count > 1:
        need(shape and shape[channel_axis], f"the {name} has {count:,} scales, and no channels")
        # A grouped deconvolution has its groups along the first axis.
        blocks[0] = max(count // shape[channel_axis], 1)
        blocks[channel_axis] = shape[channel_axis]
    fits = math.prod(blocks) == count and not any(size % parts for size, parts in zip(shape, blocks, strict=True))
    need(fits, f"the {name} of shape {list(shape)} cannot have {count:,} scales")
    return tuple(blocks)


def _zeroed(codes: Constant, blocks: Array) -> Constant:
    """The codes, with 0 in these blocks."""
    is_zeroed = blocks.repeat(codes.type.dims[0] // blocks.shape[0], 0) if blocks.ndim else blocks
    values = codes.array()
    if not (is_zeroed & (values != 0)).any():
        return codes
    return Immediate(np.where(is_zeroed, 0, values), codes.type.dtype)


def _offset(offset: Array, codes: Constant) -> Constant | None:
    """A zero point if it can be one, as integer kernels take no other offset."""
    if not offset.any():
        return None
    dtype = codes.type.dtype
    is_code = (offset == np.round(offset)) & (offset >= 0) & (offset < 1 << BITS[dtype])
    return Immediate(offset, dtype if dtype != "int8" and is_code.all() else "fp32")


def _decompressed(b: LayerBuilder, scheme: str, name: str, **arguments: Any) -> Value:
    result = b.op(f"constexpr_{scheme}", **arguments)
    result.name = f"{b.origin}/{name}"
    return result
