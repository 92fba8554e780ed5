"""Convert Core ML ML Programs to verified ONNX models."""

from .api.conversion import convert, verify
from .api.inspection import inspect
from .api.model import load
from .errors import Error
from .version import VERSION as __version__

__all__ = ["Error", "__version__", "convert", "inspect", "load", "verify"]
