"""What a caller may ask for."""

from .modes import DEFAULT_OPSET, IR_VERSIONS, TARGETS, WEIGHT_MODES, Target, TargetRuntime, WeightMode, Weights
from .table import OPTIONS, Options, Request

__all__ = [
    "DEFAULT_OPSET",
    "IR_VERSIONS",
    "OPTIONS",
    "TARGETS",
    "WEIGHT_MODES",
    "Options",
    "Request",
    "Target",
    "TargetRuntime",
    "WeightMode",
    "Weights",
]
