"""Layers on images. The long lists of numbers are from PyTorch."""

import numpy as np

from .case import case, counting, shaped, wave

X, VOLUME, BATCH = wave(1, 2, 3, 4), wave(1, 2, 2, 3, 3), wave(2, 2, 1, 2)
GAMMA, BETA = wave(2, seed=1), wave(2, seed=2)


def borders(top, bottom, left, right):
    return {"borderAmounts": [{"startEdgeSize": a, "endEdgeSize": b} for a, b in [(top, bottom), (left, right)]]}


def triple(field, depth, height, width):
    return {f"{field}Depth": depth, f"{field}Height": height, f"{field}Width": width}


def convolutions():
    y = [0.95585, 0.13428, 1.15247, 0.38352, 0.96662, 1.23524, -1.82705, -0.30588, 0.42173, -0.21167, 0.04075, -0.9686]
    grouped = {"outputChannels": 2, "nGroups": 2, "hasBias": True, "bias": BETA}
    window = {
        "kernelSize": [2, 2],
        "stride": [2, 1],
        "dilationFactor": [1, 2],
        "valid": {"paddingAmounts": borders(1, 0, 0, 1)},
    }
    kernels, y = wave(2, 1, 2, 2, seed=1), np.reshape(y, (1, 2, 2, 3))
    yield case("convolution", X, y, kernelChannels=1, weights=kernels, **window, **grouped)
    yield case("convolution-computed_weight", (X, kernels), y, kernelChannels=1, **window, **grouped)
    steps = np.broadcast_to(X, (2, 3, 2, 3, 4))
    yield case(
        "convolution-rank_5", steps, np.tile(y, (2, 3, 1, 1, 1)), kernelChannels=1, weights=kernels, **window, **grouped
    )
    same = {"outputChannels": 1, "kernelChannels": 2, "kernelSize": [2, 2], "stride": [2, 2], "weights": kernels}
    yield case("convolution-same", X, shaped((1, 1, 2, 2), -0.23808, 0.13697, 1.48919, -1.24098), same={}, **same)
    y = shaped((1, 1, 2, 2), -1.19519, 1.48097, -0.02677, -0.08522)
    yield case("convolution-same_top_left", X, y, same={"asymmetryMode": 1}, **same)
    y = shaped((1, 2, 1, 3), 0.95585, 2.62476, 1.50176, -0.79616, 0.87275, -0.79227)
    window = {
        "kernelSize": [1, 2],
        "stride": [1, 2],
        "valid": {"paddingAmounts": borders(0, 0, 1, 1)},
        "outputShape": [1, 3],
    }
    transposed = {"isDeconvolution": True, "kernelChannels": 4, "weights": wave(4, 1, 1, 2, seed=1)}
    yield case("convolution-transposed", wave(1, 4, 1, 2), y, **transposed, **window, **grouped)

    plain = {"inputChannels": 2, "nGroups": 1, **triple("dilation", 1, 1, 1)}
    window = {**triple("kernel", 2, 2, 2), **triple("stride", 1, 2, 1), "customPaddingFront": 1}
    weights = {"outputChannels": 1, "weights": wave(1, 2, 2, 2, 2, seed=1), "hasBias": True, "bias": wave(1, seed=2)}
    y = shaped((1, 1, 2, 1, 2), 0.81346, 2.71525, 2.30805, 0.66516)
    yield case("convolution3d", VOLUME, y, **plain, **window, **weights)
    window = {**triple("kernel", 1, 1, 2), **triple("stride", 1, 1, 1), "paddingType": 1}
    weights = {"outputChannels": 3, "weights": wave(2, 3, 1, 1, 2, seed=1), "isDeconvolution": True}
    y = shaped((1, 3, 1, 1, 3), 0.25022, 1.65731, 0.12064, -0.22866, -1.62948, 0.33601, 0.19191, 1.49344, -0.77034)
    yield case("convolution3d-transposed", wave(1, 2, 1, 1, 2), y, **plain, **window, **weights)


