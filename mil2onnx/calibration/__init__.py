"""Finds the layers that are too sensitive for integer kernels, by running the function with their rounding simulated.

A trained transformer has a few very large activations, which cost the others in their block most of their 8 bits. How
much that matters depends on the layer, and on its depth. The squares of the layers' errors add up, so each run of
layers is measured once, and its share is divided among them by the error that each makes in its own result.
"""

import numpy as np

from ..inputs.typical import recognised_decoder, typical_inputs
from ..lower.weights.plan import Plan
from ..mil.constants import Constant
from ..mil.ir import Function
from ..options import Options
from ..options.modes import INTEGER_LIMIT
from .simulator import Simulator

_SHARE_OF_LIMIT = 0.7  # the rest is for inputs that are harder than these
_SEED = 1000  # not verification's, whose inputs are to be new to the model
_GROUPS = 4
_MOST_ATTEMPTS = 5
_COST_OF_A_LAYER = 3 << 20  # the nodes of an exact layer take as long as this many weights
_AIM = 0.9  # of the budget, since the shares are estimates


def sensitive_weights(source: Function, function: Function, options: Options, limit: float | None) -> set[Constant]:
    """The weights of `function`, which is `source` optimised, to leave exact for the mode's limit or another."""
    plan = Plan(function, options)
    layers = {
        op: weight
        for op in function.body.walk()
        if op.kind == "linear" and (weight := plan.constant(op["weight"])) and plan.rounds(weight)
    }
    input_sets = typical_inputs(source, _SEED) if layers else []
    if not input_sets:
        return set()
    simulator = Simulator(function, plan, layers, input_sets, recognised_decoder(source))
    weights, budget = list(dict.fromkeys(layers.values())), _SHARE_OF_LIMIT * (limit or INTEGER_LIMIT)
    error = simulator.errors(weights).max()
    if error <= budget:
        return set()
    shares = _shares(simulator, weights)
    rounded = sorted(weights, key=lambda weight: shares[weight] / (weight.type.size + _COST_OF_A_LAYER))
    for _ in range(_MOST_ATTEMPTS):
        totals = np.cumsum([shares[weight] for weight in rounded])
        allowed = totals[-1] * (_AIM * budget / error) ** 2
        rounded = rounded[: np.searchsorted(totals, allowed)]
        if not rounded or (error := simulator.errors(rounded).max()) <= budget:
            return set(weights) - set(rounded)
    return set(weights)


def _shares(simulator: Simulator, weights: list[Constant]) -> dict[Constant, float]:
    """What each weight adds to the square of the error."""
    shares = {}
    # The last layer is measured alone: nothing after it damps its error.
    last = len(weights) - 1
    runs = np.array_split(np.arange(last), min(_GROUPS, last)) if last else []
    for places in [*runs, np.array([last])]:
        group = [weights[place] for place in places]
        own = [simulator.own_errors[weight] for weight in group]
        factor = np.square(simulator.errors(group)).mean() / (sum(own) or 1)
        shares.update({weight: error * factor for weight, error in zip(group, own, strict=True)})
    return shares
