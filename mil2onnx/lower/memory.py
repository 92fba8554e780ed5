"""Counts the peak memory of a process that loads a converted model and runs it on ONNX Runtime's CPU provider.

It adds up the stored weights, the expanded ones, the states and the live activations. The only measured figures are
those of the process, of a node and of a tree's node.
"""

import itertools

from ..mil.constants import Constant
from ..mil.cost import elements
from ..mil.ir import Block, Function, Op, Value
from ..mil.traits import Trait
from ..mil.types import BITS, StateType, TensorType
from ..weights import algebra, blocks
from ..weights.recipes import Affine
from ..weights.storage import stored_bits
from .weights import folding, intermediates
from .weights.intermediates import WORD
from .weights.plan import Form, Plan

SMALL_MODEL = 64 << 20  # bytes of tensors up to which a model is one file
_PROCESS = 60 << 20  # Python, NumPy and ONNX Runtime
_EACH_NODE = 8 << 10  # in the graph and in the session
_EACH_NODE_OF_A_TREE = 400  # as attributes in the parsed file, as copies of those, and in the kernel
_NODES_OF_AN_OP, _NODES_OF_AN_EXPANSION = 2, 12


def peak_memory(function: Function, plan: Plan) -> int:
    """In bytes. A size that is still unknown counts as 1."""
    used_whole = [weight for weight in plan.forms if plan.is_used_whole(weight)]
    made_later = [part for weight in used_whole if plan.form(weight) is Form.ON_EACH_RUN for part in plan.parts(weight)]
    nodes = _NODES_OF_AN_OP * sum(1 for _ in function.body.walk()) + _NODES_OF_AN_EXPANSION * len(made_later)
    held = sum(_held_bytes(weight, plan) for weight in used_whole) + sum(map(_table_bytes, function.body.ops))

    # A file is parsed whole. Of a data file, a table that is only looked up stays on disk.
    in_the_file = sum(_file_bytes(weight, plan) for weight in plan.forms)
    parsed = in_the_file if in_the_file <= SMALL_MODEL else 0
    tables = sum(_file_bytes(weight, plan) for weight in plan.forms if not plan.is_used_whole(weight)) if parsed else 0

    left_by_folding, while_folding = _folding_bytes(plan)
    loading = parsed + max(while_folding, left_by_folding + _packing_bytes(function, plan))
    expanding = max((WORD * part.type.size + intermediates.of(part, plan) for part in made_later), default=0)
    # The first run's tensors stay in the arena when the second plans one block for them all.
    activations = 2 * (_live_bytes(function.body, plan) + expanding)
    ports = sum(_port_bytes(value) for value in (*function.body.inputs, *function.body.outputs))
    running = left_by_folding + activations + ports
    return int(_PROCESS + _EACH_NODE * nodes + held + tables + max(loading, running))


def _table_bytes(op: Op) -> int:
    """Of a classical model's step. Its tables are parsed, and then copied."""
    if op.kind == "sum_trees":
        return _EACH_NODE_OF_A_TREE * op["thresholds"].tensor.size
    tables = [value.constant for value in op.operands() if op.is_known and op.schema.family == "classical"]
    return 2 * sum(table.type.nbytes for table in tables if table is not None)


def stored_bytes(weight: Constant) -> float:
    """In the source's encoding."""
    return sum(leaf.type.nbytes * _padding(leaf) for leaf in algebra.leaves(weight))


def _padding(leaf: Constant) -> float:
    return stored_bits(leaf.type.dtype) / BITS[leaf.type.dtype] if BITS[leaf.type.dtype] else 1


def _file_bytes(weight: Constant, plan: Plan) -> float:
    return stored_bytes(weight) if plan.options.mode.keeps_encoding else WORD * weight.type.size


def _held_bytes(weight: Constant, plan: Plan) -> float:
    """Once the model is loaded."""
    size = weight.type.size
    match plan.form(weight):
        case Form.AT_LOAD if not plan.is_dequantized(weight):
            has_packed_copy = plan.uses[weight].tokens and plan.is_one_tensor(weight) and plan.is_packed_again(weight)
            return WORD * size * (2 if has_packed_copy and plan.options.mode.keeps_encoding else 1)
        case Form.AT_LOAD | Form.ON_EACH_RUN:
            return stored_bytes(weight)
        case Form.ROUNDED_ROWS:
            return size
        case Form.COLUMNS if plan.uses[weight].is_looked_up:
            return _block_bytes(weight, plan) + size
    return _block_bytes(weight, plan)


