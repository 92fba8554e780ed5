from .case import given, op, rand, shaped, want


def cases():
    row = {"x": given([[[-3, -4, 0, -6, -8]]]), "kernel_sizes": [2]}
    strided = row | {"strides": [2]}
    yield op("max_pool-default", want([[[-3, 0, 0, -6]]]), **row, pad_type="valid", opset=15)
    yield op("max_pool-same", want([[[-3, 0, -8]]]), **strided, pad_type="same")
    yield op("max_pool-same_lower", want([[[-3, 0, -6]]]), **strided, pad_type="same_lower")
    yield op("max_pool-ceil", want([[[-3, 0, -8]]]), **strided, pad_type="valid", ceil_mode=True)
    yield op("max_pool-ceil_padded", want([[[-3, 0, -6]]]), **strided, pad_type="custom", pad=[1, 1], ceil_mode=True)
    yield op("avg_pool-default", want([[[-3.5, -3, -4]]]), **strided, pad_type="same")
    yield op(
        "avg_pool-excluded", want([[[-3.5, -3, -8]]]), **strided, pad_type="same", exclude_padding_from_average=True
    )
    # As on a device, a window that overhangs is divided by the whole kernel, unless padding is excluded.
    ceiled, excluded = strided | {"pad_type": "valid", "ceil_mode": True}, {"exclude_padding_from_average": True}
    yield op("avg_pool-ceil", want([[[-3.5, -3, -4]]]), **ceiled)
    yield op("avg_pool-ceil_excluded", want([[[-3.5, -3, -8]]]), **ceiled, **excluded)
    corner = {"x": given([[[[4, 4, 4]] * 3]]), "kernel_sizes": [2, 2], "strides": [2, 2]}
    yield op("avg_pool-ceil_corner", want([[[[4, 2], [2, 1]]]]), **corner, pad_type="valid", ceil_mode=True)
    overhang = {"kernel_sizes": [3], "strides": [2], "pad_type": "custom", "pad": [1, 1], "ceil_mode": True}
    yield op("avg_pool-overhang", want([[[1, 3, 4 / 3]]]), x=given([[[1, 2, 3, 4]]]), **overhang)
    yield op("avg_pool-overhang_excluded", want([[[1.5, 3, 4]]]), x=given([[[1, 2, 3, 4]]]), **overhang, **excluded)
    yield op("avg_pool-empty_window", want([[[0, -3.5, -3]]]), **strided, pad_type="custom", pad=[2, 0], **excluded)
    yield op("avg_pool-wide_padding", want([[[0, -3.5, -3]]]), **strided, pad_type="custom", pad=[2, 0])
    yield op("l2_pool", want([[[5, 6]]]), **strided, pad_type="valid")
    yield op("l2_pool-ceil", want([[[3, 4, 10]]]), **strided, pad_type="custom", pad=[1, 0], ceil_mode=True)
    for kind in ("avg_pool", "max_pool", "l2_pool"):
        image = {"x": rand(2, 3, 5, 6), "kernel_sizes": [3, 2], "strides": [2, 3]}
        yield op(f"{kind}-image", shaped(2, 3, 3, 2), **image, pad_type="same")
        yield op(f"{kind}-image_ceil", shaped(2, 3, 3, 3), **image, pad_type="custom", pad=[1, 1, 1, 1], ceil_mode=True)
        yield op(f"{kind}-global", shaped(1, 2, 1, 1), x=rand(1, 2, 4, 3), kernel_sizes=[4, 3], pad_type="valid")
    for kind in ("avg_pool", "max_pool"):
        volume = {"x": rand(1, 2, 3, 4, 5), "kernel_sizes": [2, 2, 3], "strides": [1, 2, 2]}
        yield op(f"{kind}-volume", shaped(1, 2, 3, 2, 3), **volume, pad_type="same_lower")
