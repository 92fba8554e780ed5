"""One table of op cases for both engines. A module for each family of ops lists its own."""

import importlib

from mil2onnx.mil.schemas import SCHEMAS

from .case import Case

FAMILIES = sorted({schema.family for schema in SCHEMAS.values()})
CASES: list[Case] = [
    case for family in FAMILIES for group in importlib.import_module(f"{__name__}.{family}").cases() for case in group
]
