import numpy as np

from .case import program

_SIGNATURE = "tensor<fp32, [2]> x, state<tensor<fp32, [2]>> s"
_IN_ORDER = """
    tensor<fp32, [2]> before = read_state(input = s);
    write_state(data = x, input = s);
    tensor<fp32, [2]> after = read_state(input = s);
"""
_IN_BLOCKS = """
    int32 trips = while_loop(loop_vars = int32(0))
    (int32 i) {
        bool more = less(x = i, y = int32(4));
    } -> (more)
    (int32 i) {
        bool later = greater(x = i, y = int32(0));
        int32 same = cond(pred = later) {
            tensor<fp32, [2]> held = read_state(input = s);
            tensor<fp32, [2]> sum = add(x = held, y = x);
            write_state(data = sum, input = s);
        } -> (i) {
        } -> (i);
        int32 next = add(x = same, y = int32(1));
    } -> (next);
    tensor<fp32, [2]> y = read_state(input = s);
"""


def cases():
    x = {"x": np.float32([1, 2])}
    yield program("write_state", x, _IN_ORDER, {"before": [0, 0], "after": [1, 2]}, signature=_SIGNATURE)
    yield program("write_state-in_blocks", x, _IN_BLOCKS, {"y": [3, 6]}, signature=_SIGNATURE)
