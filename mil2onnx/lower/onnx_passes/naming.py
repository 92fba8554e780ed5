"""Names the tensor and the node of each source value after it, and gives the outputs their names."""

from ...mil.ir import Origin
from ...options import Options
from ..graph import Node, Tensor
from ..nodes import Lowered, subgraphs, walk


def run(lowered: Lowered, options: Options) -> None:
    model = lowered.model
    renamed = dict(lowered.results)
    taken = {port.name for port in lowered.inputs + lowered.outputs} | set(lowered.initializers)
    node_names: set[str] = set()
    for node in walk(lowered.nodes):
        values = {name: model.values[name] for name in node.outputs if name in model.values}
        for name, value in values.items():
            if name in renamed or value.is_step:
                continue
            if value in model.reshaped:
                renamed[name] = model.fresh(f"{value.source_name}/reshaped")
                lowered.transposed[renamed[name]] = value.origin or Origin(value.name, tuple(range(value.rank)))
                lowered.reshaped[renamed[name]] = value.outline, model.reshaped[value]
            elif value.origin is not None:
                renamed[name] = model.fresh(f"{value.origin.name}/transposed")
                lowered.transposed[renamed[name]] = value.origin
            elif value.name not in taken:
                renamed[name] = value.name
                taken.add(value.name)
        first = next(iter(values.values()), None)
        if first is not None and not first.is_step and first.source_name not in node_names:
            node.name = first.source_name
        else:
            node.name = node.outputs[0]
        node_names.add(node.name)
    _rename(lowered.nodes, renamed)
    model.types |= {new: model.types[old] for old, new in renamed.items() if old in model.types}
    lowered.results = {name: name for name in lowered.results.values()}


def _rename(nodes: list[Node], renamed: dict[str, str]) -> None:
    for node in walk(nodes):
        node.inputs = [renamed.get(name, name) for name in node.inputs]
        node.outputs = [renamed.get(name, name) for name in node.outputs]
        for subgraph in subgraphs(node):
            subgraph.outputs = [
                Tensor(renamed.get(out.name, out.name), out.dtype, out.shape) for out in subgraph.outputs
            ]
