"""Random draws. Each distribution has a layer for each way of giving the shape."""

from collections.abc import Sequence
from typing import Any

from ....mil.ir import Value
from ..builder import LayerBuilder, Size
from ..registry import translates, translates_each

_DISTRIBUTIONS = {"Normal": "random_normal", "Uniform": "random_uniform", "Bernoulli": "random_bernoulli"}
# For each op, the field that each setting comes from.
_SETTINGS = {
    "random_normal": {"mean": "mean", "stddev": "stdDev"},
    "random_uniform": {"low": "minVal", "high": "maxVal"},
    "random_bernoulli": {"prob": "prob"},
}


def _seed(p: Any) -> int:
    return int(p.seed % 2**31) if p.seed >= 0 else -1


def _drawn(kind: str, b: LayerBuilder, p: Any, sizes: Sequence[Size]) -> Value:
    settings = {setting: getattr(p, field) for setting, field in _SETTINGS[kind].items()}
    return b.op(kind, seed=_seed(p), **b.shape_arguments(sizes), **settings)


def static(kind: str, b: LayerBuilder, p: Any) -> Value:
    return _drawn(kind, b, p, list(p.outputShape))


def like(kind: str, b: LayerBuilder, p: Any, x: Value) -> Value:
    return _drawn(kind, b, p, b.sizes(x))


def dynamic(kind: str, b: LayerBuilder, p: Any, shape: Value) -> Value:
    return _drawn(kind, b, p, b.entries(shape))


translates_each({f"random{name}Static": kind for name, kind in _DISTRIBUTIONS.items()}, static)
translates_each({f"random{name}Like": kind for name, kind in _DISTRIBUTIONS.items()}, like)
translates_each({f"random{name}Dynamic": kind for name, kind in _DISTRIBUTIONS.items()}, dynamic)


@translates("categoricalDistribution")
def categorical(b: LayerBuilder, p: Any, x: Value) -> Value:
    logits = x if p.isLogits else b.op("log", x=x, epsilon=p.eps or 1e-10)
    if p.temperature not in (0, 1):
        logits = b.binary("real_div", logits, p.temperature)
    return b.op("random_categorical", x=logits, size=p.numSamples, seed=_seed(p), result_dtype="int32")
