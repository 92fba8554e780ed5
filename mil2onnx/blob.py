"""Apple's weight file: records that are checked against the program, and read in ranges."""

import itertools
import os
import struct
from abc import abstractmethod
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .errors import InvalidModelError, MissingWeightsError
from .mil.constants import Constant
from .mil.types import BITS, NUMPY, Array, TensorType

TYPE_CODES = {
    "fp16": 1,
    "fp32": 2,
    "uint8": 3,
    "int8": 4,
    "bf16": 5,
    "int16": 6,
    "uint16": 7,
    "int4": 8,
    "uint1": 9,
    "uint2": 10,
    "uint4": 11,
    "uint3": 12,
    "uint6": 13,
    "int32": 14,
    "uint32": 15,
    "fp8e4m3fn": 16,
    "fp8e5m2": 17,
}
_RECORD = struct.Struct("<IIQQ")  # the sentinel, the type code, the size of the data, and its offset
_SENTINEL = 0xDEADBEEF
# The float types that NumPy lacks, and their names in ml_dtypes.
_SMALL_FLOATS = {"bf16": "bfloat16", "fp8e4m3fn": "float8_e4m3fn", "fp8e5m2": "float8_e5m2"}
LFS_POINTER = b"version https://git-lfs"
_CUT_SHORT = "the file looks cut short; copy or download it again"
_ELSEWHERE = (
    "pass `weights_file=FILE` if the weights are elsewhere, "
    "or `random_weights=True` to try size and speed with stand-in values"
)
_MISMATCHED = "the weight file is damaged or belongs to another model; copy the whole model again"


