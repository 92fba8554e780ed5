"""`--opset`: lowering writes the default opset, and this rewrites the nodes and tensors that an older one lacks.

The passes after it may add only nodes that every opset has.
"""

from ...errors import UnsupportedError
from ...options import DEFAULT_OPSET, Options
from ..graph import Graph, Model, Node, Tensor
from ..nodes import Lowered, subgraphs, walk
from ..older_forms import FORMS, FOUR_BITS_SINCE, Need, need_of
from ..weights.encodings import unpacked


def run(lowered: Lowered, options: Options) -> None:
    if options.opset > DEFAULT_OPSET:
        _refuse_random_nodes(lowered, options)
    if options.opset >= DEFAULT_OPSET:
        return
    _refuse_what_has_no_form(lowered, options)
    # One dictionary, so that the constants that the forms add can be read.
    lowered.model.initializers.update(lowered.initializers)
    expansions = _without_four_bits(lowered) if options.opset < FOUR_BITS_SINCE else []
    lowered.nodes = _rewritten(expansions + lowered.nodes, lowered.model)
    lowered.initializers = lowered.model.initializers
    lowered.prune()


def _refuse_random_nodes(lowered: Lowered, options: Options) -> None:
    """Opset 22 gave them new versions, for which ONNX Runtime 1.32 has no kernels."""
    for node in walk(lowered.nodes):
        if node.op_type.startswith("Random") and node.source:
            problem = f"ONNX Runtime cannot run {node.source!r} at opset {options.opset}"
            raise UnsupportedError(problem, where=node.source.where, hint=f"use `opset={DEFAULT_OPSET}`")


def _refuse_what_has_no_form(lowered: Lowered, options: Options) -> None:
    firsts: dict[Need, Node] = {}
    for node in walk(lowered.nodes):
        if (need := need_of(node)) and need.opset > options.opset:
            firsts.setdefault(need, node)
    if not firsts:
        return
    lines = [f"opset {options.opset} cannot express this model:"]
    for need, node in firsts.items():
        source = f"{node.source!r} at {node.source.where}" if node.source else "a weight"
        lines.append(f"  {source} needs opset {need.opset}, for {need.feature}")
    hint = f"use `opset={max(need.opset for need in firsts)}`"
    if any(node.op_type == "DequantizeLinear" for node in firsts.values()):
        hint += ', or `weights="compact"`, which needs no DequantizeLinear'
    raise UnsupportedError("\n".join(lines), hint=hint)


def _without_four_bits(lowered: Lowered) -> list[Node]:
    """Takes the 4-bit initializers out. Returns the nodes that make tensors of 8 bits under their names."""
    g = Graph(lowered.model)
    for name, constant in lowered.initializers.items():
        if constant.type.dtype in ("int4", "uint4"):
            g.model.scope = name
            g.model.types[name] = unpacked(g, constant, f"{name}/bytes").dtype
            g.nodes[-1].outputs = [name]
            del g.model.initializers[name]
    return g.nodes


def _rewritten(nodes: list[Node], model: Model) -> list[Node]:
    return [older for node in nodes for older in _in_older_form(node, model)]


def _in_older_form(node: Node, model: Model) -> list[Node]:
    for subgraph in subgraphs(node):
        subgraph.nodes = _rewritten(subgraph.nodes, model)
    since, form = FORMS.get(node.op_type, (0, None))
    if form is None or node.domain or model.options.opset >= since:
        return [node]
    g = Graph(model)
    model.scope = node.outputs[0]
    if form(g, node, *(_operand(name, model) for name in node.inputs)) is None:
        return [node]
    g.nodes[-1].outputs = node.outputs
    return _rewritten(g.nodes, model)


def _operand(name: str, model: Model) -> Tensor | None:
    return Tensor(name, model.types[name], constant=model.initializers.get(name)) if name else None
