"""Decodes the tokens of MIL text that hold a whole type or a whole tensor."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import InvalidModelError, UnsupportedError
from ..mil.constants import Immediate
from ..mil.types import BITS, NUMPY, TensorType, is_float, is_integer
from .syntax import BlobReference, Literal, tensor_type

_TENSOR = re.compile(r"tensor\s*<\s*(\w+)\s*,\s*\[([^\]]*)\]\s*>")
_SIZE = re.compile(r"[0-9]{1,30}|\?")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_PATH = re.compile(rf'\bpath\s*=[^"=]*+({_STRING.pattern})')
_OFFSET = re.compile(r"\boffset\s*=\s*+(?:[a-z][^(=]*+\(\s*+)?([0-9]{1,20})\s*[,)]")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_UNBRACKET = str.maketrans("", "", "[]")


@functools.lru_cache(maxsize=4096)
def read_type(text: str) -> TensorType:
    if "<" not in text:
        return tensor_type(text, ())
    match = _TENSOR.fullmatch(text)
    sizes = [size.strip() for size in match[2].split(",")] if match and match[2].strip() else []
    if "*" in text:
        raise UnsupportedError(f"{text[:80]} has an unknown rank", hint="export the model with inputs of fixed rank")
    if not match or not all(_SIZE.fullmatch(size) for size in sizes):
        raise InvalidModelError(
            f"{text[:80]!r} is not a type", hint="a tensor type looks like tensor<fp16, [1, ?, 80]>"
        )
    return tensor_type(match[1], tuple(None if size == "?" else int(size) for size in sizes))


def read_string(quoted: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), quoted[1:-1])


def read_literal(text: str) -> Literal:
    """`TYPE(body)`. Equal short literals are one shared, read-only constant."""
    return _remembered(text) if len(text) < 100 else _decode(text)


def _decode(text: str) -> Literal:
    head, _, body = text[:-1].partition("(")
    type, body = read_type(head.rstrip()), body.strip()
    if not type.is_static:
        raise InvalidModelError(f"a constant cannot have the unknown size of {type}", hint="write out every size")
    if body.startswith("BLOBFILE"):
        path, offset = _PATH.search(body), _OFFSET.search(body)
        if not (path and offset):
            hint = 'it looks like BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64))'
            raise InvalidModelError("BLOBFILE needs a path and an offset of 0 or more", hint=hint)
        return BlobReference(type, read_string(path[1]), int(offset[1]))
    if type.dtype == "string":
        return immediate(type, [read_string(quoted) for quoted in _STRING.findall(body)])
    if body.count("[") != body.count("]"):
        raise InvalidModelError(f"the brackets of a {type} value do not match", hint="close every '['")
    flat = body.translate(_UNBRACKET)
    words = flat.split(",") if flat.strip(", \t\n") else []
    return immediate(type, [read_number(word.strip(), type.dtype) for word in words])


_remembered = functools.lru_cache(maxsize=4096)(_decode)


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
