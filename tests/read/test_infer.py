import pytest

from mil2onnx import read
from mil2onnx.mil.infer import infer
from mil2onnx.mil.infer.rules import RULES
from mil2onnx.mil.ops import SCHEMAS
from mil2onnx.mil.sizes import outline_of
from tests.support import SHARED, literal, needs_shared, program_text


def ints(*values):
    return literal(values, "int32")


# The shape of x, a call, and the shape that follows. The result is declared with every size unknown.
CASES = [
    ("[?, 1, ?]", "add(x = x, y = tensor<fp32, [3, 2]>([[1, 2], [3, 4], [5, 6]]))", (None, 3, 2)),
    ("[?, 6]", f"reshape(shape = {ints(-1, 2, 3)}, x = x)", (None, 2, 3)),
    ("[4, 6]", f"reshape(shape = {ints(2, -1, 0)}, x = x)", (2, 2, 6)),
    ("[?, 7]", f"slice_by_index(begin = {ints(0, -2)}, end = {ints(1, 0)}, stride = {ints(1, -2)}, x = x)", (None, 3)),
    ("[5, ?]", f"slice_by_size(begin = {ints(-2, 0)}, size = {ints(-1, 3)}, x = x)", (2, None)),
    ("[5, 4]", f"slice_by_size(begin = {ints(-2, 2)}, size = {ints(-1, 3)}, x = x)", (2, 2)),
    ("[?, 2]", "concat(axis = int32(-1), values = (x, x, x))", (None, 6)),
    ("[?, 2]", "stack(axis = int32(-2), values = (x, x, x))", (None, 3, 2)),
    ("[3, ?, 2]", f"pad(pad = {ints(1, 1, 2, 3)}, x = x)", (3, None, 7)),
    ("[?, 2]", f"tile(reps = {ints(2, 3)}, x = x)", (None, 6)),
    ("[3, ?, 2]", "matmul(transpose_x = bool(true), x = x, y = x)", (3, 2, 2)),
    ("[3, ?, 2]", f"reduce_sum(axes = {ints(1)}, keep_dims = bool(true), x = x)", (3, 1, 2)),
    ("[1, 1, 7, ?]", f'max_pool(kernel_sizes = {ints(2, 2)}, pad_type = string("valid"), x = x)', (1, 1, 6, None)),
    (
        "[1, 1, 7]",
        f'avg_pool(ceil_mode = bool(true), kernel_sizes = {ints(2)}, pad_type = string("valid"), '
        f"strides = {ints(2)}, x = x)",
        (1, 1, 4),
    ),
    ("[?, 1, 9]", f"conv(dilations = {ints(3)}, weight = {literal([[[1, 1]]])}, x = x)", (None, 1, 6)),
    ("[1, 1, 4]", f"conv_transpose(strides = {ints(3)}, weight = {literal([[[1, 1]]])}, x = x)", (1, 1, 11)),
]


@pytest.mark.parametrize(("x", "call", "shape"), CASES, ids=[call.partition("(")[0] for _, call, _ in CASES])
def test_sizes_follow_from_the_operands(x, call, shape):
    body = f"tensor<fp32, [{', '.join('?' * len(shape))}]> y = {call};"
    (inferred,) = infer(read.parse(program_text(f"tensor<fp32, {x}> x", body, "y")).functions["main"].body.ops[0])
    assert outline_of(inferred) == shape


def test_every_op_outside_control_flow_has_a_rule():
    assert [kind for kind, schema in SCHEMAS.items() if kind not in RULES and schema.family != "control"] == []


def test_a_scalar_and_a_tensor_of_one_element_are_the_same_setting():
    body = f"""
        tensor<fp32, [2]> s = softmax(axis = {ints(0)}, x = x);
        fp32 y = reduce_sum(axes = int32(0), x = s);
    """
    first, second = read.parse(program_text("tensor<fp32, [2]> x", body, "y")).functions["main"].body.ops
    assert (first.settings["axis"], second.settings["axes"]) == (0, (0,))


@needs_shared
def test_no_published_program_is_refused_and_static_shapes_are_settled():
    checked = 0
    for path in [*(SHARED / "corpus/weightless").iterdir(), SHARED / "programs/conformer_int4.mil"]:
        for function in read.load(path, check_weights=False).functions.values():
            if all(value.tensor.is_static for value in function.body.inputs):
                for op in function.body.ops:
                    if not op.blocks and op.kind in RULES and all(v.tensor.is_static for v in op.operands()):
                        if any(value.op and value.dtype.startswith("int") for value in op.operands()):
                            continue
                        assert infer(op) == [value.shape for value in op.outputs], (path.name, op)
                        checked += 1
    assert checked > 2_000
