"""Decodes the tokens of MIL text that hold a whole type or a whole tensor."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import InvalidModelError, UnsupportedError
from ...mil.constants import Immediate
from ...mil.types import BITS, NUMPY, TensorType, is_float, is_integer
from ..containers.weight_files import BlobReference
from ..declared_types import checked_tensor_type
from .syntax import Literal

_TENSOR_TYPE = re.compile(r"tensor\s*<\s*(?P<dtype>\w+)\s*,\s*\[(?P<sizes>[^\]]*)\]\s*>")
# A tensor with the strides that it has in memory, which are no part of its meaning.
_BUFFER_TYPE = re.compile(
    r"tensor_buffer\s*<\s*(?P<dtype>\w+)\s*,(?:.*,)?\s*shape\s*=\s*\[(?P<sizes>[^\]]*)\].*>", re.DOTALL
)
_SIZE = re.compile(r"[0-9]{1,30}|\?")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_BLOB_PATH = re.compile(rf'\bpath\s*=[^"=]*+({_STRING.pattern})')
_BLOB_OFFSET = re.compile(r"\boffset\s*=\s*+(?:[a-z][^(=]*+\(\s*+)?([0-9]{1,20})\s*[,)]")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_DELETE_BRACKETS = str.maketrans("", "", "[]")
_LONGEST_SHARED_LITERAL = 100


class LiteralReader:
    """Reads the types and literals of one text. Most repeat, so equal ones are decoded once and shared, read-only."""

    def __init__(self) -> None:
        self._types: dict[str, TensorType] = {}
        self._literals: dict[str, Literal] = {}

    def type(self, text: str) -> TensorType:
        if text not in self._types:
            self._types[text] = _read_type(text)
        return self._types[text]

    def literal(self, text: str) -> Literal:
        """`TYPE(body)`."""
        if text in self._literals:
            return self._literals[text]
        type_text, _, body = text.removesuffix(")").partition("(")
        literal = _read_literal(self.type(type_text.rstrip()), body.strip())
        if len(text) < _LONGEST_SHARED_LITERAL:
            self._literals[text] = literal
        return literal


def _read_type(text: str) -> TensorType:
    if "<" not in text:
        return checked_tensor_type(text, ())
    if "*" in text:
        raise UnsupportedError(f"{text[:80]} has an unknown rank", hint="export the model with inputs of fixed rank")
    if not text.startswith("tensor"):
        problem = f"{text[:80]} is a buffer for Apple's hardware, whose meaning is not published"
        raise UnsupportedError(problem, hint="convert the model that this was compiled from")
    match = _TENSOR_TYPE.fullmatch(text) or _BUFFER_TYPE.fullmatch(text)
    sizes = []
    if match and match["sizes"].strip():
        sizes = [size.strip() for size in match["sizes"].split(",")]
    if not match or not all(_SIZE.fullmatch(size) for size in sizes):
        hint = "a tensor type looks like tensor<fp16, [1, ?, 80]>"
        raise InvalidModelError(f"{text[:80]!r} is not a type", hint=hint)
    return checked_tensor_type(match["dtype"], tuple(None if size == "?" else int(size) for size in sizes))


def _read_literal(type: TensorType, body: str) -> Literal:
    if not type.is_static:
        raise InvalidModelError(f"a constant cannot have the unknown size of {type}", hint="write out every size")
    if body.startswith("BLOBFILE"):
        path, offset = _BLOB_PATH.search(body), _BLOB_OFFSET.search(body)
        if not (path and offset):
            hint = 'it looks like BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64))'
            raise InvalidModelError("BLOBFILE needs a path and an offset of 0 or more", hint=hint)
        return BlobReference(type, read_string(path[1]), int(offset[1]))
    if type.dtype == "string":
        return immediate(type, [read_string(quoted) for quoted in _STRING.findall(body)])
    if body.count("[") != body.count("]"):
        raise InvalidModelError(f"the brackets of a {type} value do not match", hint="close every '['")
    flat = body.translate(_DELETE_BRACKETS)
    words = flat.split(",") if flat.strip(", \t\n") else []
    return immediate(type, [read_number(word.strip(), type.dtype) for word in words])


def read_string(quoted: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), quoted[1:-1])


def read_number(word: str, dtype: str) -> bool | int | float:
    try:
        if is_float(dtype):
            return float.fromhex(word) if "x" in word or "X" in word else float(word)
        return _BOOLEANS[word] if dtype == "bool" else int(word)
    except (ValueError, KeyError, OverflowError):
        hint = "correct the value, or copy the file again"
        raise InvalidModelError(f"{word[:40]!r} is not a value of type {dtype}", hint=hint) from None


def immediate(type: TensorType, values: Sequence[Any]) -> Immediate:
    """Python values as a constant, if they fit the type."""
    hint = "the value and its declared type must agree"
    if len(values) != type.size:
        raise InvalidModelError(f"{type} needs {type.size:,} values, but has {len(values):,}", hint=hint)
    if is_integer(type.dtype) and values:
        span = 1 << BITS[type.dtype]
        low = 0 if type.dtype.startswith("u") else -span // 2
        for extreme in (min(values), max(values)):
            if not low <= extreme < low + span:
                raise InvalidModelError(f"{str(extreme)[:40]} does not fit in {type.dtype}", hint=hint)
    with np.errstate(over="ignore", invalid="ignore"):
        return Immediate(np.array(values, NUMPY[type.dtype]).reshape(type.dims), type.dtype)
