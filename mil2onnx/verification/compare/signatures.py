"""Whether a model has the inputs and outputs of a source."""

from ...mil.signature import Signature
from ...mil.types import NUMPY, PortType
from ..probe.model import ProbedModel
from ..result import SignatureFailure


def signature_mismatch(source: Signature, model: ProbedModel) -> SignatureFailure | None:
    """The first difference. fp16 counts as fp32, and a wrong output shape is left for the trials to show."""
    source_inputs, source_outputs = _types(source)
    model_inputs, model_outputs = _types(model.record.signature)
    for name, wanted in source_inputs.items():
        actual = model_inputs.get(name)
        if actual is None or not _is_same_kind(wanted, actual) or _shapes_clash(wanted, actual):
            return SignatureFailure(model.path.name, "input", name, wanted, model_inputs)
    for name, wanted in source_outputs.items():
        actual = model_outputs.get(name)
        if actual is None or not _is_same_kind(wanted, actual):
            return SignatureFailure(model.path.name, "output", name, wanted, model_outputs)
    for name in model_inputs:
        if name not in source_inputs:
            return SignatureFailure(model.path.name, "input", name, None, model_inputs)
    return None


def _types(signature: Signature) -> tuple[dict[str, PortType], dict[str, PortType]]:
    """Of the inputs and of the outputs. A state is one of each."""
    signature = signature.widened()
    inputs = {port.name: port.type for port in signature.inputs + signature.states}
    outputs = {port.result or port.name: port.type for port in signature.outputs + signature.states}
    return inputs, outputs


def _is_same_kind(first: PortType, second: PortType) -> bool:
    """Whether the element types differ in their width at most: a model from another tool may have int64 for int32."""
    return NUMPY[first.dtype].kind == NUMPY[second.dtype].kind


def _shapes_clash(first: PortType, second: PortType) -> bool:
    if first.rank != second.rank:
        return True
    return any(None not in (one, other) and one != other for one, other in zip(first.shape, second.shape, strict=True))
