"""Cuts a stacked product into heads once, and turns its query and keys with one RoPE.

As in `stack_layers`, what counts for a model that takes a token at a time is the number of kernels that it starts.
"""

from ...mil.infer.moves import is_by_position
from ...mil.ir import Function, Op, Value
from ...mil.match import Name, P
from ...options import Options
from ..core.axes import axes_of, is_pinned
from ..core.driver import Rewriter, Rules

rules = Rules(revisit=False)

_HEADS_FIRST = (0, 2, 1, 3)


def run(function: Function, options: Options) -> None:
    if function.has_states and not options.keeps_own_cache:
        rules.apply(function, options)


@rules.on(P.transpose(P.reshape(Name("part")), perm=_HEADS_FIRST))
def split_last(b: Rewriter, op: Op, part: Value) -> Value | None:
    """transpose(reshape(split(qkv)))  ->  split(transpose(reshape(qkv)))"""
    split, (batch, heads, tokens, width) = b.local(part, "split"), op.output.shape
    if split is None or len(split.outputs) != 3 or part.rank != 3 or axes_of(split) != (2,):
        return None
    sizes = [value.shape[2] or 0 for value in split.outputs]
    if not (heads and width and all(sizes) and is_pinned(part.shape)) or any(size % width for size in sizes):
        return None
    if part.shape != (batch, tokens, heads * width):
        return None
    query, keys, values = (size // width for size in sizes)
    whole = b.transpose(b.reshape(split["x"], (batch, tokens, query + keys + values, width)), _HEADS_FIRST)
    turned, plain = b.results("split", x=whole, split_sizes=[query + keys, values], axis=1)
    parts = [*b.results("split", x=turned, split_sizes=[query, keys], axis=1), plain]
    return parts[split.outputs.index(part)]


@rules("rotary")
def turn_first(b: Rewriter, op: Op) -> Value | None:
    """rotary(split(qk))  ->  split(rotary(qk))"""
    x, split = op["x"], b.local(op["x"], "split")
    if split is None or x.rank != 4 or axes_of(split) != (1,) or not b.local(split["x"], "split"):
        return None
    if not all(is_by_position(x.outline, op[name].outline) for name in ("cos", "sin")):
        return None
    turned = b.op("rotary", x=split["x"], cos=op["cos"], sin=op["sin"], interleaved=op.settings["interleaved"])
    return b.results("split", x=turned, **split.settings)[split.outputs.index(x)]
