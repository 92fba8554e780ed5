"""`reassociate` for a flexible number of queries: the model holds both orders, and an If chooses on each call."""

from ...mil.ir import Function, Op, Value
from ...options import Options
from ..core import branches
from ..core.driver import Rewriter, Rules
from .reassociate import matches, reassociated

rules = Rules(revisit=False, needs_sizes=True)

# Multiply-adds in a projection. A branch costs more than it could save on a smaller one.
_LEAST_FOR_A_BRANCH = 1 << 22


def run(function: Function, options: Options) -> None:
    # The second order needs the weight as floats, and a nested graph is always in fp32.
    if options.mode.is_exact and options.mode.expands_at_load and options.precision == "fp32":
        rules.apply(function, options)
        branches.sink(function.body)


@rules("matmul")
def reassociate_when_few(b: Rewriter, op: Op) -> Value | None:
    for match in matches(b, op):
        p, x = match.projection, match.product.x
        queries = b.sizes.dims(x)[match.query_axis]
        if queries.known is not None or not p.frames or max(queries.low, 1) > p.most_queries:
            continue
        if queries.high <= p.most_queries:
            return b.sizes.like(reassociated(b, op, match), op.output)
        if p.batch * p.frames * p.layer["weight"].tensor.size >= _LEAST_FOR_A_BRANCH:
            count = b.op("gather", x=b.op("shape", x=x), indices=match.query_axis)
            is_few = b.binary("less", count, p.most_queries + 1)  # not less_equal: see lower/workarounds.py
            chosen = b.choose(is_few, reassociated(b, op, match), b.again(op))
            return b.sizes.like(chosen, op.output)
    return None
