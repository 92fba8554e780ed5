"""Rewrites on MIL, which keep its meaning and make it cheaper to run. The interpreter can run the result of each."""

from collections.abc import Callable, Iterator

from ..mil.ir import Function, Op, Value
from ..mil.types import TensorType
from ..options import Options
from . import attention, blends, caches, chains, cleanup, heads, layout, linear, norms, recurrences, shapes, tables
from .editor import remove_dead

PASSES: tuple[tuple[str, Callable[[Function, Options], None]], ...] = (
    ("shapes", shapes.rules.apply),
    ("cleanup", cleanup.rules.apply),
    ("states", caches.forward_states),
    ("caches", caches.rules.apply),
    ("cache bounds", shapes.rules.apply),
    ("norms", norms.rules.apply),
    ("linear", linear.rules.apply),
    ("loops", recurrences.rules.apply),
    ("steps", recurrences.join_steps),
    ("heads", heads.rules.apply),
    ("groups", attention.spell_out.apply),
    ("layout", layout.choose_layout),
    ("chains", chains.rules.apply),
    ("blends", blends.rules.apply),
    ("attention", attention.rules.apply),
    ("final cleanup", cleanup.rules.apply),
    ("flexible chains", chains.choose_order_when_run),
    ("tables", tables.mark_embeddings),
)


def optimize(function: Function, options: Options) -> Function:
    """A new function: the one given stays as it is."""
    result = function.copy()
    for _ in _run(result, options):
        pass
    return _with_declared_outputs(result, function)


def stages(function: Function, options: Options) -> Iterator[tuple[str, Function]]:
    """Each pass's name, and the function after it."""
    result = function.copy()
    for name in _run(result, options):
        yield name, _with_declared_outputs(result.copy(), function)


def _run(function: Function, options: Options) -> Iterator[str]:
    remove_dead(function.body)
    cleanup.share_constants(function, options)
    for name, apply in PASSES:
        apply(function, options)
        yield name


def _with_declared_outputs(function: Function, original: Function) -> Function:
    """Put back the casts that give the outputs their element types."""
    body = function.body
    for index, (value, declared) in enumerate(zip(body.outputs, original.body.outputs, strict=True)):
        if value.dtype != declared.dtype:
            body.outputs[index] = Value(declared.name, TensorType(declared.dtype, value.shape), origin=declared.origin)
            settings, where = {"dtype": declared.dtype}, declared.op.where if declared.op else ""
            body.ops.append(Op("cast", {"x": value}, settings, [body.outputs[index]], function.opset, where=where))
    return function
