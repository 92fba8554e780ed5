"""Computes each size and index once, where every layer's lowering has spelled it out again."""

from collections.abc import Hashable

from ...options import Options
from ..nodes import Lowered, subgraphs, walk


def run(lowered: Lowered, options: Options) -> None:
    if not options.optimize:
        return
    model, firsts, replaced = lowered.model, dict[Hashable, str](), dict[str, str]()
    for node in lowered.nodes:
        for reader in walk([node]):
            reader.inputs = [replaced.get(name, name) for name in reader.inputs]
        name, *others = node.outputs
        is_own = name not in model.values and name not in lowered.results and not node.is_deferred
        is_plain = not others and not subgraphs(node) and all(type(value) is int for value in node.attributes.values())
        if is_own and is_plain and model.types[name] == "int64" and node.op_type != "Multinomial":
            replaced[name] = firsts.setdefault((node.op_type, *node.inputs, *node.attributes.items()), name)
    lowered.prune()
