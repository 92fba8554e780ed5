import numpy as np

from ..networks import constant, layer
from .case import Case, case, counting, shaped, wave

X, BLOB = counting(2, 3, 4), counting(2, 1, 3, 2, 4)


def older_layers():
    yield case("flatten", BLOB, BLOB.reshape(2, 1, 24, 1, 1))
    yield case("flatten-channels_last", BLOB, np.moveaxis(BLOB, 2, 4).reshape(2, 1, 24, 1, 1), mode=1)
    yield case("reshape", BLOB, BLOB.reshape(2, 1, 2, 6, 2), targetShape=[2, 6, 2])
    yield case("reshape-sequence", BLOB, BLOB.reshape(4, 1, 6, 1, 2), targetShape=[4, 6, 1, 2])
    yield case("reshape-to_one_step", BLOB, BLOB.reshape(1, 1, 6, 4, 2), targetShape=[1, 6, 4, 2])
    pixels = np.moveaxis(BLOB, 2, 4).reshape(2, 1, 6, 2, 2)
    yield case("reshape-channels_last", BLOB, np.moveaxis(pixels, 4, 2), targetShape=[2, 6, 2], mode=1)
    yield case("permute", BLOB, BLOB.transpose(0, 1, 4, 2, 3), axis=[0, 3, 1, 2])
    yield case("permute-sequence", BLOB, BLOB.transpose(4, 1, 2, 3, 0), axis=[3, 1, 2, 0])
    yield case("concat", (BLOB, -BLOB), np.concatenate([BLOB, -BLOB], 2))
    yield case("concat-sequence", (BLOB, -BLOB), np.concatenate([BLOB, -BLOB]), sequenceConcat=True)
    yield case("split", BLOB, tuple(np.split(BLOB, 3, 2)), nOutputs=3)
    yield case("sequenceRepeat", BLOB, np.concatenate([BLOB] * 3), nRepetitions=3)
    yield case("slice", X, X[:, :, 1:-1], startIndex=1, endIndex=-1, stride=1, axis=2)
    yield case("slice-channels", BLOB, BLOB[:, :, 0:9:2], startIndex=0, endIndex=9, stride=2)
    deep = counting(8, 1, 2) + 1
    wide = shaped((2, 2, 4), 1, 5, 2, 6, 9, 13, 10, 14, 3, 7, 4, 8, 11, 15, 12, 16)
    yield case("reorganizeData-space_to_depth", wide, deep, mode=0, blockSize=2)
    yield case("reorganizeData-depth_to_space", deep, wide, mode=1, blockSize=2)
    shuffled = shaped((2, 2, 4), 1, 3, 2, 4, 5, 7, 6, 8, 9, 11, 10, 12, 13, 15, 14, 16)
    yield case("reorganizeData-pixel_shuffle", deep, shuffled, mode=2, blockSize=2)


def reshapes():
    yield case("copy", X, X)
    yield case("getShape", X, [2, 3, 4])
    yield case("reshapeStatic", X, X.reshape(6, 4), targetShape=[-1, 4])
    yield case("reshapeLike", (X, np.zeros((4, 6))), X.reshape(4, 6))
    yield case("reshapeDynamic", (X, [8, -1]), X.reshape(8, 3))
    yield case("rankPreservingReshape", X, X.reshape(4, 3, 2), targetShape=[4, 0, -1])
    yield case("flattenTo2D", X, X.reshape(2, 12), axis=-2)
    yield case("expandDims", X, X[None, ..., None], axes=[-1, 0])
    yield case("squeeze", BLOB, BLOB[:, 0], axes=[-4])
    yield case("squeeze-all", [[[5]]], [5], squeezeAll=True)
    yield case("transpose", X, X.transpose(2, 0, 1), axes=[2, 0, 1])
    element = layer(
        "sliceStatic", "x", "one", beginIds=[1], endIds=[2], strides=[1], squeezeMasks=[True], **_no_masks(1)
    )
    yield Case("expandDims-element", [element, layer("expandDims", "one", axes=[0])], {"x": [4, 5]}, {"y": [5]})
    measured = [
        layer("getShape", "x", "shape"),
        layer("sliceStatic", "shape", "first", beginIds=[0], endIds=[1], strides=[1], **_no_masks(1)),
        layer("multiply", "first", "doubled", alpha=2),
        constant("rest", -1),
        layer("concatND", "doubled rest", "target"),
        layer("reshapeDynamic", "x target"),
    ]
    yield Case("reshapeDynamic-measured", measured, {"x": X}, {"y": X.reshape(4, 6)})


