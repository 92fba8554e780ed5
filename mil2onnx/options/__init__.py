"""What a caller may ask for."""

from .modes import IR_VERSIONS, NEWEST_OPSET, TARGETS, WEIGHT_MODES, Target, TargetRuntime, WeightMode, Weights
from .table import OPTIONS, Options, Request

__all__ = [
    "IR_VERSIONS",
    "NEWEST_OPSET",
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
