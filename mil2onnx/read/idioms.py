"""What an exporter meant, where what it wrote is undefined in MIL."""

import numpy as np

from ..mil.build import Builder
from ..mil.constants import Immediate
from ..mil.ir import Op


def keep_expanded_axes(tile: Op) -> list[Op]:
    """Ops to put before a `tile` that stands for PyTorch's expand(..., -1).

    Older coremltools divides the wanted shape by the input's, -1 included. MIL has no meaning for the count below 1
    that results, and the network needs the axis as it is.
    """
    reps = tile["reps"]
    division = reps.op["x"].op if reps.op and reps.op.kind == "cast" else reps.op
    joined = division["x"].op if division and division.kind == "real_div" else None
    if not joined or joined.kind != "concat" or any(part.shape not in ((), (1,)) for part in joined.many("values")):
        return []
    kept = [isinstance(v.constant, Immediate) and v.constant.values.item() == -1 for v in joined.many("values")]
    if not any(kept) or reps.shape != (len(kept),):
        return []
    b = Builder(tile.opset, tile.where, reps.source_name)
    tile.inputs["reps"] = b.op("select", cond=kept, a=Immediate(np.array(1), reps.dtype), b=reps)
    return b.ops
