"""Writes the source of one class that calls a converted model."""

import json
import re
import zlib
from collections.abc import Callable

import jinja2

from ..errors import UnsupportedError
from . import identifiers
from .description import Description
from .languages import LANGUAGES, Language

_HEADING = "// Written by `mil2onnx wrap`, checksum {:08x}.\n"


def wrapper_source(description: Description, suffix: str) -> str:
    language = LANGUAGES[suffix]
    for field in (*description.inputs, *description.outputs, *description.states):
        if field.dtype not in language.elements:
            problem = f"'{field.name}' is {field.dtype}, which ONNX Runtime's package for {language.name} cannot hold"
            raise UnsupportedError(problem, hint="export the model with int32 in its place, or use another language")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mil2onnx.emit"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "string": language.string,
        "comment": language.comment,
        "element": language.elements.__getitem__,
        "literal": language.literal,
        "key": _key,
        "member": _member,
        "boolean": json.dumps,
        "named": lambda name, names: names[name],
    }
    body = environment.get_template(f"wrapper{suffix}.jinja").render(
        model=description,
        parameter=_names([field.name for field in description.inputs], identifiers.camel_case, "Input", language),
        camel=_names([field.name for field in description.outputs], identifiers.camel_case, "Output", language),
        pascal=_names([field.name for field in description.outputs], identifiers.pascal_case, "Output", language),
        boxes_key=identifiers.distinct(["boxes"], (field.name for field in description.outputs))[0],
    )
    return _HEADING.format(zlib.crc32(body.encode())) + body


def is_unchanged_wrapper(content: bytes) -> bool:
    """A checkout on Windows may have changed its line ends."""
    heading, _, body = content.replace(b"\r\n", b"\n").partition(b"\n")
    return heading + b"\n" == _HEADING.format(zlib.crc32(body)).encode()


def _names(names: list[str], case: Callable[[str, str], str], fallback: str, language: Language) -> dict[str, str]:
    wanted = (case(name, fallback) for name in names)
    return dict(zip(names, identifiers.distinct(wanted, language.reserved), strict=True))


def _is_plain(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) is not None and name != "__proto__"


def _key(name: str) -> str:
    """Of a property in TypeScript, which keeps the model's own names."""
    return name if _is_plain(name) else f"[{identifiers.string(name)}]"


def _member(name: str) -> str:
    return f".{name}" if _is_plain(name) else _key(name)
