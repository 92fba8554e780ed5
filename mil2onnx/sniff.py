"""Tells an ONNX model from a source by its first fields, without importing onnx."""

import os
from pathlib import Path
from typing import BinaryIO

# A protobuf field starts with a tag: its number, and in the lowest three bits how it is encoded.
_VARINT, _LENGTH_DELIMITED = 0, 2
_VERSION_TAG = 1 << 3 | _VARINT  # both formats start with a version number
_GRAPH_TAG = 7 << 3 | _LENGTH_DELIMITED  # Core ML has no such field
_MOST_FIELDS = 8


def is_onnx(path: Path) -> bool:
    if not os.path.isfile(path):  # a pipe would block
        return False
    try:
        with path.open("rb") as file:
            return _has_graph(file)
    except OSError:
        return False


def _has_graph(file: BinaryIO) -> bool:
    if _varint(file) != _VERSION_TAG:
        return False
    _varint(file)
    for _ in range(_MOST_FIELDS):
        tag = _varint(file)
        encoding = tag & 7
        if tag == _GRAPH_TAG:
            return True
        if tag == 0 or encoding not in (_VARINT, _LENGTH_DELIMITED):
            return False
        number = _varint(file)
        if encoding == _LENGTH_DELIMITED:
            file.seek(number, 1)
    return False


def _varint(file: BinaryIO) -> int:
    """0 at the end of the file."""
    value = 0
    for shift in range(0, 56, 7):
        byte = int.from_bytes(file.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
