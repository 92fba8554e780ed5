"""The steps of a classical model, which already take rows."""

from ...mil.ir import Op, Value
from ...mil.ops import SCHEMAS
from ..builder import BatchBuilder, Examples, outer_axes
from ..registry import batches


@batches(*(kind for kind, schema in SCHEMAS.items() if schema.family == "classical"))
def rows(b: BatchBuilder, op: Op) -> Examples:
    def held(value: Value) -> Value:
        return value if value.constant is not None else b.held(value, outer_axes(value.shape))

    operands = {
        name: tuple(map(held, given)) if isinstance(given, tuple) else held(given) for name, given in op.inputs.items()
    }
    (result,) = b.like(op, [(b.size, *op.output.shape[1:])], **operands)
    return Examples(result, outer_axes(op.output.shape))
