"""Turns a function of one example into a function of many, as JAX's `vmap` does.

1. `settle.py` works out all the sizes that it can, since an axis of size 1 is where the examples go.
2. `analysis.py` finds the values that differ from example to example. The others are computed once, as before.
3. `driver.py` gives each op that reads one to its rule in `rules/`, or else to `loop.py`.
4. `interface.py` puts the examples on the first axis of each input, output and state.
"""

from .interface import batched

__all__ = ["batched"]
