"""Makes one product of the layers that read one value, such as query, key and value.

That saves the cost of starting a kernel, which counts for a model that takes a token at a time. For any other, cutting
the result apart would cost more.
"""

import collections
from collections.abc import Hashable

import numpy as np

from ...mil.ir import Function, Op, Value
from ...mil.types import is_float
from ...options import Options
from ...weights import algebra, stacking
from ..core.driver import Rewriter, Rules
from ..core.patterns import small

_MOST_WEIGHTS = 1 << 24  # in the stack. Beside a longer product, starting it costs nothing


def run(function: Function, options: Options) -> None:
    if not (function.has_states or options.keeps_own_cache):
        return
    stacks = {op: layers for layers in _stacks(function) for op in layers}
    rules = Rules(revisit=False)

    @rules("linear")
    def stack(b: Rewriter, op: Op) -> Value | None:
        if op in stacks and op not in b.memo:
            b.memo.update(zip(stacks[op], _results(b, op["x"], stacks[op]), strict=True))
        return b.memo.get(op)

    rules.apply(function, options)


def _stacks(function: Function) -> list[list[Op]]:
    alone = algebra.used_once(function.body)
    alike: dict[Hashable, list[Op]] = collections.defaultdict(list)
    for op in function.body.ops:
        weight = op["weight"].constant if op.kind == "linear" and is_float(op.output.dtype) else None
        if weight is None or not alone.issuperset(algebra.leaves(weight)):
            continue
        has_plain_bias = "bias" not in op.inputs or small(op["bias"]) is not None
        if has_plain_bias and weight.type.size and (layout := stacking.layout(weight)):
            alike[op["x"], layout].append(op)
    sizes = {key: sum(op["weight"].tensor.size for op in layers) for key, layers in alike.items()}
    return [layers for key, layers in alike.items() if len(layers) > 1 and sizes[key] <= _MOST_WEIGHTS]


def _results(b: Rewriter, x: Value, layers: list[Op]) -> list[Value]:
    widths = [op["weight"].tensor.dims[0] for op in layers]
    weight = stacking.stacked([weight for op in layers if (weight := op["weight"].constant)])
    biases = [small(op.get("bias")) for op in layers]
    bias = np.concatenate(
        [np.zeros(width, np.float32) if own is None else own for own, width in zip(biases, widths, strict=True)]
    )
    product = b.linear(x, b.const(weight, layers[0]["weight"].name), b.const(bias) if bias.any() else None)
    results = b.results("split", x=product, split_sizes=widths, axis=x.rank - 1)
    for result, op in zip(results, layers, strict=True):
        result.name, result.origin = op.output.name, op.output.origin
    return results
