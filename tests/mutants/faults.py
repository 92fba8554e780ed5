"""Faults that a converter could make, as edits to one node or one weight of an ONNX model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

_FAULTS = []
_WRONG_OPS = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Div",
    "Relu": "LeakyRelu",
    "Sigmoid": "HardSigmoid",
    "Tanh": "Softsign",
    "ReduceMean": "ReduceSum",
    "ReduceMax": "ReduceMin",
    "ReduceMin": "ReduceMax",
    "ArgMax": "ArgMin",
    "Softmax": "LogSoftmax",
    "Floor": "Ceil",
    "Less": "Greater",
    "Erf": "Tanh",
    "Sqrt": "Abs",
    "Gelu": "Relu",
}


@dataclass(frozen=True)
class Site:
    kind: str
    node: int  # counted through nested graphs
    edit: Callable
    label: str
    owners: frozenset  # the names of the top-level nodes that it belongs to

    def belongs_to(self, op_name):
        """A node is named after its MIL op, perhaps with a slash and a step. The verifier does not rely on that."""
        return any(owner == op_name or owner.startswith(f"{op_name}/") for owner in self.owners)


def fault(kind, *op_types):
    """An edit takes the node and an `Editor`, and returns False where it does not apply."""

    def register(edit):
        _FAULTS.append((kind, op_types, edit))
        return edit

    return register


class Editor:
    def __init__(self, model, random):
        self.model, self.random = model, random
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self.derived = set(self.stored)
        for node, _ in walk(model.graph):
            if node.input and set(node.input) - {""} <= self.derived and not _graphs(node):
                self.derived.update(node.output)

    def constant(self, node, index):
        name = node.input[index] if index < len(node.input) else ""
        return numpy_helper.to_array(self.stored[name]).copy() if name in self.stored else None

    def replace(self, node, index, values):
        """Other nodes may share the constant, so this one gets its own."""
        node.input[index] = "planted"
        self.model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), "planted"))


def attribute(node, name, default=None):
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def set_attribute(node, name, value):
    kept = [a for a in node.attribute if a.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])


@fault("axis", "Softmax", "LayerNormalization", "Concat", "Gather", "ArgMax", "TopK", "Split")
def other_axis(node, editor):
    axis = attribute(node, "axis", 0 if node.op_type in ("Gather", "Split", "ArgMax") else -1)
    set_attribute(node, "axis", axis - 1 if axis else 1)


@fault("axis", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSumSquare")
def other_axes(node, editor):
    axes = editor.constant(node, 1)
    if axes is None:
        return False
    editor.replace(node, 1, axes[1:] if len(axes) > 1 else np.where(axes == 0, 1, axes - 1))


@fault("axis", "Transpose")
def other_order(node, editor):
    order = attribute(node, "perm")
    if not order:
        return False
    set_attribute(node, "perm", [*order[:-2], order[-1], order[-2]])


@fault("padding", "Conv", "MaxPool", "AveragePool", "ConvTranspose")
def shifted_window(node, editor):
    pads = attribute(node, "pads")
    if not pads or not any(pads):
        return False
    place = max(index for index, pad in enumerate(pads) if pad)
    pads[place] -= 1
    pads[(place + len(pads) // 2) % len(pads)] += 1
    set_attribute(node, "pads", pads)


@fault("padding", "Pad")
def other_padding(node, editor):
    set_attribute(node, "mode", "constant" if attribute(node, "mode") == b"edge" else "edge")


@fault("padding", "Slice")
def shifted_slice(node, editor):
    starts, ends = editor.constant(node, 1), editor.constant(node, 2)
    if starts is None or ends is None or starts[-1] <= 0 or ends[-1] > 2**30:
        return False
    starts[-1] -= 1
    ends[-1] -= 1
    editor.replace(node, 1, starts)
    node.input[2] = "planted_ends"
    editor.model.graph.initializer.append(numpy_helper.from_array(ends, "planted_ends"))


@fault("epsilon", "LayerNormalization", "InstanceNormalization", "BatchNormalization")
def larger_epsilon(node, editor):
    set_attribute(node, "epsilon", attribute(node, "epsilon", 1e-5) * 100)


@fault("epsilon", "Add", "Max")
def larger_guard(node, editor):
    value = editor.constant(node, 1)
    if value is None or value.size != 1 or value.dtype.kind != "f" or not 0 < value.item() <= 1e-3:
        return False
    editor.replace(node, 1, np.maximum(value * 100, 1e-4).astype(value.dtype))


@fault("scale", "Mul", "Div")
def other_factor(node, editor):
    for index in (1, 0):
        value = editor.constant(node, index)
        if value is not None and value.dtype.kind == "f":
            return editor.replace(node, index, (value * editor.random.choice([1.002, 1.02, 0.5])).astype(value.dtype))
    return False


@fault("scale", "Gemm")
def other_alpha(node, editor):
    set_attribute(node, "alpha", float(editor.random.choice([1.001, 1.01])))


@fault("swap", "Sub", "Div", "Pow", "Concat", "MatMul", "Less", "Greater", "GreaterOrEqual", "Where", "LSTM")
def swapped(node, editor):
    if len(node.input) < 2 or node.input[-1] == node.input[-2] or "" in node.input[-2:]:
        return False
    node.input[-2:] = [node.input[-1], node.input[-2]]


@fault("bias", "Conv", "ConvTranspose", "Gemm", "LayerNormalization")
def no_bias(node, editor):
    if len(node.input) < 3:
        return False
    del node.input[2:]


@fault("bias", "LSTM", "GRU", "RNN")
def no_recurrent_bias(node, editor):
    if len(node.input) < 4 or not node.input[3]:
        return False
    node.input[3] = ""


@fault("bias", "Add")
def no_addend(node, editor):
    kept = [name for name in node.input if name not in editor.derived]
    if len(kept) != 1:
        return False
    node.op_type, node.input[:] = "Identity", kept


@fault("op", *_WRONG_OPS)
def other_op(node, editor):
    node.op_type = _WRONG_OPS[node.op_type]


@fault("weight")
def corrupt_block(node, editor):
    """32 bytes of a weight are lost."""
    tensors = [editor.stored[name] for name in node.input if name in editor.stored]
    tensor = max(tensors, key=lambda tensor: len(tensor.raw_data), default=None)
    if tensor is None or len(tensor.raw_data) < 256:
        return False
    data = bytearray(tensor.raw_data)
    start = 32 * int(editor.random.integers(len(data) // 32))
    data[start : start + 32] = bytes(32)
    copy = editor.model.graph.initializer.add()
    copy.CopyFrom(tensor)
    copy.name, copy.raw_data = "planted", bytes(data)
    node.input[list(node.input).index(tensor.name)] = "planted"


def _graphs(node):
    return [a.g for a in node.attribute if a.HasField("g")]


def walk(graph, top=None):
    """Each node, with the top-level node that holds it."""
    for node in graph.node:
        yield node, top or node
        for inner in _graphs(node):
            yield from walk(inner, top or node)


def _owners(model, derived, node, top):
    """A node belongs to the top-level node that holds it. One that decodes a weight belongs to those that use it."""
    if not set(node.output) <= derived:
        return frozenset([top.name])
    reached, owners = set(node.output), set()
    for later, holder in walk(model.graph):
        if not reached.isdisjoint(later.input):
            if set(later.output) <= derived:
                reached.update(later.output)
            else:
                owners.add(holder.name)
    return frozenset(owners)


def sites(model):
    """Every place where a fault might be planted."""
    derived = Editor(model, None).derived
    for number, (node, top) in enumerate(walk(model.graph)):
        for kind, op_types, edit in _FAULTS:
            if node.op_type in op_types or not op_types:
                label = f"{edit.__name__} in {node.op_type} '{node.name}'"
                yield Site(kind, number, edit, label, _owners(model, derived, node, top))


def planted(model, site, random):
    """A copy with the fault, or None if it does not apply there."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    node = [node for node, _ in walk(copy.graph)][site.node]
    return None if site.edit(node, Editor(copy, random)) is False else copy
