"""The element types of an op's results."""

from ..ir import Op
from ..schema import TypeSource
from ..traits import Role

_OF_PYTHON_TYPE = {bool: "bool", int: "int32", float: "fp32", str: "string"}
# Exporters that had no 64-bit types named them all the same.
NARROWED = {"fp64": "fp32", "int64": "int32"}


def result_dtype(op: Op, index: int) -> str | None:
    """None where the op's arguments do not settle it."""
    result = op.schema.result(index)
    match result.source:
        case TypeSource.DATA:
            return op.operands(Role.DATA)[0].dtype
        case TypeSource.OPERAND:
            return op[result.name].dtype
        case TypeSource.FIXED:
            return result.name
        case TypeSource.SETTING_NAMES_IT:
            return str(op.settings[result.name])
        case TypeSource.SETTING_HAS_IT:
            setting = op.settings[result.name]
            return _OF_PYTHON_TYPE[type(setting[0] if isinstance(setting, tuple) else setting)]
    return None
