"""Joins chains of Reshape, and drops one that changes nothing or repeats another.

MIL has none left by now. They come from lowerings that reshape around a node, as `linear` does around Gemm.
"""

import collections
from collections.abc import Hashable

from ...mil.sizes import Outline
from ...options import Options
from ..graph import Model, Node
from ..nodes import Lowered, walk

_VIEWS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten")


def run(lowered: Lowered, options: Options) -> None:
    if options.optimize:
        _skip_views(lowered)
        lowered.prune()
        _drop_needless(lowered)
        lowered.prune()


def _target(node: Node, model: Model) -> list[int] | None:
    """The shape that a Reshape asks for, if it is constant and copies no size from the operand."""
    if node.op_type != "Reshape" or node.is_deferred or (shape := model.initializers.get(node.inputs[1])) is None:
        return None
    sizes: list[int] = shape.array().tolist()
    return None if 0 in sizes else sizes


def _skip_views(lowered: Lowered) -> None:
    """Only a view that then disappears. Verification may feed one that stays, and all its readers must see that."""
    readers = collections.defaultdict(list)
    for node in walk(lowered.nodes):
        for name in node.inputs:
            readers[name].append(node)
    for view in lowered.nodes:
        name = view.outputs[0]
        if view.op_type not in _VIEWS or view.is_deferred or name in lowered.results:
            continue
        if all(_target(reader, lowered.model) is not None for reader in readers[name]):
            for reader in readers[name]:
                reader.inputs[0] = view.inputs[0]
            _hand_over(lowered.model, name, view.inputs[0])


def _hand_over(model: Model, name: str, heir: str) -> None:
    """Verification is to find the source's value that a dropped tensor held in another with the same elements."""
    value, own = model.values.get(name), model.values.get(heir)
    if value is None or value.is_step or (own is not None and not own.is_step):
        return
    shape = model.shapes.get(heir) if own is None else own.outline
    if shape is not None and _is_settled(shape) and _is_settled(value.outline):
        model.values[heir] = value
        if shape != value.outline:
            model.reshaped[value] = shape


def _is_settled(shape: Outline) -> bool:
    """Whether the number of elements gives every size."""
    return shape.count(None) <= 1 and 0 not in shape


def _drop_needless(lowered: Lowered) -> None:
    model, firsts, replaced = lowered.model, dict[Hashable, str](), dict[str, str]()
    for node in lowered.nodes:
        for reader in walk([node]):
            reader.inputs = [replaced.get(name, name) for name in reader.inputs]
        name, target = node.outputs[0], _target(node, model)
        if target is None or name in lowered.results:
            continue
        operand = node.inputs[0]
        same = operand if _has_shape(model, operand, target) else firsts.setdefault((operand, *target), name)
        if same != name:
            replaced[name] = same
            if name in model.values and (same not in model.values or model.values[same].is_step):
                model.values[same] = model.values[name]


def _has_shape(model: Model, name: str, target: list[int]) -> bool:
    shape = model.shapes.get(name)
    if shape is None or len(shape) != len(target):
        return False
    return all(wanted in (size, -1) for size, wanted in zip(shape, target, strict=True))
