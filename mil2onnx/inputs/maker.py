"""Makes up a function's inputs and states."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from ..analysis.uses import COUNTING, Purpose, find_uses
from ..mil.ir import Function
from ..mil.signature import Port, Signature
from ..mil.types import NUMPY, Array, is_float
from ..runtime.feeds import default_input
from . import bounds
from .patterns import Patched, Pattern
from .sizes import Shapes, elements, longest_axis
from .styles import Style
from .values import make_input


class InputMaker:
    def __init__(self, function: Function, signature: Signature, seed: int) -> None:
        self.signature = signature
        self.ports = {port.name: port for port in signature.inputs + signature.states}
        self.uses = find_uses(function.unbatched or function)
        self.optional = {port.name for port in signature.inputs if port.feature.default_value is not None}
        self.flexible = [name for name, port in self.ports.items() if not port.type.is_static]
        # Whether the source may refuse an input for its values.
        self.has_counts = any(
            not is_float(port.type.dtype) or self.uses[name].purposes & COUNTING for name, port in self.ports.items()
        )
        self.random = np.random.default_rng(seed % 2**64)

    def are_chosen_default(self, shapes: Shapes) -> bool:
        """Whether these are the flexible inputs' default shapes, and the source's author chose them.

        Where the author gives none, coremltools writes the least of each range, which is often too small to run.
        """
        features = {name: self.ports[name].feature for name in self.flexible}
        if any(shapes[name] != feature.default_shape for name, feature in features.items()):
            return False
        return any(shapes[name] != tuple(low for low, _ in feature.ranges or ()) for name, feature in features.items())

    def make(
        self,
        ports: Iterable[Port],
        shapes: Shapes,
        style: Style,
        fixed: Mapping[str, Array],
        omitted: Collection[str] = (),
    ) -> dict[str, Array | Patched]:
        """The `fixed` arrays are taken as they are, and an omitted input has its default."""
        arrays: dict[str, Array | Patched] = {}
        for port in ports:
            if port.name in fixed:
                arrays[port.name] = fixed[port.name]
            elif port.name in omitted:
                arrays[port.name] = default_input(port)
            elif self._needs_pattern(port, shapes):
                arrays[port.name] = Patched(self._pattern(port, shapes, style))
            else:
                arrays[port.name] = self._values(port, shapes[port.name], shapes, style)
        return arrays

    def _needs_pattern(self, port: Port, shapes: Shapes) -> bool:
        has_any_values = self.uses[port.name].purposes <= {Purpose.BIAS} or bool(port.result)
        is_plain = is_float(port.type.dtype) and port.feature.image is None and has_any_values
        is_large = (
            max(shapes[port.name], default=0) > 2 * bounds.PATTERN_POSITIONS
            and elements(shapes) > bounds.MOST_UNPATTERNED
        )
        return is_plain and is_large

    def _pattern(self, port: Port, shapes: Shapes, style: Style) -> Pattern:
        shape = list(shapes[port.name])
        length = max(shape)
        axis = shape.index(length)
        is_empty_state = port.result and not style.has_history
        shape[axis] = 1 if is_empty_state else bounds.PATTERN_POSITIONS
        return Pattern(self._values(port, tuple(shape), shapes, style), np.arange(length) % shape[axis], axis)

    def _values(self, port: Port, shape: tuple[int, ...], shapes: Shapes, style: Style) -> Array:
        is_state = bool(port.result)
        if is_state and not (style.has_history and is_float(port.type.dtype)):
            return np.zeros(shape, NUMPY[port.type.dtype])
        return make_input(port, self.uses[port.name], shape, style, longest_axis(shapes), self.random)
