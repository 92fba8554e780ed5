"""Tells a wrong graph from a wrong kernel, by running the graph in onnx's own evaluator in place of ONNX Runtime."""

from collections.abc import Mapping

import numpy as np

from ...mil.types import Array
from .. import budgets
from ..probe.model import ProbedModel


def evaluated_outputs(model: ProbedModel, inputs: Mapping[str, Array]) -> dict[str, Array] | None:
    """None if the evaluator would take long, or cannot run the graph."""
    from onnx.reference import ReferenceEvaluator

    has_loops = any(node.op_type == "Loop" for node in model.proto.graph.node)
    if has_loops or sum(array.size for array in inputs.values()) > budgets.MOST_EVALUATED_ELEMENTS:
        return None
    try:
        with np.errstate(all="ignore"):
            evaluator = ReferenceEvaluator(str(model.path))
            results = evaluator.run(None, model.typed(inputs))
    except Exception:  # its errors have no common base
        return None
    return {name: np.asarray(result) for name, result in zip(evaluator.output_names, results, strict=True)}
