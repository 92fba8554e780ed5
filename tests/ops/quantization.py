from .case import const, given, ints, op, want


def cases():
    x = given([-300, -0.25, 0.25, 0.75, 300])
    yield op("quantize-default", want([-128, 0, 0, 2, 127], "int8"), input=x, scale=0.5, output_dtype="int8", opset=17)
    shifted = {"scale": 0.5, "zero_point": const(3, "uint8"), "output_dtype": "uint8"}
    yield op("quantize-zero_point", want([0, 3, 3, 5, 255], "uint8"), input=x, **shifted)
    per_row = {"scale": [1.0, 0.5], "zero_point": const([0, -1], "int8")}
    yield op(
        "quantize-axis",
        want([[1, 2], [5, 7]], "int8"),
        input=given([[1, 2], [3, 4]]),
        **per_row,
        axis=0,
        output_dtype="int8",
    )
    yield op("dequantize-default", want([0, 127.5], "fp32"), input=ints([0, 255], "uint8"), scale=0.5, opset=17)
    yield op(
        "dequantize-axis", want([[1, 2], [64, 0]], "fp32"), input=ints([[1, 2], [127, -1]], "int8"), **per_row, axis=-2
    )
