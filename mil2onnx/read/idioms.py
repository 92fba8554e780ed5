"""What an exporter meant, where what it wrote is undefined in MIL."""

import numpy as np

from ..mil.constants import Immediate
from ..mil.program import Op, Value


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
    mask, one = Immediate(np.array(kept)), Immediate(np.array(1), reps.dtype)
    tile.inputs["reps"] = result = Value(f"{reps.name}_kept", reps.type)
    inputs: dict[str, Value | tuple[Value, ...]] = {
        "cond": Value(f"{result.name}_axes", mask.type, mask),
        "a": Value(f"{result.name}_once", one.type, one),
        "b": reps,
    }
    return [Op("select", inputs, {}, [result], tile.opset, [], tile.where)]
