"""What a program may not say."""

from collections.abc import Sequence

from ..errors import InvalidModelError
from .infer import infer
from .infer.dtypes import NARROWED, result_dtype
from .infer.rules import compatible, show
from .ir import Block, Function, Op, Value
from .schema import TypeSource
from .sizes import may_equal, product
from .traits import Role, Trait
from .types import IOS15, NUMPY, ListType, TensorType, is_float, is_integer

_HINT = "the program is damaged or was edited; correct the types, or export it again"


def unsupported(function: Function) -> list[Op]:
    """Every op that cannot be converted, nested ones included."""
    return [op for op in function.body.walk() if not op.is_known]


def check_function(function: Function) -> None:
    """Check every op, and that each value is defined once, before its uses and where they can see it."""
    _check_block(function.body, set(), set())


def _check_block(block: Block, outer: set[Value], defined: set[Value]) -> None:
    visible = outer | set(block.inputs)
    for op in block.ops:
        for value in op.operands():
            if value.constant is None and value not in visible:
                raise _refusal(op, f"reads '{value.name}' where it is not defined")
        for inner in op.blocks:
            _check_block(inner, visible, defined)
        for value in op.outputs:
            if value in defined or value.op is not op:
                raise _refusal(op, f"is not the only op that defines '{value.name}'")
        check_op(op)
        visible.update(op.outputs)
        defined.update(op.outputs)
    for value in block.outputs:
        if value.constant is None and value not in visible:
            raise InvalidModelError(f"a block returns '{value.name}' where it is not defined", hint=_HINT)


def check_op(op: Op, *, as_written: bool = False) -> None:
    """Refuse an op whose declared types contradict it.

    Passes drop the casts between floats, so two float types count as different only `as_written`.
    """
    _check_blocks(op)
    _check_containers(op)
    shapes = infer(op)
    if not op.blocks:
        _check_count(op, len(shapes) if any(shape is not None for shape in shapes) else len(op.schema.results))
    for value, shape in zip(op.outputs, shapes, strict=False):
        if shape is not None and shape != value.shape and not compatible(shape, value.shape):
            raise _refusal(op, f"gives the shape {show(shape)}, but '{value.name}' is declared {value.type}")
    if op.kind == "reshape" and not may_equal(product(op["x"].shape), product(op.output.shape)):
        raise _refusal(op, f"cannot turn {op['x'].type} into {op.output.type}")
    if op.outputs and (wanted := _other_element_type(op, as_written)):
        raise _refusal(op, f"gives {wanted}, but '{op.name}' is declared {op.output.type}")


def _refusal(op: Op, problem: str) -> InvalidModelError:
    return InvalidModelError(f"{op!r} {problem}", where=op.where or None, hint=_HINT)


def _check_count(op: Op, count: int) -> None:
    if len(op.outputs) != count:
        results = "1 result" if count == 1 else f"{count} results"
        raise _refusal(op, f"has {results}, but declares {len(op.outputs)}")


def _check_containers(op: Op) -> None:
    """Whether each operand and result is a tensor, a list or a state, as the op wants."""
    schema = op.schema
    container = schema.results[0].container if schema.results else TensorType
    if container is None:
        return
    takes_text = container is ListType or schema.is_extension or op.has(Trait.SIZES_ONLY)
    for name in op.inputs:
        for value in op.many(name):
            is_text = value.dtype == "string" and not takes_text
            if is_text or not isinstance(value.type, schema.parameters[name].container):
                raise _refusal(op, f"cannot take {value!r} as '{name}'")
    for value in op.outputs:
        if not isinstance(value.type, container):
            raise _refusal(op, f"cannot give {value!r}")


def _other_element_type(op: Op, as_written: bool) -> str | None:
    """What the first result should be, if it is declared otherwise."""
    declared, inferred = op.output.dtype, result_dtype(op, 0)
    match op.schema.result(0).source:
        case TypeSource.FIXED if inferred == "bool":
            return None if declared == "bool" else "bool"
        case TypeSource.FIXED:
            return None if is_integer(declared) else "integers"
        case TypeSource.SETTING_NAMES_IT:
            is_named = inferred in NUMPY and declared in (inferred, NARROWED.get(inferred))
            return None if is_named else inferred
        case TypeSource.DATA:
            offered = {value.dtype for value in op.operands(Role.DATA)}
            any_float_will_do = _has_loose_floats(op) or (not as_written and any(map(is_float, offered)))
            if declared not in offered and not (is_float(declared) and any_float_will_do):
                return " or ".join(sorted(offered))
    return None


def _has_loose_floats(op: Op) -> bool:
    """Two habits of exporters leave a float result that no operand's type explains.

    Older ones declare a division of integers as fp32. For ios15, coremltools widens an fp16 input to fp32 and leaves
    the ops that read it as they were.
    """
    reads_input = any(not value.op and not value.constant and value.dtype == "fp32" for value in op.operands())
    return op.kind == "real_div" or (op.opset == IOS15 and reads_input)


def _check_blocks(op: Op) -> None:
    count = 2 if op.has(Trait.BRANCHES) else 0
    if len(op.blocks) != count:
        raise _refusal(op, f"needs {count or 'no'} blocks, but has {len(op.blocks)}")
    if op.kind == "cond":
        _check_test(op, [op["pred"]])
        for block in op.blocks:
            _check_passed(op, (), block.inputs, "a branch takes")
            _check_passed(op, block.outputs, op.outputs, "it declares")
    elif op.kind == "while_loop":
        test, body = op.blocks
        _check_test(op, test.outputs)
        _check_passed(op, op.many("loop_vars"), test.inputs, "its test takes")
        _check_passed(op, op.many("loop_vars"), body.inputs, "its body takes")
        _check_passed(op, body.outputs, body.inputs, "its body takes")
        _check_passed(op, body.outputs, op.outputs, "it declares")


def _check_test(op: Op, values: Sequence[Value]) -> None:
    if len(values) != 1 or not isinstance(values[0].type, TensorType) or not may_equal(product(values[0].shape), 1):
        raise _refusal(op, f"needs one boolean to decide on, not {', '.join(map(repr, values)) or 'nothing'}")


def _check_passed(op: Op, passed: Sequence[Value], wanted: Sequence[Value], taker: str) -> None:
    """Sizes are not compared: a branch that is never taken, or a loop that never runs, may differ in them."""
    if len(passed) != len(wanted):
        raise _refusal(op, f"passes {len(passed)} values where {taker} {len(wanted)}")
    for have, want in zip(passed, wanted, strict=True):
        is_tensor = isinstance(want.type, TensorType)
        if type(have.type) is not type(want.type) or (is_tensor and is_float(have.dtype) != is_float(want.dtype)):
            raise _refusal(op, f"passes {have!r} where {taker} {want!r}")
