"""Compares coremltools' table of ops with ours."""

from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

from mil2onnx.lower.registry import lowerings
from mil2onnx.mil.ops import SCHEMAS
from mil2onnx.reference.registry import evaluators

# Readers turn `const` into values, and coremltools removes `_const_symbolic` before it writes a program.
_NOT_OPS = {"const", "_const_symbolic"}


def missing_ops() -> list[str]:
    """Each op that lacks a schema or an engine, and each parameter that a schema lacks in some opset."""
    missing = set()
    for kind, versions in SSAOpRegistry.core_ops.items():
        if kind in _NOT_OPS:
            continue
        schema = SCHEMAS.get(kind)
        if schema is None or kind not in evaluators() or kind not in lowerings():
            missing.add(f"the op {kind}")
        if schema is None or schema.is_extension:
            continue
        for target, definition in versions.items():
            opset = max(15, int(target.name.removeprefix("iOS")))
            for name in definition.input_spec.input_types:
                ours = SCHEMAS[kind].parameters.get(name)
                if not name.startswith("_") and not (ours and ours.since <= opset <= ours.until):
                    missing.add(f"the parameter '{name}' of {kind} in ios{opset}")
    return sorted(missing)
