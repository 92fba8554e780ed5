from .case import const, given, op, rand, shaped, want, weight


def cases():
    row = {"x": given([[[1, 2, 3, 4]]]), "weight": const([[[1, 10]]])}
    yield op("conv-default", want([[[21, 32, 43]]]), **row, opset=15)
    yield op("conv-same", want([[[21, 32, 43, 4]]]), **row, pad_type="same")
    yield op("conv-same_lower", want([[[10, 21, 32, 43]]]), **row, pad_type="same_lower")
    yield op("conv-valid_ignores_pad", want([[[21, 32, 43]]]), **row, pad_type="valid", pad=[1, 1])
    yield op("conv-custom", want([[[1, 22, 44]]]), **row, bias=[1.0], pad_type="custom", pad=[2, 0], strides=[2])
    yield op("conv-dilated", want([[[20, 31, 42, 3]]]), **row, dilations=[2], pad_type="same")
    yield op("conv-same_strided", want([[[21, 4]]]), **row, strides=[3], pad_type="same")
    yield op("conv-long_filter", shaped(2, 3, 6), x=rand(2, 1, 80), weight=weight(3, 1, 64), strides=[3])
    yield op(
        "conv-depthwise_1d",
        shaped(2, 4, 3),
        x=rand(2, 4, 6),
        weight=weight(4, 1, 3),
        groups=4,
        strides=[2],
        pad_type="same",
    )
    image = rand(2, 4, 5, 6)
    yield op("conv-pointwise", shaped(2, 3, 5, 6), x=image, weight=weight(3, 4, 1, 1), bias=weight(3))
    yield op(
        "conv-pointwise_padded",
        shaped(2, 3, 6, 8),
        x=image,
        weight=weight(3, 4, 1, 1),
        pad_type="custom",
        pad=[1, 0, 0, 2],
    )
    yield op(
        "conv-groups", shaped(2, 6, 3, 2), x=image, weight=weight(6, 2, 2, 3), groups=2, strides=[2, 3], pad_type="same"
    )
    yield op("conv-multiplier", shaped(2, 8, 3, 4), x=image, weight=weight(8, 1, 3, 3), groups=4)
    yield op("conv-computed_weight", shaped(2, 3, 4, 5), x=image, weight=rand(3, 4, 2, 2))
    for channels in (3, 6, 9):
        threes = {"x": rand(1, channels, 9, 8), "weight": weight(8, channels, 5, 3), "strides": [2, 1]}
        yield op(f"conv-{channels}_channels", shaped(1, 8, 3, 6), **threes)
        yield op(f"conv-{channels}_channels_1d", shaped(1, 4, 3), x=rand(1, channels, 5), weight=weight(4, channels, 3))
    volume = {"x": rand(1, 2, 4, 5, 3), "weight": weight(2, 2, 2, 3, 1)}
    yield op("conv-volume", shaped(1, 2, 2, 3, 3), **volume, strides=[2, 2, 1], pad_type="same_lower")

    quantized = {"weight": const([[[2, 20]]], "uint8"), "quantization_type": "linear", "quant_scale": 0.5}
    yield op("conv_quantized-default", want([[[24, 37, 50]]]), x=row["x"], **quantized, quant_bias=1.0)
    settings = {"strides": [2], "pad_type": "custom", "pad": [2, 0], "dilations": [1], "groups": 1, "nbits": 5}
    yield op(
        "conv_quantized",
        want([[[1, 22, 44]]]),
        x=row["x"],
        **quantized,
        quant_bias=0.0,
        bias=const([1], "uint8"),
        **settings,
    )

    pair = {"x": given([[[1, 2]]]), "weight": const([[[1, 10, 100]]])}
    yield op("conv_transpose-default", want([[[1, 12, 120, 200]]]), **pair, opset=15)
    yield op("conv_transpose-strided", want([[[2, 11, 103, 21, 201]]]), **pair, strides=[2], bias=[1.0])
    yield op("conv_transpose-same", want([[[1, 10, 102, 20]]]), **pair, strides=[2], pad_type="same")
    yield op("conv_transpose-custom", want([[[10, 102]]]), **pair, strides=[2], pad_type="custom", pad=[1, 2])
    yield op("conv_transpose-dilated", want([[[1, 2, 10, 20, 100, 200]]]), **pair, dilations=[2])
    yield op("conv_transpose-longer", want([[[1, 10, 102, 20, 200, 0]]]), **pair, strides=[2], output_shape=[1, 1, 6])
    yield op(
        "conv_transpose-same_sparse", want([[[1, 10, 100, 0, 2, 20, 200, 0]]]), **pair, strides=[4], pad_type="same"
    )
    grouped = {"x": image, "weight": weight(4, 3, 2, 3), "bias": weight(6), "groups": 2}
    yield op(
        "conv_transpose-groups", shaped(2, 6, 9, 7), **grouped, strides=[2, 1], pad_type="custom", pad=[1, 0, 0, 1]
    )
    yield op("conv_transpose-volume", shaped(1, 2, 8, 5, 6), **volume, strides=[2, 1, 2], pad_type="same")
