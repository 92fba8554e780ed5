"""Arguments that shape the graph, and yet are stored in a weight file.

From ios18 any array of ten or more integers is stored there. If the file is missing, some can be worked out from the
declared types, and a number such as an epsilon gets a stand-in. That is good enough for `inspect` and for random
weights.
"""

from collections.abc import Callable

import numpy as np

from ...blob import Stored
from ...errors import InvalidModelError, MissingWeightsError
from ...mil import limits
from ...mil.constants import Immediate
from ...mil.ir import Value
from ...mil.schema import Form, Parameter, Schema
from ..containers.weight_files import WeightFiles
from .syntax import DAMAGED

Arguments = dict[str, tuple[Value, ...]]


def resolve_stored_settings(schema: Schema, arguments: Arguments, outputs: list[Value], weights: WeightFiles) -> None:
    """Replace, in `arguments`, each one whose file is missing, or refuse the op if the types do not give it."""
    for name, values in arguments.items():
        stored = values[0].constant if values else None
        if not isinstance(stored, Stored) or not _shapes_the_graph(schema, name):
            continue
        if stored.type.size > limits.MAX_SETTING_ELEMENTS:
            raise InvalidModelError(f"{schema.kind} cannot take {stored.type} as '{name}'", hint=DAMAGED)
        if not weights.is_missing(stored.path):
            continue
        parameter = schema.parameters[name]
        if parameter.form is Form.NUMBER and not name.startswith("scale_factor"):  # which decides a size
            constant = Immediate(np.full(stored.type.dims, _stand_in(schema.kind, parameter)), stored.type.dtype)
            arguments[name] = (Value(stored.name, constant.type, constant),)
            continue
        integers = _recover(schema.kind, name, arguments, outputs)
        if integers is None or stored.type.shape != (len(integers),):
            raise MissingWeightsError(
                f"the '{name}' of {schema.kind} is stored in {stored.path}, which is missing",
                hint="this setting shapes the graph, so nothing can stand in for it; pass `weights_file=FILE`",
            )
        constant = Immediate(np.array(integers), "int32")
        arguments[name] = (Value(stored.name, constant.type, constant),)


def _stand_in(kind: str, parameter: Parameter) -> float:
    if isinstance(parameter.default, int | float):
        return parameter.default
    return -1.0 if (kind, parameter.name) == ("clip", "alpha") else 1.0


def _shapes_the_graph(schema: Schema, name: str) -> bool:
    parameter = schema.parameters.get(name)
    return parameter is not None and (parameter.is_setting or (schema.kind, name) in _RECOVERIES)


def _recover(kind: str, name: str, arguments: Arguments, outputs: list[Value]) -> list[int] | None:
    recovery = _RECOVERIES.get((kind, name))
    if recovery is None or not arguments.get("x") or not outputs:
        return None
    first_values = {parameter: values[0] for parameter, values in arguments.items() if values}
    return recovery(first_values, outputs)


def _split_sizes(arguments: dict[str, Value], parts: list[Value]) -> list[int] | None:
    rank = arguments["x"].rank
    constant = arguments["axis"].constant if "axis" in arguments else None
    if not isinstance(constant, Immediate) or constant.type.size != 1:
        return None
    axis = constant.values.item()
    if not isinstance(axis, int) or not -rank <= axis < rank or any(part.rank != rank for part in parts):
        return None
    return [size for part in parts if (size := part.outline[axis]) is not None]


def _padding(arguments: dict[str, Value], outputs: list[Value]) -> list[int] | None:
    """The types give each axis's total. How it is shared between the two ends changes neither size nor speed."""
    x, padded = arguments["x"], outputs[0]
    first_axis = x.rank - arguments["pad"].tensor.size // 2
    if first_axis < 0 or x.rank != padded.rank:
        return None
    padding = []
    for size, padded_size in zip(x.outline[first_axis:], padded.outline[first_axis:], strict=True):
        total = 0 if size is None or padded_size is None else padded_size - size
        padding += [total // 2, total - total // 2]
    return padding


# By op and parameter. Each gives None where the types do not tell.
_RECOVERIES: dict[tuple[str, str], Callable[[dict[str, Value], list[Value]], list[int] | None]] = {
    ("split", "split_sizes"): _split_sizes,
    ("pad", "pad"): _padding,
}
