from dataclasses import dataclass

import numpy as np

from ..networks import array, layer, network


@dataclass(frozen=True)
class Case:
    name: str
    layers: list
    inputs: dict
    expected: dict

    def model(self, flexible=False):
        """With `flexible`, no size of `x` is known until run time."""
        inputs = {name: array(*np.shape(values)) for name, values in self.inputs.items()}
        if flexible:
            shape = np.shape(self.inputs["x"])
            inputs["x"] = array(*shape, ranges=[(1, -1)] * len(shape))
        return network(inputs, self.layers, " ".join(self.expected))


def case(name, inputs, expected, /, **parameters):
    """One layer, of the kind that `name` starts with. Several inputs or outputs are a tuple."""
    inputs = dict(zip(["x", *"abcdef"], inputs if isinstance(inputs, tuple) else [inputs], strict=False))
    expected = dict(zip(["y", *"pqrs"], expected if isinstance(expected, tuple) else [expected], strict=False))
    only = layer(name.partition("-")[0], " ".join(inputs), " ".join(expected), **parameters)
    return Case(name, [only], inputs or {"unused": [0]}, expected)


def wave(*shape, seed=0):
    """Numbers from -1 to 1, no two alike."""
    return np.sin(np.arange(np.prod(shape)) * 1.7 + seed).reshape(shape)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=float).reshape(shape)


def shaped(shape, *values):
    return np.reshape(values, shape)
