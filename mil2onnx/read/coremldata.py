"""A compiled model's coremldata.bin: its kind, its description and a classifier's labels.

The layout is undocumented, so whatever does not fit it is ignored rather than refused.
"""

import contextlib
import struct
from dataclasses import dataclass
from typing import Any

from ..errors import Error
from . import description, messages
from .kinds import KINDS

_TAG_LENGTH_AT, _AFTER_TAG = 0x1C, 32
_CLASSIFIER, _STRING_LABELS, _INTEGER_LABELS = 403, 100, 101


@dataclass
class Archive:
    kind: int
    described: description.Description | None = None
    model: Any = None  # the whole protobuf, for kinds that have no other compiled form


class _Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def number(self, code: str = "<Q") -> int:
        (value,) = struct.unpack_from(code, self.data, self.at)
        self.at += struct.calcsize(code)
        return int(value)

    def chunk(self) -> bytes:
        length = self.number()
        if length > len(self.data) - self.at:
            raise struct.error("past the end")
        self.at += length
        return self.data[self.at - length : self.at]


def kind_of(data: bytes) -> int | None:
    kind = int.from_bytes(data[:4], "little")
    return kind if kind in KINDS else None


def read_archive(data: bytes) -> Archive | None:
    kind = kind_of(data)
    if kind is None:
        return None
    archive, cursor = Archive(kind), _Cursor(data, _TAG_LENGTH_AT)
    with contextlib.suppress(struct.error, UnicodeDecodeError, Error):
        tag = cursor.chunk()
        cursor.at += _AFTER_TAG
        if tag == b"spec":
            archive.model = messages.decode("Model", data[cursor.at :])
            return archive
        described = description.from_proto(messages.decode("ModelDescription", cursor.chunk()))
        if described.main.outputs or described.functions:
            archive.described = described
            _read_labels(cursor, described)
    return archive


def _read_labels(cursor: _Cursor, described: description.Description) -> None:
    if cursor.number() != _CLASSIFIER:
        return
    form, count = cursor.number(), cursor.number()
    if form == _STRING_LABELS:
        described.labels = [cursor.chunk().decode() for _ in range(count)]
    elif form == _INTEGER_LABELS:
        described.labels = [cursor.number("<q") for _ in range(count)]
    described.probabilities = cursor.chunk().decode()
