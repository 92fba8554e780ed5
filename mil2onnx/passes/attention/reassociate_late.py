"""`reassociate` for a flexible number of queries: the model holds both orders, and an If chooses on each call."""

from ...mil.ir import Function, Op, Value
from ...mil.sizes import high, low
from ...options import Options
from ..core import branches
from ..core.driver import Rewriter, Rules
from .reassociate import Match, matches, reassociated

rules = Rules(revisit=False)

# Multiply-adds in a projection. A branch costs more than it could save on a smaller one.
_LEAST_FOR_A_BRANCH = 1 << 22


def run(function: Function, options: Options) -> None:
    if _is_allowed(options):
        rules.apply(function, options)
        branches.sink(function.body)


def _is_allowed(options: Options) -> bool:
    """The second order needs the weight as floats, and a nested graph is always in fp32."""
    return options.mode.is_exact and options.mode.expands_at_load and options.precision == "fp32"


def flexible_match(b: Rewriter, op: Op) -> Match | None:
    """For a matmul that this pass would rewrite."""
    for match in matches(b, op) if _is_allowed(b.options) else ():
        p, queries = match.projection, match.product.x.shape[match.query_axis]
        if isinstance(queries, int) or not p.frames or max(low(queries), 1) > p.most_queries:
            continue
        is_large = p.batch * p.frames * p.layer["weight"].tensor.size >= _LEAST_FOR_A_BRANCH
        if is_large or high(queries) <= p.most_queries:
            return match
    return None


@rules("matmul")
def reassociate_when_few(b: Rewriter, op: Op) -> Value | None:
    match = flexible_match(b, op)
    if match is None:
        return None
    x, most = match.product.x, match.projection.most_queries
    if high(x.shape[match.query_axis]) <= most:
        return reassociated(b, op, match)
    count = b.op("gather", x=b.op("shape", x=x), indices=match.query_axis)
    is_few = b.binary("less", count, most + 1)  # not less_equal: see lower/workarounds.py
    return b.choose(is_few, reassociated(b, op, match), b.again(op))
