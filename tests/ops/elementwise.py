import math
import operator
from math import inf, nan

import numpy as np

from .case import const, given, ints, op, program, rand, shaped, want


def cases():
    yield from _unary()
    yield from _casts()
    yield from _binary()
    yield from _integers()


def _unary():
    points = [0.0, 0.25, 0.75]
    for kind in "acos asin atan atanh cos cosh erf exp exp2 sin sinh sqrt tan tanh".split():
        yield op(kind, want([getattr(math, kind)(point) for point in points]), x=given(points))
    halves = given([-1.5, -0.5, 0, 0.5, 1.5, 2.5])
    yield op("abs", want([1.5, 0.5, 0, 0.5, 1.5, 2.5]), x=halves)
    yield op("ceil", want([-1, 0, 0, 1, 2, 3]), x=halves)
    yield op("floor", want([-2, -1, 0, 0, 1, 2]), x=halves)
    yield op("round", want([-2, 0, 0, 0, 2, 2]), x=halves)
    yield op("sign", want([-1, -1, 0, 1, 1, 1]), x=halves)
    yield op("square", want([2.25, 0.25, 0, 0.25, 2.25, 6.25]), x=halves)
    yield op("sqrt-negative", want([nan, inf]), x=given([-1, inf]))
    yield op("erf-tails", want([-1, 1, 1]), x=given([-9, 5, inf]))
    for kind, values in {"abs": [3, 0, 2], "sign": [-1, 0, 1], "square": [9, 0, 4]}.items():
        yield op(f"{kind}-int32", want(values), x=ints([-3, 0, 2]))
    yield op("logical_not", want([False, True]), x=given([True, False], "bool"))
    yield op("clip", want([-1, -0.5, 0, 0.5, 1, 1]), x=halves, alpha=-1.0, beta=1.0)
    yield op("clip-open", want([0, inf]), x=given([-inf, inf]), alpha=0.0, beta=inf)
    yield op("clip-crossed", want([1, 1]), x=given([0, 3]), alpha=2.0, beta=1.0)
    yield op("threshold", want([0.5, 0.5, 0.5, 0.5, 1.5, 2.5]), x=halves, alpha=0.5)
    yield op("threshold-int32", want([1, 2]), x=ints([-3, 2]), alpha=1)
    yield op("inverse-default", want([1e4, 1 / 2.0001]), x=given([0, 2]))
    yield op("inverse", want([inf, 0.5]), x=given([0, 2]), epsilon=0.0)
    yield op("log-default", want([-149 * math.log(2), 0]), x=given([0, 1]))
    yield op("log", want([0, math.log(2)]), x=given([0, 1]), epsilon=1.0)
    yield op("rsqrt-default", want([1e6, 0.5]), x=given([0, 4]))
    yield op("rsqrt", want([0.5]), x=given([3]), epsilon=1.0)


def _casts():
    yield op("cast-truncates", want([-1, 0, 0, 2], "int32"), x=given([-1.9, -0.5, 0.9, 2.5]), dtype="int32")
    yield op("cast-to_bool", want([True, False, True], "bool"), x=given([-0.5, 0, 256]), dtype="bool")
    yield op("cast-from_bool", want([1, 0], "fp16"), x=given([True, False], "bool"), dtype="fp16")
    yield op("cast-overflows", want([inf, 2048], "fp16"), x=given([1e5, 2049]), dtype="fp16")
    wide = ints([-1, 128, 32768, 65537])
    yield op("cast-int8", want([-1, -128, 0, 1], "int8"), x=wide, dtype="int8")
    yield op("cast-uint8", want([255, 128, 0, 1], "uint8"), x=wide, dtype="uint8")
    yield op("cast-int16", want([-1, 128, -32768, 1], "int16"), x=wide, dtype="int16")
    yield op("cast-uint16", want([65535, 128, 32768, 1], "uint16"), x=wide, dtype="uint16")
    yield op("cast-from_uint16", want([65535], "int32"), x=ints([65535], "uint16"), dtype="int32")
    yield program(
        "cast-wraps_inside",
        {"x": np.int32([40000, -40000])},
        """
        tensor<int16, [2]> narrow = cast(dtype = string("int16"), x = x);
        tensor<int32, [2]> y = cast(dtype = string("int32"), x = narrow);
        """,
        {"y": np.int32([-25536, 25536])},
    )


