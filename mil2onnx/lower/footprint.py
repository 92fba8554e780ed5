"""What a converted model will cost to run, and which other options would cost less."""

import collections
import enum
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..mil.constants import Constant
from ..mil.ir import Function, Op
from ..mil.trace import source_of
from ..mil.traits import Trait
from ..options import Options
from .memory import peak_memory, stored_bytes
from .weights.plan import MANY_TOKENS, Form, Plan

_LEAST_WORTH_CUTTING = 256 << 20
_SEVERAL = 2  # times the weights' own size
_WORTHWHILE_SHARE = 0.75  # of the memory, that other options may take and still be worth a mention
_LEAST_NOTICED = 1 << 22  # weights in a slow kernel
_FEW_TOKENS = 6  # up to which the integer kernels beat fp32 on any processor


class Slowdown(enum.Enum):
    """A kernel that the options call for, and that is slower than fp32."""

    EXPANDED_FOR_FEW_TOKENS = enum.auto()
    INTEGERS_FOR_MANY_TOKENS = enum.auto()


@dataclass(frozen=True)
class CopiedCache:
    """A KV cache that each call copies whole."""

    name: str
    writer: Op | None  # what makes a state's next value. None for a plain input


@dataclass(frozen=True)
class Footprint:
    memory: int  # bytes, at the peak
    slowdowns: tuple[Slowdown, ...] = ()
    leaner: tuple[tuple[Options, int], ...] = ()  # exact options that would take much less memory, and how much
    exact_layers: int = 0  # that a lossy mode left exact
    copied_caches: tuple[CopiedCache, ...] = ()
    # For each provider of the destination, the nodes that it has no kernel for, as pairs of an op and a name.
    left_to_cpu: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)


def footprint(function: Function, sized: Function, plan: Plan) -> Footprint:
    """`sized` is the function with its default shapes."""
    memory = peak_memory(sized, plan)
    is_swollen = memory > max(_LEAST_WORTH_CUTTING, _SEVERAL * sum(map(stored_bytes, plan.forms)))
    leaner = _leaner(function, sized, plan.options, memory) if is_swollen else ()
    return Footprint(memory, _slowdowns(plan), leaner, len(plan.care.exact))


def copied_caches(function: Function, in_place: Container[str], pasts: Iterable[str]) -> tuple[CopiedCache, ...]:
    """`pasts` are the inputs that are a KV cache. A state counts as one beside any softmax."""
    ops = function.body.ops
    writes = [op for op in ops if op.kind == "write_state" and op["input"].name not in in_place]
    has_attention = any(op.kind == "softmax" for op in ops)
    states = [CopiedCache(op["input"].name, source_of(op["data"], Trait.RESHAPES).op or op) for op in writes]
    return (*(states if has_attention else ()), *(CopiedCache(name, None) for name in pasts))


def _leaner(function: Function, sized: Function, options: Options, memory: int) -> tuple[tuple[Options, int], ...]:
    """The first costs no speed, and the second may."""
    worthwhile = []
    for other in (replace(options, weights="compact", target="ort"), replace(options, weights="packed", target="ort")):
        estimate = peak_memory(sized, Plan(function, other))
        if estimate <= _WORTHWHILE_SHARE * memory:
            worthwhile.append((other, estimate))
            memory = estimate
    return tuple(worthwhile)


def _slowdowns(plan: Plan) -> tuple[Slowdown, ...]:
    sizes: collections.Counter[Slowdown] = collections.Counter()
    for weight in plan.forms:
        if slowdown := _slowdown(weight, plan):
            sizes[slowdown] += weight.type.size
    return tuple(slowdown for slowdown in Slowdown if sizes[slowdown] >= _LEAST_NOTICED)


def _slowdown(weight: Constant, plan: Plan) -> Slowdown | None:
    counts = plan.uses[weight].tokens
    may_be_many = any(count is None or count > _FEW_TOKENS for count in counts)
    match plan.form(weight):
        case Form.ON_EACH_RUN if any(count is None or count < MANY_TOKENS for count in counts):
            return Slowdown.EXPANDED_FOR_FEW_TOKENS
        case Form.ROUNDED_BLOCKS | Form.COLUMNS if may_be_many and plan.options.mode.multiplies_integers:
            return Slowdown.INTEGERS_FOR_MANY_TOKENS
    return None
