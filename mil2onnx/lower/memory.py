"""Estimates the peak memory of a process that loads a converted model and runs it on ONNX Runtime's CPU provider.

The factors were fitted to the measurements in docs/performance.md.
"""

from ..mil.constants import Constant
from ..mil.cost import elements
from ..mil.ir import Block, Function, Value
from ..mil.traits import Trait
from ..mil.types import BITS, StateType, TensorType
from ..weights import algebra, blocks
from ..weights.recipes import Affine, Palette, Sparse, Summed
from .onnx_passes.stage_folding import LARGEST_SHARE, is_staged
from .weights.plan import MOST_EXPANDED_AT_ONCE, Form, Plan

_FP32 = 4
_PROCESS = 60 << 20  # Python, NumPy and ONNX Runtime
_EACH_OP = 16 << 10  # its nodes, in the graph and in the session
_EACH_WEIGHT_MADE_ON_EACH_RUN = 96 << 10  # likewise
_LOST_IN_FOLDING = 0.12  # of the expanded weights: the last stages' intermediates, and the holes that they leave
_LOST_IN_A_SUM = 1.4  # likewise, where a weight is expanded once before its outliers or its adapter are added
_COPIES_WHILE_EXPANDING = 3
# The bytes of intermediates for each weight, by the steps of its recipe, and for fields that are split into planes.
_INTERMEDIATES = {Affine: 8, Palette: 16, Sparse: 8}
_INTERMEDIATES_OF_PLANES = 10
_COPIES_WHILE_FUSING = 1.5  # DequantizeLinear with MatMul, for which the integers are transposed
_COPIES_OF_ACTIVATIONS = 2  # the first run's stay in the arena when the second plans one block for them all
_COPIES_OF_STATES = 2  # the old and the new
_ROUNDED_BLOCK = 64
_IN_PLACE = Trait.RESHAPES | Trait.ELEMENTWISE | Trait.ALONG_AXIS  # their result takes the room of an operand


def peak_memory(function: Function, plan: Plan) -> int:
    """In bytes. A size that is still unknown counts as 1."""
    weights = [weight for weight in plan.forms if plan.is_used_whole(weight)]
    made_later = [weight for weight in weights if plan.form(weight) is Form.ON_EACH_RUN]
    graph = _EACH_OP * sum(1 for _ in function.body.walk()) + _EACH_WEIGHT_MADE_ON_EACH_RUN * len(made_later)
    states = sum(_bytes(value) for value in function.body.inputs if isinstance(value.type, StateType))
    working = _live_bytes(function.body) * _COPIES_OF_ACTIVATIONS + states * _COPIES_OF_STATES
    working += max(map(_expanding_bytes, made_later), default=0)
    held = sum(_held_bytes(weight, plan) for weight in weights)
    return int(_PROCESS + graph + held + max(working, _loading_bytes(weights, plan)))


def stored_bytes(weight: Constant) -> int:
    return sum(leaf.type.nbytes for leaf in algebra.leaves(weight))


def _held_bytes(weight: Constant, plan: Plan) -> float:
    match plan.form(weight):
        case Form.AT_LOAD:
            is_dequantized_later = plan.options.mode.uses_qdq and blocks.has_zero_points(weight)
            return stored_bytes(weight) if is_dequantized_later else weight.type.size * _FP32
        case Form.ON_EACH_RUN:
            return stored_bytes(weight)
        case Form.ROUNDED_ROWS:
            return weight.type.size
        case Form.COLUMNS if plan.uses[weight].is_looked_up:
            return _block_bytes(weight) + weight.type.size
    return _block_bytes(weight)


def _block_bytes(weight: Constant) -> float:
    """The integers as a kernel packs them, with a scale and a sum for each block."""
    size = blocks.exact_block_size(weight)
    bits = blocks.bits(weight) if size and isinstance(weight, Affine) else 8
    return weight.type.size * (bits / 8 + 2 * _FP32 / (size or _ROUNDED_BLOCK))


def _loading_bytes(weights: list[Constant], plan: Plan) -> float:
    """What loading holds beside the finished weights."""
    at_load = [weight for weight in weights if plan.form(weight) is not Form.ON_EACH_RUN]
    largest = max((_held_bytes(weight, plan) for weight in at_load), default=0)
    if not plan.options.mode.keeps_encoding:
        return largest
    expanded = [weight for weight in at_load if plan.form(weight) is Form.AT_LOAD]
    held_share = LARGEST_SHARE if is_staged(sum(map(stored_bytes, expanded))) else 1
    columns = (weight for weight in at_load if plan.form(weight) is Form.COLUMNS)
    fusing = _COPIES_WHILE_FUSING * sum(map(stored_bytes, columns))
    return largest + fusing + sum(_lost_bytes(weight, plan, held_share) for weight in expanded)


def _lost_bytes(weight: Constant, plan: Plan, held_share: float) -> float:
    """In folding. `held_share` of all the intermediates are held at one time."""
    recipe = algebra.origin(weight)
    if isinstance(recipe, Summed):
        return _held_bytes(weight, plan) * _LOST_IN_A_SUM
    has_shared_indices = any(leaf in plan.shared_indices for leaf in _steps(weight))
    has_row_scales = isinstance(weight, Affine) and weight.scale.type.size <= weight.type.dims[0]
    is_cheap = has_shared_indices or (has_row_scales and weight.type.size >= algebra.LARGE)
    least = _held_bytes(weight, plan) * _LOST_IN_FOLDING
    return least if is_cheap else max(least, weight.type.size * _intermediate_bytes(weight) * held_share)


def _steps(weight: Constant) -> list[Constant]:
    return [weight, *(step for part in algebra.parts(weight) for step in _steps(part))]


def _has_planes(weight: Constant) -> bool:
    return any(BITS[leaf.type.dtype] in (3, 6) for leaf in algebra.leaves(weight))


def _intermediate_bytes(weight: Constant) -> int:
    """For each element."""
    kinds = {type(step) for step in _steps(weight)}
    of_steps = sum(size for kind, size in _INTERMEDIATES.items() if kind in kinds)
    return of_steps + _INTERMEDIATES_OF_PLANES if _has_planes(weight) else of_steps


def _expanding_bytes(weight: Constant) -> int:
    """What making it on each run holds."""
    if _has_planes(weight):
        return weight.type.size * (_intermediate_bytes(weight) + _FP32)
    return min(weight.type.size, MOST_EXPANDED_AT_ONCE) * _FP32 * _COPIES_WHILE_EXPANDING


def _bytes(value: Value) -> int:
    """As it is declared."""
    return elements(value.shape) * BITS[value.dtype] // 8


def _live_bytes(block: Block) -> int:
    """The most that computed tensors take at one time."""
    last_readers = {value: op for op in block.ops for value in op.reads()}
    sizes: dict[Value, int] = {}
    live = peak = 0
    for op in block.ops:
        if op.has(Trait.DECOMPRESSES | Trait.STATEFUL):
            continue
        tensors = [value for value in op.outputs if isinstance(value.type, TensorType)]
        is_of_a_state = op.kind == "update_cache" and op["x"] not in sizes
        sizes.update({value: 0 if is_of_a_state else elements(value.shape) * _FP32 for value in tensors})
        live += sum(sizes[value] for value in tensors)
        finished = {value for value in op.reads() if last_readers[value] is op and value not in block.outputs}
        freed = sum(sizes.pop(value, 0) for value in finished)
        reused = freed if op.has(_IN_PLACE) else 0
        peak = max(peak, live - reused + max((_live_bytes(inner) for inner in op.blocks), default=0))
        live -= freed
    return peak
