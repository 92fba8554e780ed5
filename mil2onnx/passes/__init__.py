"""Rewrites on MIL, which keep its meaning and make it cheaper to run. The interpreter can run the result of each."""

from collections.abc import Callable, Container, Iterator

from ..mil.build import Builder
from ..mil.dataflow import remove_dead
from ..mil.ir import Function, Value
from ..mil.types import TensorType
from ..options import Options
from .attention import (
    batch_heads,
    flatten_batch,
    forms,
    fuse,
    join_heads,
    reassociate,
    reassociate_late,
    recognise,
    rope,
)
from .caches import cache_updates, kv_cache, masked_cache
from .canonical import activations, cleanup, embeddings, forward_states, layout, linear, norms, shapes, stack_layers
from .recurrent import fuse_loops, fuse_steps

_ORDER = (
    shapes,
    cleanup,
    rope,
    forward_states,
    cache_updates,
    kv_cache,
    shapes,  # again, for the bounds that those two compute
    activations,
    norms,
    linear,
    fuse_loops,
    fuse_steps,
    batch_heads,
    recognise,
    forms,
    layout,
    reassociate,
    masked_cache,
    flatten_batch,
    fuse,
    cleanup,
    reassociate_late,  # after the last cleanup, which would store a weight again in the shape of the other order
    stack_layers,
    join_heads,
    embeddings,
)
# A pass is a module with a function `run`. Failures and the docs call it by the module's name.
PASSES: tuple[tuple[str, Callable[[Function, Options], None]], ...] = tuple(
    (module.__name__.rpartition(".")[2], module.run) for module in _ORDER
)


def optimize(function: Function, options: Options, leave_out: Container[str] = ()) -> Function:
    """A new function: the one given stays as it is. `leave_out` has names of passes."""
    result = function.copy()
    for _ in _run(result, options, leave_out):
        pass
    return with_declared_outputs(result, function)


def stages(function: Function, options: Options) -> Iterator[tuple[str, Function]]:
    """Each pass's name, and the function after it."""
    result = function.copy()
    for name in _run(result, options):
        yield name, with_declared_outputs(result.copy(), function)


def _run(function: Function, options: Options, leave_out: Container[str] = ()) -> Iterator[str]:
    remove_dead(function.body)
    cleanup.share_constants(function, options)
    for name, run in PASSES:
        if name not in leave_out:
            run(function, options)
            yield name


def with_declared_outputs(function: Function, original: Function) -> Function:
    """Put back the casts that give the outputs their element types."""
    body = function.body
    for index, (value, declared) in enumerate(zip(body.outputs, original.body.outputs, strict=True)):
        if value.dtype != declared.dtype:
            output = Value(declared.name, TensorType(declared.dtype, value.shape), origin=declared.origin)
            b = Builder(function.opset, declared.op.where if declared.op else "")
            body.ops.append(b.define("cast", [output], x=value, dtype=declared.dtype))
            body.outputs[index] = output
    return function