def _block_bytes(weight: Constant, plan: Plan) -> float:
    """The integers as a kernel packs them, with a scale and a sum for each block."""
    size = blocks.exact_block_size(weight)
    bits = blocks.bits(weight) if size and isinstance(weight, Affine) else 8
    return weight.type.size * (bits / 8 + 2 * WORD / (size or plan.care.longest_block))


def _folding_bytes(plan: Plan) -> tuple[float, float]:
    """Beyond the finished weights: what the process keeps of folding, and the most that it holds meanwhile."""
    steps = intermediates.all_at_load(plan)
    stored = sum(_file_bytes(weight, plan) for weight in plan.at_load) if plan.options.mode.keeps_encoding else 0
    expanded = intermediates.expanded_bytes(plan)
    shares = folding.shares(plan)
    rounds = zip(shares, itertools.accumulate(shares), strict=True)
    most = stored + max(share * steps - (1 - done) * expanded for share, done in rounds)
    # One round's tensors go back to the system. Those of several leave holes in the heap.
    return most if len(shares) > 1 else 0, most


def _packing_bytes(function: Function, plan: Plan) -> float:
    """Kernels copy their weights into layouts of their own: a layer's one at a time, and all of these at once."""
    convolutions = (op for op in function.body.walk() if op.kind == "conv" and op["x"].rank == 4)
    reordered = sum(WORD * elements(op["weight"].shape) for op in convolutions)
    fused = sum(2 * _block_bytes(weight, plan) for weight, form in plan.forms.items() if form is Form.COLUMNS)
    layers = (weight for weight, uses in plan.uses.items() if uses.tokens and plan.form(weight) is not Form.ON_EACH_RUN)
    largest = max((_held_bytes(weight, plan) / len(plan.parts(weight)) for weight in layers), default=0)
    return max(reordered, fused, largest)


def _port_bytes(value: Value) -> int:
    """As it is declared. A state is there twice: the old and the new."""
    return elements(value.shape) * BITS[value.dtype] // 8 * (2 if isinstance(value.type, StateType) else 1)


def _scratch_bytes(op: Op, plan: Plan) -> int:
    """What a kernel holds while it runs: all the scores, unless it is MultiHeadAttention."""
    if op.kind == "scaled_dot_product_attention":
        return WORD * elements((*op.output.shape[:-1], op["key"].shape[-2]))
    if op.kind == "fused_attention" and plan.options.has_transformer_ops:
        return WORD * elements((*op.output.shape[:-1], op["keys"].shape[3 - op.settings["head_axis"]]))
    return max((_live_bytes(inner, plan) for inner in op.blocks), default=0)


def _is_in_place(op: Op) -> bool:
    """Whether its result takes an operand's room, or it is fused into the kernel before."""
    computed = [value for value in op.operands() if value.constant is None]
    return op.has(Trait.RESHAPES) or (op.has(Trait.ELEMENTWISE) and len(computed) == 1)


def _live_bytes(block: Block, plan: Plan) -> int:
    """The most that computed tensors take at one time."""
    last_readers = {value: op for op in block.ops for value in op.reads()}
    sizes: dict[Value, int] = {}
    live = peak = 0
    for op in block.ops:
        if op.has(Trait.DECOMPRESSES | Trait.STATEFUL):
            continue
        tensors = [value for value in op.outputs if isinstance(value.type, TensorType)]
        is_of_a_state = op.kind == "update_cache" and op["x"] not in sizes
        sizes.update({value: 0 if is_of_a_state else elements(value.shape) * WORD for value in tensors})
        live += sum(sizes[value] for value in tensors)
        finished = {value for value in op.reads() if last_readers[value] is op and value not in block.outputs}
        freed = sum(sizes.pop(value, 0) for value in finished)
        reused = freed if _is_in_place(op) else 0
        peak = max(peak, live - reused + _scratch_bytes(op, plan))
        live -= freed
    return peak
