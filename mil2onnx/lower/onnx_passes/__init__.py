"""Rewrites on ONNX nodes, for what MIL cannot express. Each is a module with a function `run`."""

from ...options import Options
from ..nodes import Lowered
from . import fp16_caches, half_precision, naming

ONNX_PASSES = (fp16_caches, half_precision, naming)


def run_onnx_passes(lowered: Lowered, options: Options) -> None:
    for module in ONNX_PASSES:
        module.run(lowered, options)
