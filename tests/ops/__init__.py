"""One table of op cases for both engines. A module for each family of ops lists its own."""

import importlib

from mil2onnx.mil.schemas import SCHEMAS

from .case import Case

FAMILIES = sorted({schema.family for schema in SCHEMAS.values()})
_MODULES = [importlib.import_module(f"{__name__}.{name}") for name in (*FAMILIES, "neighbours")]
CASES: list[Case] = [case for module in _MODULES for group in module.cases() for case in group]
