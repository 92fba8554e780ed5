"""Convert Core ML ML Programs and NeuralNetworks to verified ONNX models."""

import importlib
import os
from typing import TYPE_CHECKING

from .errors import Error, InvalidModelError, MissingWeightsError, RunError, UnsupportedError, UsageError
from .version import VERSION as __version__

# ONNX Runtime and onnxruntime-genai send telemetry unless this is set before they load. Child processes inherit it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# These are imported on first use, so that the command line can catch Ctrl-C before NumPy loads.
_MODULES = {
    "Model": "api.model",
    "Report": "report.conversion",
    "State": "api.model",
    "Summary": "report.summary",
    "VerificationError": "report.conversion",
    "convert": "api.conversion",
    "inspect": "api.inspection",
    "load": "api.loading",
    "verify": "api.verifying",
    "wrap": "api.wrapping",
}

if TYPE_CHECKING:
    from .api.conversion import convert
    from .api.inspection import inspect
    from .api.loading import load
    from .api.model import Model, State
    from .api.verifying import verify
    from .api.wrapping import wrap
    from .report.conversion import Report, VerificationError
    from .report.summary import Summary
else:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'mil2onnx' has no attribute '{name}'")
        return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)

    def __dir__():
        return sorted({*globals(), *_MODULES})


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
    "wrap",
]