class Packed(Constant):
    """A constant that exists as bytes, packed as in a weight file, which can be copied without decoding them."""

    @abstractmethod
    def raw(self, start: int, stop: int) -> Array:
        """Bytes `start` to `stop`, as uint8."""

    def flat(self, start: int, stop: int) -> Array:
        bits = BITS[self.type.dtype]
        first = start if bits >= 8 else start - start % 8  # eight elements always end on a byte border
        data = self.raw(first * bits // 8, _byte_count(stop, bits))
        return decode(data, self.type.dtype, stop - first)[start - first :]


class Stored(Packed):
    """One record of a weight file. Nothing is opened until it is checked or read.

    `name` and `where` are for errors. `keep_alive` is any object that the file needs in order to exist.
    """

    def __init__(
        self, path: Path, offset: int, type: TensorType, name: str, where: str, keep_alive: object = None
    ) -> None:
        self.path, self.offset, self.type, self.name, self.where = path, offset, type, name, where
        self._keep_alive = keep_alive
        self._data_offset: int | None = None  # known once the record has been checked

    @property
    def place(self) -> Hashable:
        """What tells it from the file's other records."""
        return self.offset

    def raw(self, start: int, stop: int) -> Array:
        if self._data_offset is None:
            with self._open() as file:
                self._data_offset = self._check(file)
        data = np.empty(stop - start, np.uint8)
        with self.path.open("rb") as file:
            file.seek(self._data_offset + start)
            if file.readinto(data.data) != data.size:
                raise self._invalid(f"can no longer be read from {self.path}", "the file changed while it was in use")
        return data

    def _open(self) -> BinaryIO:
        if not is_missing(self.path):
            return self.path.open("rb", buffering=0)
        problem, hint = "does not exist", _ELSEWHERE
        if self.path.is_file():
            problem, hint = "is a Git LFS pointer", f"run 'git lfs pull' in its repository; or {_ELSEWHERE}"
        message = f"const '{self.name}' is stored in {self.path}, which {problem}"
        raise MissingWeightsError(message, where=self.where, hint=hint)

    def _check(self, file: BinaryIO) -> int:
        """Compare the record with what the program declares. Returns where its data starts."""
        file_size = file.seek(0, os.SEEK_END)
        self._check_within(self.offset + _RECORD.size, file_size)
        file.seek(self.offset)
        sentinel, code, size, data_offset = _RECORD.unpack(file.read(_RECORD.size))
        place = f"offset {self.offset:,} of {self.path.name}"
        if sentinel != _SENTINEL:
            raise self._invalid(f"points at {place}, where no record starts", _MISMATCHED)
        if code != TYPE_CODES.get(self.type.dtype):
            dtype = next((name for name in TYPE_CODES if TYPE_CODES[name] == code), f"type code {code}")
            raise self._invalid(f"is declared {self.type.dtype}, but the record at {place} holds {dtype}", _MISMATCHED)
        if size != self.type.nbytes:
            problem = f"is {self.type}, {self.type.nbytes:,} bytes, but the record at {place} holds {size:,}"
            raise self._invalid(problem, _MISMATCHED)
        self._check_within(data_offset + size, file_size)
        return int(data_offset)

    def _check_within(self, end: int, file_size: int) -> None:
        if end > file_size:
            problem = f"needs bytes up to {end:,} of {self.path}, but the file ends at {file_size:,}"
            raise self._invalid(problem, _CUT_SHORT)

    def _invalid(self, problem: str, hint: str) -> InvalidModelError:
        return InvalidModelError(f"const '{self.name}' {problem}", where=self.where, hint=hint)


def is_missing(path: Path) -> bool:
    """A Git LFS pointer counts as missing: the weights were never downloaded."""
    if not os.path.isfile(path):
        return True
    with path.open("rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER


def check_all(records: Iterable[Stored]) -> None:
    """Compare each record with what the program declares. Neighbours in one file share an opening of it."""
    for _, group in itertools.groupby(records, lambda record: record.path):
        neighbours = list(group)
        with neighbours[0]._open() as file:
            for record in neighbours:
                record._data_offset = record._check(file)


def decode(data: Array, dtype: str, count: int) -> Array:
    """The first `count` elements in little-endian bytes."""
    bits = BITS[dtype]
    if dtype == "int4":
        return (unpack(data, bits, count) ^ 8).view(np.int8) - np.int8(8)  # which extends the sign
    if bits < 8:
        return unpack(data, bits, count)
    if dtype in _SMALL_FLOATS:
        import ml_dtypes  # slow to import, and few models need it

        codes = np.asarray(data.view(f"<u{bits // 8}")[:count], f"=u{bits // 8}")
        with np.errstate(invalid="ignore"):  # a signalling NaN is a value like any other
            return np.asarray(codes.view(getattr(ml_dtypes, _SMALL_FLOATS[dtype])), np.float32)
    return np.asarray(data.view(NUMPY[dtype].newbyteorder("<"))[:count], NUMPY[dtype])


def unpack(data: Array, bits: int, count: int) -> Array:
    """Unsigned fields of 1 to 8 bits, packed low bit first across byte borders, one to a byte."""
    if bits == 8:
        return data[:count]
    if bits == 1:
        return np.unpackbits(data, count=count, bitorder="little")
    if bits == 4:
        pairs = data.astype("<u2")
        return np.asarray((pairs | pairs << 4) & 0x0F0F, "<u2").view(np.uint8)[:count]
    # A group of eight fields fills `bits` whole bytes.
    group_count = (count + 7) // 8
    groups: Array = np.zeros(group_count * bits, np.uint8)
    groups[: min(data.size, groups.size)] = data[: groups.size]
    groups = groups.reshape(group_count, bits)
    fields = np.empty((group_count, 8), np.uint8)
    for index in range(8):
        byte, shift = divmod(index * bits, 8)
        fields[:, index] = groups[:, byte] >> shift
        if shift + bits > 8:
            fields[:, index] |= groups[:, byte + 1] << (8 - shift)
    fields &= (1 << bits) - 1
    return fields.reshape(-1)[:count]


def pack(values: Array, bits: int) -> Array:
    """The inverse of `unpack`. Signed values are stored in two's complement."""
    group_count = (values.size + 7) // 8
    fields: Array = np.zeros(group_count * 8, np.uint8)
    fields[: values.size] = values.reshape(-1).astype(np.uint8) & ((1 << bits) - 1)
    fields = fields.reshape(group_count, 8)
    groups = np.zeros((group_count, bits), np.uint8)
    for index in range(8):
        byte, shift = divmod(index * bits, 8)
        groups[:, byte] |= fields[:, index] << shift
        if shift + bits > 8:
            groups[:, byte + 1] |= fields[:, index] >> (8 - shift)
    return groups.reshape(-1)[: _byte_count(values.size, bits)]


def _byte_count(element_count: int, bits: int) -> int:
    return (element_count * bits + 7) // 8
