"""How much of each input's range some trials have covered."""

import math
from collections.abc import Sequence

from ...analysis.uses import Purpose
from ...inputs.maker import InputMaker
from ...inputs.sizes import largest_shape
from ...mil.types import is_integer
from ..result import Reach
from .trial import Trial


def reaches(maker: InputMaker, trials: Sequence[Trial]) -> tuple[Reach, ...]:
    """For each input that is flexible or holds counts."""
    covered = []
    for port in maker.signature.inputs:
        use = maker.uses[port.name]
        holds_counts = math.isfinite(use.bound) or (is_integer(port.type.dtype) and Purpose.MASK not in use.purposes)
        if port.type.is_static and not holds_counts:
            continue
        sizes_by_axis = list(zip(*(trial.inputs.shapes[port.name] for trial in trials), strict=True))
        arrays = [trial.inputs.elements(port.name) for trial in trials] if holds_counts else []
        arrays = [array for array in arrays if array.size]
        covered.append(
            Reach(
                name=port.name,
                flexible_axes=tuple(axis for axis, size in enumerate(port.type.shape) if size is None),
                least_sizes=tuple(map(min, sizes_by_axis)),
                largest_sizes=tuple(map(max, sizes_by_axis)),
                allowed_sizes=largest_shape(port),
                least_value=min((int(array.min()) for array in arrays), default=None),
                largest_value=max((int(array.max()) for array in arrays), default=None),
                allowed_value=math.floor(use.bound) if math.isfinite(use.bound) else None,
            )
        )
    return tuple(covered)
