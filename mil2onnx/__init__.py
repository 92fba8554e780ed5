"""Convert Core ML ML Programs and NeuralNetworks to verified ONNX models."""

from .api.conversion import convert
from .api.inspection import inspect
from .api.loading import load
from .api.model import Model, State
from .api.verifying import verify
from .errors import Error, InvalidModelError, MissingWeightsError, RunError, UnsupportedError, UsageError
from .report.conversion import Report, VerificationError
from .report.summary import Summary
from .version import VERSION as __version__

__all__ = [
    "Error",
    "InvalidModelError",
    "MissingWeightsError",
    "Model",
    "Report",
    "RunError",
    "State",
    "Summary",
    "UnsupportedError",
    "UsageError",
    "VerificationError",
    "__version__",
    "convert",
    "inspect",
    "load",
    "verify",
]
