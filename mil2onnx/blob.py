"""Apple's weight file: records that are checked against the program, and read in ranges."""

import itertools
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .errors import InvalidModelError, MissingWeightsError
from .mil.constants import Constant
from .mil.types import BITS, NUMPY, Array, TensorType

TYPE_CODES = {
    **{"fp16": 1, "fp32": 2, "uint8": 3, "int8": 4, "bf16": 5, "int16": 6, "uint16": 7, "int4": 8, "uint1": 9},
    **{"uint2": 10, "uint4": 11, "uint3": 12, "uint6": 13, "int32": 14, "uint32": 15, "fp8e4m3fn": 16, "fp8e5m2": 17},
}
RECORD = struct.Struct("<IIQQ")
SENTINEL = 0xDEADBEEF
LFS_POINTER = b"version https://git-lfs"
_CUT_SHORT = "the file looks cut short; copy or download it again"
_ELSEWHERE = (
    "pass `weights_file=FILE` if the weights are elsewhere, "
    "or `random_weights=True` to try size and speed with stand-in values"
)
_MISMATCHED = "the weight file is damaged or belongs to another model; copy the whole model again"


class Packed(Constant):
    """A constant that exists as bytes in a weight file's layout, which can be copied without decoding them."""

    def raw(self, start: int, stop: int) -> Array:
        """Bytes `start` to `stop`, as uint8."""
        raise NotImplementedError

    def flat(self, start: int, stop: int) -> Array:
        bits = BITS[self.type.dtype]
        first = start if bits >= 8 else start - start % 8  # eight elements always end on a byte border
        data = self.raw(first * bits // 8, -(-stop * bits // 8))
        return decode(data, self.type.dtype, stop - first)[start - first :]


class Stored(Packed):
    """One record of a weight file. Nothing is opened until it is checked or read."""

    def __init__(self, path: Path, offset: int, type: TensorType, name: str, where: str) -> None:
        self.path, self.offset, self.type, self.name, self.where = path, offset, type, name, where
        self._data_offset: int | None = None

    def check(self) -> int:
        """Compare the record with what the program declares. Returns where its data starts."""
        if self._data_offset is None:
            with self._opened() as file:
                self._data_offset = self._locate(file)
        return self._data_offset

    def raw(self, start: int, stop: int) -> Array:
        at = self.check() + start
        data = np.empty(stop - start, np.uint8)
        with self.path.open("rb") as file:
            file.seek(at)
            if file.readinto(data.data) != data.size:
                raise self._invalid(f"can no longer be read from {self.path}", "the file changed while it was in use")
        return data

    def _invalid(self, problem: str, hint: str) -> InvalidModelError:
        return InvalidModelError(f"const '{self.name}' {problem}", where=self.where, hint=hint)

    def _opened(self) -> BinaryIO:
        if is_missing(self.path):
            exists = self.path.is_file()
            problem = "is a Git LFS pointer" if exists else "does not exist"
            raise MissingWeightsError(
                f"const '{self.name}' is stored in {self.path}, which {problem}",
                where=self.where,
                hint=f"run 'git lfs pull' in its repository; or {_ELSEWHERE}" if exists else _ELSEWHERE,
            )
        return self.path.open("rb", buffering=0)

    def _locate(self, file: BinaryIO) -> int:
        length = file.seek(0, 2)
        self._need(self.offset + RECORD.size, length)
        file.seek(self.offset)
        sentinel, code, size, start = RECORD.unpack(file.read(RECORD.size))
        place = f"offset {self.offset:,} of {self.path.name}"
        if sentinel != SENTINEL:
            raise self._invalid(f"points at {place}, where no record starts", _MISMATCHED)
        if code != TYPE_CODES.get(self.type.dtype):
            found = next((name for name, known in TYPE_CODES.items() if known == code), f"type code {code}")
            raise self._invalid(f"is declared {self.type.dtype}, but the record at {place} holds {found}", _MISMATCHED)
        if size != self.type.nbytes:
            problem = f"is {self.type}, {self.type.nbytes:,} bytes, but the record at {place} holds {size:,}"
            raise self._invalid(problem, _MISMATCHED)
        self._need(start + size, length)
        return int(start)

    def _need(self, end: int, length: int) -> None:
        if end > length:
            raise self._invalid(
                f"needs bytes up to {end:,} of {self.path}, but the file ends at {length:,}", _CUT_SHORT
            )


def is_missing(path: Path) -> bool:
    """A Git LFS pointer counts as missing: the weights were never downloaded."""
    if not os.path.isfile(path):
        return True
    with path.open("rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER


def check_all(records: Iterable[Stored]) -> None:
    """`check` for each, without opening a file again for each."""
    for _, run in itertools.groupby(records, lambda record: record.path):
        listed = list(run)
        with listed[0]._opened() as file:
            for record in listed:
                record._data_offset = record._locate(file)


def decode(data: Array, dtype: str, count: int) -> Array:
    """The first `count` elements in little-endian bytes."""
    bits = BITS[dtype]
    if bits < 8:
        values = unpack(data, bits, count)
        return (values << 4).view(np.int8) >> 4 if dtype == "int4" else values
    if dtype == "bf16":
        return (data.view("<u2")[:count].astype(np.uint32) << 16).view(np.float32)
    if dtype == "fp8e5m2":
        return (data[:count].astype(np.uint16) << 8).view(np.float16).astype(np.float32)
    if dtype == "fp8e4m3fn":
        exponent, fraction = (data[:count] >> 3 & 15).astype(np.int32), (data[:count] & 7).astype(np.float32)
        size = np.ldexp(np.where(exponent > 0, 8 + fraction, fraction), np.maximum(exponent, 1) - 10)
        size[data[:count] & 127 == 127] = np.nan
        return np.asarray(np.where(data[:count] > 127, -size, size))
    return np.asarray(data.view(NUMPY[dtype].newbyteorder("<"))[:count], NUMPY[dtype])


def unpack(data: Array, bits: int, count: int) -> Array:
    """Unsigned fields of 1 to 8 bits, packed low bit first across byte borders, one to a byte."""
    if bits == 8:
        return data[:count]
    if bits == 1:
        return np.unpackbits(data, count=count, bitorder="little")
    if bits == 4:
        wide = data.astype("<u2")
        return np.asarray((wide | wide << 4) & 0x0F0F, "<u2").view(np.uint8)[:count]
    groups = -(-count // 8)
    padded: Array = np.zeros(groups * bits, np.uint8)
    padded[: min(data.size, padded.size)] = data[: padded.size]
    padded = padded.reshape(groups, bits)
    values = np.empty((groups, 8), np.uint8)
    for field in range(8):
        byte, shift = divmod(field * bits, 8)
        values[:, field] = padded[:, byte] >> shift
        if shift + bits > 8:
            values[:, field] |= padded[:, byte + 1] << (8 - shift)
    values &= (1 << bits) - 1
    return values.reshape(-1)[:count]


def pack(values: Array, bits: int) -> Array:
    """The inverse of `unpack`. Signed values are stored in two's complement."""
    fields: Array = np.zeros(-(-values.size // 8) * 8, np.uint8)
    fields[: values.size] = values.reshape(-1).astype(np.uint8) & ((1 << bits) - 1)
    fields = fields.reshape(-1, 8)
    data = np.zeros((len(fields), bits), np.uint8)
    for field in range(8):
        byte, shift = divmod(field * bits, 8)
        data[:, byte] |= fields[:, field] << shift
        if shift + bits > 8:
            data[:, byte + 1] |= fields[:, field] >> (8 - shift)
    return data.reshape(-1)[: -(-values.size * bits // 8)]
