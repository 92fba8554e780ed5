"""The elementwise ops that NumPy computes alike for every type, for working out sizes before a model runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

FOLDED: dict[str, Callable[..., Any]] = {
    "abs": np.abs,
    "add": np.add,
    "cast": np.asarray,
    "ceil": np.ceil,
    "equal": np.equal,
    "floor": np.floor,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "identity": np.asarray,
    "less": np.less,
    "less_equal": np.less_equal,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mul": np.multiply,
    "not_equal": np.not_equal,
    "select": np.where,
    "sub": np.subtract,
}
