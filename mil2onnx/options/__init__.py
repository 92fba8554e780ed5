"""What a caller may ask for."""

from .destinations import DESTINATIONS, DestinationName
from .modes import DEFAULT_OPSET, IR_VERSIONS, TARGETS, WEIGHT_MODES, Target, TargetRuntime, WeightMode, Weights
from .table import OPTIONS, Options, Request

__all__ = [
    "DEFAULT_OPSET",
    "DESTINATIONS",
    "IR_VERSIONS",
    "OPTIONS",
    "TARGETS",
    "WEIGHT_MODES",
    "DestinationName",
    "Options",
    "Request",
    "Target",
    "TargetRuntime",
    "WeightMode",
    "Weights",
]
