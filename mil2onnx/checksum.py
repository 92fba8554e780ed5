"""The CRC-32 of parts of files, on all cores."""

import functools
import os
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

_TASK_BYTES = 16 << 20
_READ_BYTES = 256 << 10  # stays in a core's cache between the read and the sum
# CRC-32 holds a polynomial with the coefficient of x^0 in its highest bit.
_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31


class Span(NamedTuple):
    path: Path
    offset: int
    length: int


def checksum(spans: Iterable[Span]) -> int:
    """What `zlib.crc32` gives for their bytes, one after another."""
    pieces = [piece for span in spans for piece in _pieces(span, _TASK_BYTES)]
    total = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for piece, own in zip(pieces, pool.map(_read_checksum, pieces), strict=True):
            total = _product(total, _power_of_x(8 * piece.length)) ^ own
    return total


def _pieces(span: Span, most: int) -> Iterator[Span]:
    for start in range(0, span.length, most):
        yield Span(span.path, span.offset + start, min(most, span.length - start))


def chunks(span: Span) -> Iterator[bytes]:
    with span.path.open("rb") as file:
        file.seek(span.offset)
        for piece in _pieces(span, _READ_BYTES):
            yield file.read(piece.length)


def _read_checksum(span: Span) -> int:
    total = 0
    for chunk in chunks(span):
        total = zlib.crc32(chunk, total)
    return total


@functools.cache
def _power_of_x(exponent: int) -> int:
    """Appending that many bits to a message multiplies its checksum by this."""
    if exponent <= 1:
        return _ONE >> exponent
    half = _power_of_x(exponent // 2)
    return _product(_product(half, half), _power_of_x(exponent % 2))


def _product(first: int, second: int) -> int:
    """Of two polynomials, modulo that of CRC-32."""
    product = 0
    for power in range(32):
        if first & (_ONE >> power):
            product ^= second
        second = (second >> 1) ^ (_POLYNOMIAL * (second & 1))
    return product
