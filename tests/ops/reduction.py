from math import inf, log, nan

from .case import given, ints, op, rand, shaped, want


def cases():
    rows = [[3, -4], [1, 1]]
    table = {
        "reduce_l1_norm": [7, 2],
        "reduce_l2_norm": [5, 2**0.5],
        "reduce_max": [3, 1],
        "reduce_mean": [-0.5, 1],
        "reduce_min": [-4, 1],
        "reduce_prod": [-12, 1],
        "reduce_sum": [-1, 2],
        "reduce_sum_square": [25, 2],
    }
    for kind, values in table.items():
        yield op(kind, want(values), x=given(rows), axes=[-1], opset=15)
        yield op(f"{kind}-int32", want([int(value) for value in values]), x=ints(rows), axes=[1])
    for kind in (*table, "reduce_log_sum", "reduce_log_sum_exp"):
        x = rand(2, 3, 2, 2, bounds=(0.5, 1.5))
        yield op(f"{kind}-default", shaped(), x=x)
        yield op(f"{kind}-kept", shaped(1, 3, 2, 1), x=x, axes=[-1, 0], keep_dims=True)
    yield op("reduce_log_sum", want([0, log(4)]), x=given([[0.5, 1], [0.5, 3]]), axes=[0])
    yield op("reduce_log_sum_exp", want([1e3 + log(2), 0]), x=given([[1e3, 1e3], [0, -inf]]), axes=[1])
    yield op("reduce_log_sum_exp-masked", want([-inf]), x=given([[-inf, -inf]]), axes=[1])
    yield op("reduce_max-masked", want([-inf, 1]), x=given([[-inf, -inf], [-inf, 1]]), axes=[1])
    holed = [[nan, 1, 2], [1, nan, 2], [1, 2, nan], [inf, -inf, 0]]
    yield op("reduce_max-nan", want([nan, nan, nan, inf]), x=given(holed), axes=[1])
    yield op("reduce_min-nan", want([nan, nan, nan, -inf]), x=given(holed), axes=[1])
    yield op("reduce_mean-image", shaped(2, 3), x=rand(2, 3, 4, 5), axes=[2, 3])
    yield op("reduce_mean-image_kept", shaped(2, 3, 1, 1), x=rand(2, 3, 4, 5), axes=[-2, -1], keep_dims=True)
    yield op("reduce_sum-empty", want([0, 0]), x=rand(2, 0), axes=[1])
    yield op("reduce_prod-empty", want([1, 1]), x=rand(2, 0), axes=[-1])
    yield op("reduce_sum-no_rows", shaped(0), x=rand(0, 2), axes=[1])
    yield op("reduce_sum-scalar", want(3.0), x=given(3))
    yield op("reduce_sum-wraps", want(-(2**31)), x=ints([2**31 - 1, 1]))
    yield op("reduce_sum-exact", want(2**24 + 1), x=ints([2**24, 1]))
    yield op("reduce_prod-wraps", want(65536), x=ints([65536, 65537]))
    yield op("reduce_mean-large", want(2**31 - 2), x=ints([2**31 - 1, 2**31 - 3]))
    ties = [[1, 5, 5], [2, 2, 2]]
    yield op("reduce_argmax-default", want([1, 0], "int32"), x=given(ties))
    yield op("reduce_argmin-default", want([0, 0], "int32"), x=ints(ties))
    for kind, values in {"reduce_argmax": [[1, 0, 0]], "reduce_argmin": [[0, 1, 1]]}.items():
        yield op(kind, want(values, "uint16"), x=given(ties, "fp16"), axis=-2, keep_dims=True, output_dtype="uint16")
