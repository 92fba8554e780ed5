import numpy as np

from .case import program

_BRANCH = """
    tensor<fp32, [?]> y = cond(pred = p) {
        tensor<fp32, [2]> doubled = add(x = x, y = x);
    } -> (doubled) {
        tensor<fp32, [4]> repeated = tile(reps = tensor<int32, [1]>([2]), x = x);
    } -> (repeated);
"""
_PASS_THROUGH = """
    tensor<fp32, [2]> y, tensor<fp32, [2]> z = cond(pred = p) {
    } -> (x, x) {
        tensor<fp32, [2]> fixed = const()[val = tensor<fp32, [2]>([7.0, 8.0])];
    } -> (fixed, x);
"""
_LOOP = """
    int32 trips, tensor<fp32, [?]> y = while_loop(loop_vars = (int32(0), x))
    (int32 i, tensor<fp32, [?]> a) {
        bool more = less(x = i, y = n);
    } -> (more)
    (int32 i, tensor<fp32, [?]> a) {
        int32 next = add(x = i, y = int32(1));
        tensor<fp32, [?]> longer = concat(axis = int32(0), values = (a, x));
    } -> (next, longer);
"""
# For each i below n, adds x i times if i is odd.
_NESTED = """
    int32 trips, tensor<fp32, [2]> y = while_loop(loop_vars = (int32(0), x))
    (int32 i, tensor<fp32, [2]> a) {
        bool more = less(x = i, y = n);
    } -> (more)
    (int32 i, tensor<fp32, [2]> a) {
        int32 parity = mod(x = i, y = int32(2));
        bool odd = cast(dtype = string("bool"), x = parity);
        tensor<fp32, [2]> total = cond(pred = odd) {
            int32 count, tensor<fp32, [2]> inner = while_loop(loop_vars = (int32(0), a))
            (int32 j, tensor<fp32, [2]> b) {
                bool again = less(x = j, y = i);
            } -> (again)
            (int32 j, tensor<fp32, [2]> b) {
                int32 after = add(x = j, y = int32(1));
                tensor<fp32, [2]> sum = add(x = b, y = x);
            } -> (after, sum);
        } -> (inner) {
        } -> (a);
        int32 next = add(x = i, y = int32(1));
    } -> (next, total);
"""
_SWAP = """
    tensor<fp32, [1]> y, tensor<fp32, [1]> z = while_loop(loop_vars = (a, b))
    (tensor<fp32, [1]> p, tensor<fp32, [1]> q) {
        tensor<bool, [1]> more = greater(x = p, y = q);
    } -> (more)
    (tensor<fp32, [1]> p, tensor<fp32, [1]> q) {
    } -> (q, p);
"""
_LIST = """
    int32 n = const()[val = int32(2)];
    list<{0}, ?> ls = make_list(dtype = string("fp32"), dynamic_length = bool(true), elem_shape = {1}, init_length = n);
    list<{0}, ?> some = list_scatter(indices = tensor<int32, [2]>([2, 0]), ls = ls, value = x);
    {0} first = list_read(index = int32(0), ls = some);
    list<{0}, ?> more = list_write(index = at, ls = some, value = first);
    int32 before = list_length(ls = ls);
    int32 after = list_length(ls = more);
    tensor<fp32, [3, ?]> y = list_gather(indices = tensor<int32, [3]>([4, 2, 1]), ls = more);
"""
_LIST_IN_LOOP = """
    list<tensor<fp32, [2]>, ?> empty = make_list(elem_shape = int32(2));
    int32 trips, list<tensor<fp32, [2]>, ?> full = while_loop(loop_vars = (int32(0), empty))
    (int32 i, list<tensor<fp32, [2]>, ?> items) {
        bool more = less(x = i, y = int32(3));
    } -> (more)
    (int32 i, list<tensor<fp32, [2]>, ?> items) {
        fp32 factor = cast(dtype = string("fp32"), x = i);
        tensor<fp32, [2]> item = mul(x = x, y = factor);
        list<tensor<fp32, [2]>, ?> written = list_write(index = i, ls = items, value = item);
        int32 next = add(x = i, y = int32(1));
    } -> (next, written);
    tensor<fp32, [2, 2]> y = list_gather(indices = tensor<int32, [2]>([2, 1]), ls = full);
"""


def cases():
    x = [1, 2]
    yield program("cond-true", {"x": x, "p": np.array(True)}, _BRANCH, {"y": [2, 4]})
    yield program("cond-false", {"x": x, "p": np.array([False])}, _BRANCH, {"y": x * 2})
    for taken, y in ((True, x), (False, [7, 8])):
        yield program(f"cond-no_ops_{taken}", {"x": x, "p": np.array(taken)}, _PASS_THROUGH, {"y": y, "z": x})
    for n in (0, 2):
        yield program(f"while_loop-{n}", {"x": x, "n": np.int32(n)}, _LOOP, {"trips": np.int32(n), "y": x * (n + 1)})
    yield program("while_loop-nested", {"x": x, "n": np.int32(5)}, _NESTED, {"y": [5, 10]}, opset=15)
    yield program("while_loop-swap", {"a": [2], "b": [1]}, _SWAP, {"y": [1], "z": [2]})
    expected = {"before": np.int32(2), "after": np.int32(5), "y": [[3, 4], [1, 2], [0, 0]]}
    for name, spelling in {
        "known": ("tensor<fp32, [2]>", "int32(2)"),
        "open": ("tensor<fp32, [?]>", 'string("n")'),
    }.items():
        yield program(f"make_list-{name}", {"x": [x, [3, 4]], "at": np.int32(4)}, _LIST.format(*spelling), expected)
    yield program("make_list-in_a_loop", {"x": x}, _LIST_IN_LOOP, {"y": [[2, 4], x]})