def pools():
    halves = {"kernelSize": [2, 2], "stride": [2, 2]}
    y = shaped((1, 2, 2, 2), 0.99166, -0.25554, 0.85916, -0.149, 0.99979, 0.77333, 0.52908, 0.9856)
    yield case("pooling-last_pixel", X, y, includeLastPixel={}, **halves)
    yield case("pooling-l2", X, shaped((1, 2, 1, 2), 1.3657, 1.33953, 1.45859, 1.48387), type=2, valid={}, **halves)
    average = {"type": 1, "stride": [2, 2], "valid": {"paddingAmounts": borders(1, 1, 1, 1)}}
    y = shaped((1, 2, 2, 2), 0.25381, -0.0788, 0.28317, -0.13702, 0.13164, -0.14023, -0.00966, -0.08438)
    yield case("pooling-average", X, y, **average)
    y = shaped((1, 2, 2, 2), 0.57107, -0.1182, 0.63713, -0.20553, 0.2962, -0.21034, -0.02174, -0.12657)
    yield case("pooling-average_without_padding", X, y, avgPoolExcludePadding=True, **average)
    yield case("pooling-global", X, X.mean((2, 3), keepdims=True), type=1, globalPooling=True)
    window = {**triple("kernel", 2, 2, 2), **triple("stride", 1, 1, 1), "paddingType": 1}
    yield case("pooling3d", counting(1, 1, 2, 3, 3) + 1, [[[[[14, 15], [17, 18]]]]], **window)
    window = {**triple("kernel", 2, 2, 2), **triple("stride", 1, 2, 2), "countExcludePadding": True}
    padding = {f"customPadding{side}": 1 for side in ("Top", "Bottom", "Left", "Right")}
    y = shaped((1, 2, 1, 2, 2), 0.19837, -0.09357, -0.06671, 0.09335, 0.10603, 0.00544, -0.15813, 0.10767)
    yield case("pooling3d-average", VOLUME, y, type=1, **window, **padding)
    yield case("globalPooling3d", VOLUME, VOLUME.max((2, 3, 4), keepdims=True))


def last_pixels():
    """Of 1 to 12 in two rows. The specification gives the sizes, and Caffe the divisors."""
    x = counting(1, 1, 2, 6) + 1
    apart = {"kernelSize": [2, 2], "stride": [2, 3]}
    padded = {"includeLastPixel": {"paddingAmounts": [1, 0]}}
    yield case("pooling-last_pixel_dropped", x, [[[[2, 5], [8, 11]]]], **padded, **apart)
    yield case("pooling-last_pixel_kept", x, [[[[4.5, 7.5, 0]]]], type=1, includeLastPixel={}, **apart)
    average = {"type": 1, "kernelSize": [2, 3], "stride": [2, 2]}
    yield case("pooling-last_pixel_average", x, [[[[5, 7, 8.5]]]], includeLastPixel={}, **average)
    average["includeLastPixel"] = {"paddingAmounts": [0, 1]}
    yield case("pooling-last_pixel_counts_padding", x, [[[[3, 6, 8, 4.5]]]], **average)
    yield case("pooling-last_pixel_excludes_padding", x, [[[[4.5, 6, 8, 9]]]], avgPoolExcludePadding=True, **average)


