"""Ops of our own, which passes add. A source that names one is refused like any unknown op."""

from ..schema import Family, choice, flag, integer, integers, number, operand, optional, variadic
from ..traits import ELEMENTWISE, EXACT, JUMPS, MOVES, NONE, NORMALIZES, ROUNDED, Role
from ..types import NARROW_FLOATS

op = Family("extensions", is_extension=True)

# x / sqrt(mean(x * x) + epsilon) * gamma, along one axis.
op("rms_norm", ["x", optional("gamma"), integer("axis"), number("epsilon")], NORMALIZES, ROUNDED)
# Rows of a large constant matrix: a gather along its first axis.
op("embedding", ["x", operand("indices", Role.INDEX)], MOVES, EXACT)
# The nearest value of a narrow float type, where rounding decides a result.
op("round_to", ["x", choice("dtype", " ".join(NARROW_FLOATS))], ELEMENTWISE | JUMPS, EXACT)
# A KV cache x, with `entries` at these positions along an axis, which are not negative. Where one repeats,
# so does its entry. With `layers`, only those entries of the first axis change.
op(
    "update_cache",
    ["x", "entries", operand("positions", Role.INDEX), integer("axis"), integers("layers")],
    NONE,
    EXACT,
)
# RoPE: turns the last axis's elements in pairs, by angles of which `cos` and `sin` have one for each pair. A pair is
# two neighbours if `interleaved`, and otherwise one element from each half.
op("rotary", ["x", operand("cos"), operand("sin"), flag("interleaved")], NONE, ROUNDED)
# softmax(scale * query keys' + mask) values, on the last two axes.
# - A KV cache: `keys` and `values` are the new ones, and go into the past ones as `update_cache` has it. Without
#   positions they are joined on. The past may have more or fewer leading axes of size 1.
#   Query, keys and values are [batch, heads or groups, tokens, width].
# - GQA, which needs a cache: `group_size` neighbouring heads share their keys and values.
# - RoPE, likewise: `cos` and `sin` first turn the query and the new keys, as `rotary` does.
op(
    "attention",
    [
        "query",
        "keys",
        "values",
        optional("mask"),
        number("scale"),
        optional("past_keys"),
        optional("past_values"),
        optional("key_positions", Role.INDEX),
        optional("value_positions", Role.INDEX),
        integer("group_size", 1),
        optional("cos"),
        optional("sin"),
        flag("interleaved", False),
    ],
    NONE,
    ROUNDED,
)
# The form of that for a runtime's own kernel. Each operand, and the result, has the batch first and the width last.
# The heads are on axis 1 or 2, and the tokens on the other. Where keys and values have fewer, neighbours share.
op(
    "fused_attention",
    ["query", "keys", "values", optional("mask"), number("scale"), integer("head_axis")],
    NONE,
    ROUNDED,
)
# Its form in onnxruntime-genai.
# Causal attention, with a cache of [texts, groups, positions, width] for its keys and one for its values. `parts` are
# the query, key and value of the new tokens, each [texts, tokens, heads or groups * width], or the three joined.
# `totals` counts each text's old tokens and new, and is less than `tokens` where a first call is padded. `longest` is
# the most of them all. `cos` and `sin` have a row for each position, and turn the query and the key as `rotary` does.
# A `window` above 0 is how many positions a token sees. The results are the heads' outputs, joined, and both caches.
op(
    "cached_attention",
    [
        variadic("parts"),
        "past_keys",
        "past_values",
        operand("totals", Role.SIZE),
        operand("longest", Role.SIZE),
        optional("cos"),
        optional("sin"),
        integer("heads"),
        integer("window"),
        number("scale"),
        flag("interleaved", False),
    ],
    NONE,
    ROUNDED,
)
