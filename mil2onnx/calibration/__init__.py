"""Finds the layers that are too sensitive for integer kernels, by running the function with their rounding simulated.

A trained transformer has a few very large activations, which cost the others in their block most of their 8 bits. How
much that matters depends on the layer, and on its depth. The squares of the layers' errors add up, so each run of
layers is measured once, and its share is divided among them by the error that each makes in its own result.
"""

from dataclasses import replace

import numpy as np

from ..analysis.decoder import fitted_prompt
from ..inputs.typical import typical_inputs
from ..lower.weights.plan import NO_CARE, Care, Plan
from ..mil.constants import Constant
from ..mil.ir import Function
from ..options import Request
from ..options.modes import INTEGER_LIMIT
from ..runtime.decoder import Decoder
from .measures import Measure, OfOutputs, OfTask
from .simulator import Simulator
from .text import own_texts

_SHARE_FOR_LONG_BLOCKS = 0.6  # of the limit. They gain little, and are kept only where there is room
_SEED = 1000  # not verification's, whose inputs are to be new to the model
_SHORT_BLOCKS = Care(longest_block=32)  # they cost far less than an exact layer does
_GROUPS = 4
_MOST_ATTEMPTS = 5
_COST_OF_A_LAYER = 3 << 20  # the nodes of an exact layer take as long as this many weights
_AIM = 0.9  # of the budget, since the shares are estimates


def needed_care(request: Request, source: Function, function: Function, decoder: Decoder | None) -> Care:
    """The least that keeps `function`, which is `source` optimised, within the mode's limit or the user's."""
    plan = Plan(function, request.options)
    layers = {
        op: weight
        for op in function.body.walk()
        if op.kind == "linear" and (weight := plan.constant(op["weight"])) and plan.rounds(weight)
    }
    measure = _measure(request, source, function, decoder) if layers else None
    if measure is None:
        return NO_CARE
    simulator = Simulator(plan, layers, measure)
    if simulator.errors(NO_CARE).max() <= _SHARE_FOR_LONG_BLOCKS:
        return NO_CARE
    if (error := simulator.errors(_SHORT_BLOCKS).max()) <= measure.budget:
        return _SHORT_BLOCKS
    weights = list(dict.fromkeys(layers.values()))
    shares = _shares(simulator, weights)
    rounded = sorted(weights, key=lambda weight: shares[weight] / (weight.type.size + _COST_OF_A_LAYER))
    for _ in range(_MOST_ATTEMPTS):
        totals = np.cumsum([shares[weight] for weight in rounded])
        allowed = totals[-1] * (_AIM * measure.budget / error) ** 2
        rounded = rounded[: np.searchsorted(totals, allowed)]
        care = _rounding_only(rounded, weights)
        if not rounded or (error := simulator.errors(care).max()) <= measure.budget:
            return care
    return _rounding_only([], weights)


def _rounding_only(rounded: list[Constant], weights: list[Constant]) -> Care:
    return replace(_SHORT_BLOCKS, exact=set(weights) - set(rounded))


def _measure(request: Request, source: Function, function: Function, decoder: Decoder | None) -> Measure | None:
    """None if the source refuses all the inputs that are made."""
    if decoder and decoder.writes_text:
        prompt = fitted_prompt(request.prompt_tokens, source)
        groups = [texts for texts in (own_texts(function, decoder, _SEED), [prompt]) if any(texts)]
        return OfTask(function, decoder, groups, request.tolerance) if groups else None
    input_sets = typical_inputs(source, _SEED)
    return OfOutputs(function, input_sets, request.tolerance or INTEGER_LIMIT) if input_sets else None


def _shares(simulator: Simulator, weights: list[Constant]) -> dict[Constant, float]:
    """What each weight adds to the square of the error."""
    shares = {}
    # The last layer is measured alone: nothing after it damps its error.
    last = len(weights) - 1
    runs = np.array_split(np.arange(last), min(_GROUPS, last)) if last else []
    for places in [*runs, np.array([last])]:
        group = [weights[place] for place in places]
        own = [simulator.own_errors[weight] for weight in group]
        factor = np.square(simulator.errors(_rounding_only(group, weights))).mean() / (sum(own) or 1)
        shares.update({weight: error * factor for weight, error in zip(group, own, strict=True)})
    return shares
