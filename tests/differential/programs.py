"""Builds a MIL program from Hypothesis's draws."""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from ..ops.case import Case, constant, tensor
from ..support import program_text

# In a flexible program, multiples of this size are declared unknown.
OPEN = 7


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)

    def resized(self, axis, size):
        shape = list(self.shape)
        shape[axis] = size
        return tuple(shape)


class Program:
    def __init__(self, draw, flexible=None):
        self.draw, self.flexible = draw, flexible or draw(st.booleans())
        self._random = np.random.default_rng(draw(st.integers(0, 255)))
        self._inputs, self._lines = {}, []
        self.tensors = []

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def number(self, low, high):
        return self.draw(st.integers(low, high))

    def flag(self):
        return self.draw(st.booleans())

    def axis(self, rank):
        return self.number(-rank, rank - 1)

    def axes(self, rank):
        chosen = sorted(self.draw(st.sets(st.integers(0, rank - 1), min_size=1)))
        return [axis - rank * self.flag() for axis in chosen]

    def shape(self, rank=None):
        return tuple(self.pick(1, 2, 3, 4, 6, OPEN) for _ in range(rank or self.number(1, 4)))

    def weight(self, *shape, low=-1.0, high=1.0):
        return self._random.uniform(low, high, shape).astype(np.float32)

    def indices(self, shape, size):
        return self._random.integers(-size, size, shape)

    def input(self, shape):
        made = Tensor(f"x{len(self._inputs)}", tuple(shape))
        self._inputs[made] = self.weight(*shape)
        self.tensors.append(made)
        return made

    def op(self, kind, shape, /, **arguments):
        return self.several(kind, [shape], **arguments)[0]

    def several(self, kind, shapes, /, **arguments):
        """An argument that is None is left out."""
        results = [Tensor(f"v{len(self._lines)}_{n}", tuple(shape)) for n, shape in enumerate(shapes)]
        given = ", ".join(f"{key} = {_spelled(value)}" for key, value in arguments.items() if value is not None)
        self._lines.append(f"{', '.join(map(self._declared, results))} = {kind}({given});")
        self.tensors += results
        return results

    def _declared(self, x):
        return f"{tensor('fp32', [None if self.flexible and n % OPEN == 0 else n for n in x.shape])} {x.name}"

    def case(self, outputs):
        signature, names = (
            ", ".join(map(self._declared, self._inputs)),
            ", ".join(dict.fromkeys(x.name for x in outputs)),
        )
        text = program_text(signature, "\n".join(self._lines), names)
        return Case("drawn", text, {x.name: values for x, values in self._inputs.items()})


def _spelled(argument):
    if isinstance(argument, tuple):
        return f"({', '.join(map(_spelled, argument))})"
    return argument.name if isinstance(argument, Tensor) else constant(argument)