def joins():
    yield case("reverse", X, X[::-1, :, ::-1], reverseDim=[True, False, True])
    yield case("reverseSeq", (counting(2, 4), [3, 0]), [[2, 1, 0, 3], [4, 5, 6, 7]], sequenceAxis=1)
    yield case("concatND", (X, X[:, :1]), np.concatenate([X, X[:, :1]], 1), axis=-2)
    yield case("concatND-interleave", ([1, 2], [7, 8]), [1, 7, 2, 8], interleave=True)
    yield case("concatND-spare_axis", ([1, 2], [[7]]), [1, 2, 7])
    yield case("stack", (X, -X), np.stack([X, -X], -2), axis=-2)
    yield case("splitND", X, tuple(np.array_split(X, 3, 2)), axis=-1, numSplits=3)
    yield case("splitND-sizes", X, (X[:, :1], X[:, 1:]), axis=1, splitSizes=[1, 2])
    yield case("tile", X, np.tile(X, (3, 2)), reps=[3, 2])
    yield case("tile-computed", (X, [3, 2]), np.tile(X, (3, 2)))
    column, grown = X[0, :, :1], np.broadcast_to(X[0, :, :1], (2, 3, 4))
    yield case("broadcastToStatic", column, grown, targetShape=[2, 3, 4])
    yield case("broadcastToLike", (column, X), grown)
    yield case("broadcastToDynamic", (column, [2, 3, 4]), grown)
    padded = np.pad(X[0], [(0, 1), (2, 0)], constant_values=9)
    yield case("constantPad", X[0], padded, value=9, padAmounts=[0, 1, 2, 0])
    yield case("constantPad-computed", (X[0], [0, 1, 2, 0]), padded, value=9)
    to_size = {"value": 9, "padToGivenOutputSizeMode": True}
    yield case("constantPad-to_size", X[0], padded, padAmounts=[0, 4, 6, 0], **to_size)
    yield case("constantPad-to_computed_size", (X[0], [0, 4, 6, 0]), padded, **to_size)


def _no_masks(rank):
    return {"beginMasks": [False] * rank, "endMasks": [False] * rank}


def slices():
    cube = counting(5, 5, 5)
    rest = {
        "endIds": [3, -3, 2],
        "strides": [2, 2, 2],
        "beginMasks": [True, False, True],
        "endMasks": [False, True, True],
    }
    yield case("sliceStatic", cube, cube[:3:2, 2::2, ::2], beginIds=[1, 2, 3], **rest)
    squeezed = {"squeezeMasks": [False, True, False]}
    yield case("sliceStatic-squeezed", cube, cube[:3:2, 2, ::2], beginIds=[1, 2, 3], **rest, **squeezed)
    yield case(
        "sliceStatic-to_the_end", [1, 2, 3], [2, 3], beginIds=[1], endIds=[2**63 - 1], strides=[1], **_no_masks(1)
    )
    yield case("sliceDynamic", (cube, [1, 2, 3]), cube[:3:2, 2::2, ::2], **rest)
    computed = cube, [-2, -1, 9], [0, 0, -9], [-1, 1, -3], [0, 0, 0], [1, 0, 0]
    yield case("sliceDynamic-computed_strides", computed, cube[-2::-1, -1, 9:-9:-3], **squeezed)
    yield case("sliceBySize", (X, [1]), X[:, 1:3], size=2, axis=1)
    yield case("slidingWindows", counting(1, 6), [[[0, 1, 2], [2, 3, 4]]], axis=1, windowSize=3, step=2)


def gathers():
    table = wave(3, 4)
    yield case("gather", (table, [[-1, 0], [2, 2]]), table.take([[-1, 0], [2, 2]], 1), axis=-1)
    picks = np.array([[2, 0, -1, 1]])
    yield case("gatherAlongAxis", (table, picks), np.take_along_axis(table, picks, 0))
    yield case("gatherND", (X, [[1, 2], [0, 1]]), X[[1, 0], [2, 1]])
    yield case("gatherND-one_element", (X, [1, 2, 3]), [23])
    for mode, changed in enumerate([[4, 3], [12, 5], [4, -1], [32, 6], [2, 2 / 3], [8, 3], [4, 2]]):
        yield case(f"scatter-{mode}", ([2, 5, 8], [-1, 0], [4, 3]), [changed[1], 5, changed[0]], mode=mode)
    yield case("scatterAlongAxis", ([[1, 2], [3, 4]], [[1], [0]], [[10], [20]]), [[1, 12], [23, 4]], axis=1, mode=1)
    yield case("scatterND", ([[1, 2], [3, 4]], [[1, 0], [0, 1]], [10, 20]), [[1, 20], [10, 4]])
    yield case("scatterND-one_element", ([[1, 2], [3, 4]], [1, 0], [10]), [[1, 2], [10, 4]])


def cases():
    for group in (older_layers, reshapes, joins, slices, gathers):
        yield from group()
