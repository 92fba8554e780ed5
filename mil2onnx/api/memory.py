"""How many weights a function has, and the memory that it would take in each weight mode."""

import contextlib

from .. import compiler
from ..errors import Error
from ..lower.memory import peak_memory
from ..lower.weights.plan import Plan
from ..mil.check import unsupported
from ..mil.cost import elements
from ..mil.ir import Function, Value
from ..mil.traits import Trait
from ..mil.types import DOUBLE, is_float
from ..options import WEIGHT_MODES, Options, Target
from ..passes import optimize


def count_parameters(function: Function) -> int:
    """The elements of its float constants, after decompression."""
    computing = (op for op in function.body.walk() if not op.has(Trait.DECOMPRESSES))
    return sum(elements(value.shape) for value in {v for op in computing for v in op.operands() if _is_weight(v)})


def _is_weight(value: Value) -> bool:
    is_decompressed = value.op is not None and value.op.has(Trait.DECOMPRESSES)
    return (value.constant is not None or is_decompressed) and (is_float(value.dtype) or value.dtype == DOUBLE)


def estimate_memory(function: Function, target: Target) -> dict[str, int]:
    """The passes run once, since the modes differ little in what they do."""
    sized = function
    # A source that cannot be converted, or whose weights are damaged, is estimated as it is written.
    if not unsupported(function):
        with contextlib.suppress(Error):
            function = optimize(function, Options(target=target))
            sized = compiler.with_default_shapes(function)
    return {name: peak_memory(sized, Plan(function, Options(weights=name, target=target))) for name in WEIGHT_MODES}
