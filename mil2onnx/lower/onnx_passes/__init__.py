"""Rewrites on ONNX nodes, for what MIL cannot express. Each is a module with a function `run`."""

from ...options import Options
from ..nodes import Lowered
from ..weights import folding
from . import fp16_caches, half_precision, in_place, join_reshapes, naming, older_opset, share_sizes, skip_norms

ONNX_PASSES = (
    join_reshapes,
    fp16_caches,
    half_precision,
    older_opset,
    folding,
    in_place,
    share_sizes,
    skip_norms,
    naming,
)


def run_onnx_passes(lowered: Lowered, options: Options) -> None:
    for module in ONNX_PASSES:
        module.run(lowered, options)
