"""Reads a compiled model's coremldata.bin: its kind, its description and a classifier's labels.

The format is undocumented, so whatever does not fit it is left for metadata.json to supply.
"""

import contextlib
import struct
from dataclasses import dataclass
from typing import Any

from ...errors import InvalidModelError
from .. import messages
from ..kinds import Kind, compiled_kind
from .description import ModelDescription
from .protobuf import read_description

_TAG_OFFSET, _BYTES_AFTER_TAG = 0x1C, 32
_CLASSIFIER_MARK, _STRING_LABELS, _INTEGER_LABELS = 403, 100, 101


@dataclass
class CoreMLData:
    """Each part is None where the file does not have it, or cannot be understood."""

    kind: Kind | None
    description: ModelDescription | None = None
    model: Any = None  # the whole `Model` message, for kinds that have no other compiled form


class Cursor:
    def __init__(self, data: bytes, offset: int) -> None:
        self.data, self.offset = data, offset

    def integer(self, format: str = "<Q") -> int:
        (value,) = struct.unpack_from(format, self.data, self.offset)
        self.offset += struct.calcsize(format)
        return int(value)

    def real(self) -> float:
        return float(struct.unpack("<f", struct.pack("<I", self.integer("<I")))[0])

    def sized_bytes(self) -> bytes:
        """A length, then that many bytes."""
        length = self.integer()
        if length > len(self.data) - self.offset:
            raise struct.error("past the end")
        start = self.offset
        self.offset += length
        return self.data[start : self.offset]


def read_coremldata(data: bytes) -> CoreMLData:
    coremldata = CoreMLData(compiled_kind(data))
    if coremldata.kind is None:
        return coremldata
    cursor = Cursor(data, _TAG_OFFSET)
    with contextlib.suppress(struct.error, UnicodeDecodeError, InvalidModelError):
        tag = cursor.sized_bytes()
        cursor.offset += _BYTES_AFTER_TAG
        if tag == b"spec":
            coremldata.model = messages.decode("Model", data[cursor.offset :])
            return coremldata
        description = read_description(messages.decode("ModelDescription", cursor.sized_bytes()))
        if description.main.outputs or description.functions:
            coremldata.description = description
            _read_labels(cursor, description)
    return coremldata


def _read_labels(cursor: Cursor, description: ModelDescription) -> None:
    if cursor.integer() != _CLASSIFIER_MARK:
        return
    label_type, count = cursor.integer(), cursor.integer()
    if label_type == _STRING_LABELS:
        description.labels = [cursor.sized_bytes().decode() for _ in range(count)]
    elif label_type == _INTEGER_LABELS:
        description.labels = [cursor.integer("<q") for _ in range(count)]
    description.probabilities_value = cursor.sized_bytes().decode()
