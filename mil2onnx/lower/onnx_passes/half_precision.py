"""`--precision fp16`: moves the lowered graph's products, and what flows between them, to fp16.

Sums, powers and divisions stay in fp32, and so do nested graphs and whatever `needs_fp32` finds. Where fp16
meets a computed fp32 value, fp32 wins.
"""

from dataclasses import replace

from ...mil.constants import Constant
from ...options import Options
from ...weights import algebra
from ..graph import ELEMENT_TYPES, Model, Node
from ..nodes import Lowered, subgraphs
from .needs_fp32 import PRODUCTS, nodes_that_need_fp32

_MOVING = frozenset("Gather GatherElements Reshape Squeeze Transpose Unsqueeze".split())
# The two norms take their statistics in fp32 whatever their type, and Softmax subtracts the maximum first.
_FOLLOWING = _MOVING | frozenset(
    """Abs Add Clip Concat DepthToSpace Expand Flatten GatherND Gelu HardSigmoid Identity LayerNormalization LeakyRelu
    Max MaxPool Min Mul Neg PRelu Pad RMSNormalization Relu RotaryEmbedding ScatterND Sigmoid Slice Softmax SpaceToDepth
    Split Sub Tanh Tile Where""".split()
)
_FP16, _FP32 = ELEMENT_TYPES["fp16"], ELEMENT_TYPES["fp32"]


def run(lowered: Lowered, options: Options) -> None:
    if options.precision != "fp16":
        return
    model = lowered.model
    halver = _Halver(lowered.initializers, model, nodes_that_need_fp32(lowered))
    for node in lowered.nodes:
        halver.add(node)
    lowered.nodes = halver.nodes
    _write_results_directly(lowered)
    used = lowered.prune()
    for name, half in halver.halves.items():
        if name in lowered.initializers and half in used:  # the file holds it once
            del lowered.initializers[half]
            lowered.nodes.insert(0, Node("Cast", [name], [half], {"to": _FP16}))
        elif name in model.values and name not in used:
            model.values.setdefault(half, model.values[name])


def _write_results_directly(lowered: Lowered) -> None:
    """A kernel updates a KV cache in place only if its own result is the model's output."""
    caches = {name for node in lowered.nodes if node.op_type == "GroupQueryAttention" for name in node.outputs[1:]}
    for node in lowered.nodes:
        if node.op_type == "Identity" and node.inputs[0] in caches and node.outputs[0] in lowered.results:
            lowered.results[node.inputs[0]] = lowered.results.pop(node.outputs[0])


class _Halver:
    def __init__(self, initializers: dict[str, Constant], model: Model, needs_fp32: set[str]) -> None:
        self._initializers, self._model, self._needs_fp32 = initializers, model, needs_fp32
        self.nodes: list[Node] = []
        self.halves: dict[str, str] = {}
        self._native: set[str] = set()  # fp32 names whose value was computed, or given, in fp16
        self._fixed: dict[str, Node | None] = dict.fromkeys(initializers)  # known at load, and the node that makes it

    def _is_float(self, name: str) -> bool:
        return self._model.types.get(name) == "fp32"

    def add(self, node: Node) -> None:
        operands = [name for name in node.inputs if name]
        if operands and all(name in self._fixed for name in operands) and not subgraphs(node):
            self._fixed.update(dict.fromkeys(node.outputs, node))
        elif node.op_type == "Cast" and node.attributes["to"] == _FP16 and operands[0] in self._native:
            node = Node("Identity", [self.halves[operands[0]]], node.outputs, {})
        elif self._wants_half(node, [name for name in operands if self._is_float(name)]):
            inputs = [self._half(name) if self._is_float(name) else name for name in node.inputs]
            floats = [name for name in node.outputs if self._is_float(name)]
            self.halves.update({name: self._fresh(name) for name in floats})
            self._native.update(floats)
            self.nodes.append(replace(node, inputs=inputs, outputs=[self.halves.get(n, n) for n in node.outputs]))
            # For whatever needs fp32. Most of these are pruned.
            self.nodes += [Node("Cast", [self.halves[name]], [name], {"to": _FP32}) for name in floats]
            return
        if node.op_type == "Cast" and self._is_float(node.outputs[0]) and self._model.types[operands[0]] == "fp16":
            self.halves[node.outputs[0]] = operands[0]
            self._native.add(node.outputs[0])
        self.nodes.append(node)

    def _wants_half(self, node: Node, floats: list[str]) -> bool:
        if not floats or node.outputs[0] in self._needs_fp32:
            return False
        computed = [name for name in floats if name not in self._fixed]
        return node.op_type in PRODUCTS or (node.op_type in _FOLLOWING and self._native.issuperset(computed or floats))

    def _fresh(self, name: str) -> str:
        half = self._model.fresh(f"{name}/fp16")
        self._model.types[half] = "fp16"
        return half

    def _half(self, name: str) -> str:
        if name not in self.halves:
            half, producer = self._fresh(name), self._fixed.get(name)
            if name in self._initializers:
                self._initializers[half] = algebra.converted(self._initializers[name], "fp16")
            elif producer is not None and producer.op_type in _MOVING | {"DequantizeLinear"}:
                # A weight is expanded straight into fp16, which takes half the memory.
                inputs = [self._half(operand) if self._is_float(operand) else operand for operand in producer.inputs]
                self.nodes.append(replace(producer, inputs=inputs, outputs=[half]))
            elif producer is not None and producer.op_type == "Cast":
                self.nodes.append(Node("Cast", list(producer.inputs), [half], {"to": _FP16}))
            else:
                self.nodes.append(Node("Cast", [name], [half], {"to": _FP16}))
            self.halves[name] = half
        return self.halves[name]