def norms():
    affine = {"channels": 2, "gamma": GAMMA, "beta": BETA}
    y = shaped(BATCH.shape, 0.74136, 1.92145, -0.30488, -0.50744, 1.32936, 1.69157, -0.43916, -0.41446)
    yield case("batchnorm", BATCH, y, mean=wave(2, seed=3), variance=np.array([0.5, 2]), **affine)
    y = shaped(BATCH.shape, -0.07125, 1.63149, -0.13297, -0.85327, 0.77717, 1.29979, -0.61047, -0.52263)
    yield case("batchnorm-of_the_batch", BATCH, y, computeMeanVar=True, epsilon=0.1, **affine)
    y = shaped(BATCH.shape, 0.19983, 1.61876, -0.21899, -0.84068, 0.54439, 1.2742, -0.58461, -0.47506)
    yield case("batchnorm-instance", BATCH, y, computeMeanVar=True, instanceNormalization=True, epsilon=0.1, **affine)
    y = shaped(BATCH.shape, 0.19983, -0.1695, 1.52132, -0.84068, 0.54439, -0.3445, 0.80144, -0.47506)
    yield case("layerNormalization", BATCH, y, normalizedShape=[1, 2], eps=0.1, gamma=GAMMA, beta=BETA)
    y = shaped((1, 4, 1, 2), 0, 0.49112, -0.14686, -0.43431, 0.26988, 0.39419, -0.38479, -0.33033)
    yield case("lrn", wave(1, 4, 1, 2), y, localSize=3, alpha=0.9, beta=0.75, k=2)
    yield case("mvn", X, X - X.mean((2, 3), keepdims=True))
    y = (X - X.mean()) / np.sqrt(X.var() + 0.1)
    yield case("mvn-across_channels", X, y, acrossChannels=True, normalizeVariance=True, epsilon=0.1)
    yield case("l2normalize", BATCH, BATCH / np.sqrt((BATCH**2).sum((1, 2, 3), keepdims=True) + 0.1), epsilon=0.1)


def images():
    modes = {"constant": {"constant_values": 7}, "reflection": {"mode": "reflect"}, "replication": {"mode": "edge"}}
    for name, mode in modes.items():
        y = np.pad(X, [(0, 0), (0, 0), (2, 0), (1, 3)], **mode)
        kind = {name: {"value": 7} if name == "constant" else {}}
        yield case(f"padding-{name}", X, y, paddingAmounts=borders(2, 0, 1, 3), **kind)
    yield case("crop", X, X[..., 1:, 1:2], cropAmounts=borders(1, 0, 1, 2))
    yield case("crop-like", (X, np.zeros((1, 1, 2, 2))), X[..., :2, 1:3], offset=[0, 1])
    yield case("upsample", X, X.repeat(2, 2).repeat(3, 3), scalingFactor=[2, 3])
    row = [[[0, 6]]]
    for mode, y in enumerate([[0, 3, 6, 6], [0, 2, 4, 6], [0, 1.5, 4.5, 6]]):
        yield case(f"upsample-bilinear_{mode}", row, [[y]], scalingFactor=[1, 2], mode=1, linearUpsampleMode=mode)
    yield case("upsample-fraction", row, [[[0, 3, 6]]], fractionalScalingFactor=[1, 1.75], mode=1, linearUpsampleMode=1)
    for mode, y in enumerate([[0, 3, 6], [0, 3, 6], [0, 4, 6], [1, 3, 5]]):
        yield case(f"resizeBilinear-{mode}", row, [[y]], targetSize=[1, 3], mode={"samplingMethod": mode})
    yield case("resizeBilinear-to_the_centre", row, [[[3]]], mode={"samplingMethod": 1})
    pictures = counting(1, 2, 1, 3, 3)
    y = shaped((1, 2, 1, 2, 2), 1, 2, 7, 8, 10, 11, 16, 17)
    yield case("cropResize", (pictures, shaped((1, 1, 4, 1, 1), 0, 1, 2, 2)), y, targetSize=[2, 2])
    box = {"normalizedCoordinates": True, "boxIndicesMode": {"boxMode": 3}}
    yield case(
        "cropResize-indexed",
        (pictures, shaped((1, 1, 5, 1, 1), 1, 0.75, 0.5, 0.5, 1)),
        y[:, 1:],
        targetSize=[2, 2],
        **box,
    )


def cases():
    for group in (convolutions, pools, last_pixels, norms, images):
        yield from group()