def _binary():
    x, y = given([[7], [-7]]), given([2, -2, 7])
    table = {
        "add": [[9, 5, 14], [-5, -9, 0]],
        "sub": [[5, 9, 0], [-9, -5, -14]],
        "mul": [[14, -14, 49], [-14, 14, -49]],
        "floor_div": [[3, -4, 1], [-4, 3, -1]],
        "mod": [[1, 1, 0], [-1, -1, 0]],  # as on a device: apple/coremltools#2778
        "maximum": [[7, 7, 7], [2, -2, 7]],
        "minimum": [[2, -2, 7], [-7, -7, -7]],
    }
    for kind, values in table.items():
        yield op(kind, want(values), x=x, y=y, opset=15)
        for dtype in ("fp16", "int32", "int16"):
            yield op(f"{kind}-{dtype}", want(values), x=given(x.values, dtype), y=given(y.values, dtype))
    yield op("add-empty", shaped(0, 3), x=rand(0, 1), y=rand(3))
    yield op("add-scalars", want(3.0), x=given(1), y=2.0)
    yield op("mul-raises_rank", want([[1, 2]]), x=given([1, 2]), y=const([[1]]))
    yield op("mul-zero_times_infinity", want([nan, 0]), x=given([inf, 1]), y=0.0)
    yield op("real_div", want([[3.5, -3.5, 1], [-3.5, 3.5, -1]]), x=x, y=y)
    yield op("real_div-by_zero", want([inf, nan, -inf]), x=given([1, 0, -1]), y=0.0)
    yield op("real_div-int32", want([3, -3]), x=ints([7, -7]), y=2)
    yield op("floor_div-inexact", want([9, inf]), x=given([1, 1]), y=given([0.1, 0]))
    yield op("floor_div-by_two", want([1, -2]), x=given([3, -3]), y=2.0)
    yield op("mod-fraction", want([0.5, -0.5]), x=given([2.5, -2.5]), y=2.0)
    yield op("maximum-nan", want([nan, nan]), x=given([nan, 1]), y=given([1, nan]))
    yield op("pow", want([8, 0.25, 1, nan]), x=given([2, -2, 0, -2]), y=given([3, -2, 0, 0.5]))
    for exponent, values in {1.0: [4, 9], 2.0: [16, 81], 0.5: [2, 3], 3.0: [64, 729], -0.5: [0.5, 1 / 3]}.items():
        yield op(f"pow-{exponent}", want(values), x=given([4, 9]), y=exponent)
    yield op("pow-raises_rank", want([[16, 81]]), x=given([4, 9]), y=const([[2]]))
    comparisons = {"equal": "eq", "not_equal": "ne", "greater": "gt", "greater_equal": "ge", "less": "lt"}
    for kind, name in (comparisons | {"less_equal": "le"}).items():
        compare = getattr(operator, name)
        yield op(kind, want([compare(v, 1) for v in (0, 1, 2, nan)], "bool"), x=given([0, 1, 2, nan]), y=1.0)
        yield op(f"{kind}-int32", want([compare(v, 1) for v in (0, 1, 2)], "bool"), x=ints([0, 1, 2]), y=ints([1]))
    p, q = given([[False], [True]], "bool"), given([False, True], "bool")
    yield op("logical_and", want([[0, 0], [0, 1]]), x=p, y=q)
    yield op("logical_or", want([[0, 1], [1, 1]]), x=p, y=q)
    yield op("logical_xor", want([[0, 1], [1, 0]]), x=p, y=q)
    yield op("equal-bool", want([[1, 0], [0, 1]]), x=p, y=q)
    yield op("select", want([[-inf, -inf], [1, nan]], "fp32"), cond=p, a=given([1, nan]), b=-inf)
    yield op("select-int32", want([[3, 3], [1, 2]], "int32"), cond=p, a=ints([1, 2]), b=3)
    for name, declared in {"scalar": "fp32", "ones": "tensor<fp32, [1, 1]>"}.items():
        # As coremltools declares them, leaving out the shape of `cond`.
        body = f"""
            {declared} zero = const()[val = {declared}({"0" if name == "scalar" else "[[0]]"})];
            {declared} mask = select(a = zero, b = fp32(-9), cond = p);
            {declared} doubled = mul(x = mask, y = fp32(2));
            tensor<fp32, [1, ?]> y = add(x = x, y = doubled);
        """
        inputs, expected = {"p": np.array([[True, False]]), "x": [[1, 2]]}, {"y": [[1, -16]], "mask": [[0, -9]]}
        signature = "tensor<bool, [1, ?]> p, tensor<fp32, [1, ?]> x"
        yield program(f"select-declared_{name}", inputs, body, expected, signature=signature)
    yield op("select-bool", want([[1, 1], [0, 1]]), cond=p, a=q, b=True)


def _integers():
    yield op("add-wraps_int32", want([-(2**31)]), x=ints([2**31 - 1]), y=1)
    yield op("add-wraps_int8", want([-128, 0]), x=ints([127, -1], "int8"), y=const(1, "int8"))
    yield op("sub-wraps_uint16", want([65535]), x=ints([0], "uint16"), y=const(1, "uint16"))
    yield op("mul-wraps_int16", want([24464]), x=ints([300], "int16"), y=const(300, "int16"))
    yield op("mul-wraps_uint16", want([1]), x=ints([65535], "uint16"), y=const(65535, "uint16"))
    yield op("abs-wraps_int8", want([-128]), x=ints([-128], "int8"))
    yield op("floor_div-large", want([715827882, -715827883]), x=ints([2**31 - 1, -(2**31)]), y=3)
    yield op("real_div-large", want([715827882]), x=ints([2**31 - 1]), y=3)
    for kind, result in {"floor_div": -(2**31), "real_div": -(2**31), "mod": 0}.items():
        yield op(f"{kind}-wraps", want([result]), x=ints([-(2**31)]), y=ints([-1]))
    yield op("pow-int32", want([8, -27, 1, 3**19]), x=ints([2, -3, 0, 3]), y=ints([3, 3, 0, 19]))
    yield op("pow-wraps", want([3**21 - 2**33]), x=ints([3]), y=ints([21]))
    yield op("pow-negative", want([0, 1, -1]), x=ints([2, 1, -1]), y=ints([-1, -2, -3]))
