"""One table of op cases for both engines. A module for each family of ops lists its own."""

import importlib

from mil2onnx.mil.ops import SCHEMAS

from .case import Case

MIL_OPS = {kind: schema for kind, schema in SCHEMAS.items() if not schema.is_extension}
FAMILIES = sorted({schema.family for schema in MIL_OPS.values()})
_MODULES = [importlib.import_module(f"{__name__}.{name}") for name in (*FAMILIES, "neighbours")]
CASES: list[Case] = [case for module in _MODULES for group in module.cases() for case in group]
