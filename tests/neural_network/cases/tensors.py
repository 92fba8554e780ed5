import numpy as np

from .case import case, counting, wave

X = wave(2, 3, 4)


def products():
    matrix, bias = wave(5, 4, seed=1), wave(5, seed=2)
    biased = {"hasBias": True, "bias": bias}
    yield case("innerProduct", X, X @ matrix.T + bias, inputChannels=4, outputChannels=5, weights=matrix, **biased)
    rows = wave(3, 2, 2, 1, 2)
    y = (rows.reshape(3, 2, 4) @ matrix.T)[..., None, None]
    yield case("innerProduct-rank_5", rows, y, inputChannels=4, outputChannels=5, weights=matrix)
    sizes = {"weightMatrixFirstDimension": 4, "weightMatrixSecondDimension": 5}
    yield case("batchedMatmul", X, X @ matrix.T + bias, weights=matrix, **sizes, **biased)
    other = wave(5, 3, seed=3)
    yield case("batchedMatmul-transposed", (X, other), X.swapaxes(1, 2) @ other.T, transposeA=True, transposeB=True)
    yield case("batchedMatmul-vectors", ([1, 2], [3, 4]), [[11]])
    vectors = np.reshape([3, 4], (2, 1, 1)), np.reshape([0, 2], (2, 1, 1))
    yield case("dot", vectors, [[[8]]])
    yield case("dot-cosine", vectors, [[[0.8]]], cosineSimilarity=True)
    picked = matrix.T[[3, 0]] + bias
    tokens = np.reshape([3, 0], (2, 1, 1, 1, 1))
    yield case(
        "embedding", tokens, picked.reshape(2, 1, 5, 1, 1), inputDim=4, outputChannels=5, weights=matrix, **biased
    )
    yield case("embeddingND", [[3], [0]], picked, vocabSize=4, embeddingSize=5, weights=matrix, **biased)


def reductions():
    positive = X + 1.5
    formulas = {
        "L1": lambda x, **axes: abs(x).sum(**axes),
        "L2": lambda x, **axes: np.sqrt((x * x).sum(**axes)),
        "Max": np.max,
        "Min": np.min,
        "Sum": np.sum,
        "Prod": np.prod,
        "Mean": np.mean,
        "LogSum": lambda x, **axes: np.log(x.sum(**axes)),
        "SumSquare": lambda x, **axes: (x * x).sum(**axes),
        "LogSumExp": lambda x, **axes: np.log(np.exp(x).sum(**axes)),
    }
    for name, formula in formulas.items():
        x = positive if name == "LogSum" else X
        yield case(f"reduce{name}", x, formula(x, axis=(0, 2), keepdims=True), axes=[-1, 0], keepDims=True)
    yield case("reduceSum-all", X, [X.sum()], axes=[1], reduceAll=True)
    older = ["Sum", "Mean", "Prod", None, "SumSquare", "L1", "L2", "Max", "Min"]
    for mode, name in enumerate(older):
        axes = [(0, 1, 2), (1, 2), (0,), (1,), (2,)][mode % 5]
        if name:
            yield case(f"reduce-{name}", X, formulas[name](X, axis=axes, keepdims=True), mode=mode, axis=mode % 5)
    yield case("reduce-logs", positive, np.log(positive + 0.5).sum(1, keepdims=True), mode=3, axis=3, epsilon=0.5)
    yield case("reduce-argmax", X, X.argmax(0)[None], mode=9, axis=2)
    yield case("argMax", X, X.argmax(1)[:, None], axis=-2)
    yield case("argMin", X, X.argmin(2), axis=2, removeDim=True)


def makers():
    yield case("loadConstant", (), X[None, None], shape=[2, 3, 4], data=X)
    yield case("loadConstantND", (), X, shape=[2, 3, 4], data=X)
    yield case("fillStatic", (), [[7, 7]], value=7, targetShape=[1, 2])
    yield case("fillLike", X, np.full(X.shape, 7), value=7)
    yield case("fillDynamic", [2, 1], [[7], [7]], value=7)
    yield case("rangeStatic", (), [1, 1.75, 2.5], startValue=1, endValue=3, stepSizeValue=0.75)
    yield case("rangeDynamic", [7], [1, 3, 5], startValue=1, stepSizeValue=2)
    yield case("rangeDynamic-all_computed", ([0], [2], [-0.5]), [2, 1.5, 1, 0.5])
    hot = [[-1, -1, 5, -1], [-1, -1, -1, -1]]
    yield case("oneHot", [2, -1], hot, oneHotVectorSize=4, axis=-1, onValue=5, offValue=-1)
    yield case("oneHot-computed", ([2, -1], [4]), np.transpose(hot), onValue=5, offValue=-1)


def orders_and_masks():
    yield case("cumSum", [4, 6, 7], [4, 10, 17])
    yield case("cumSum-backward", [4, 6, 7], [13, 7, 0], excludeFinalSum=True, reverse=True)
    yield case("cumSum-computed_axis", (X, [-2]), X.cumsum(1))
    order = np.argsort(X, 1)
    yield case("topK", X, (np.sort(X, 1)[:, :0:-1], order[:, :0:-1]), axis=1, K=2)
    yield case("topK-computed", (X, [2]), (np.sort(X, 1)[:, :2], order[:, :2]), axis=-2, useBottomK=True)
    yield case("argSort", [3.1, 5.4, 32.9, 3.2, 77], [4, 2, 1, 3, 0], descending=True)
    yield case("whereNonZero", [[1, 0], [0, 2], [3, 0]], [[0, 0], [1, 1], [2, 0]])
    square = counting(2, 4, 4) + 1
    yield case("matrixBandPart", square, np.triu(np.tril(square, 2), -1), numLower=1, numUpper=2)
    for k in (-2, 0, 1):
        yield case(f"lowerTriangular-{k}", square, np.tril(square, k), k=k)
        yield case(f"upperTriangular-{k}", square, np.triu(square, k), k=k)


def suppression():
    """Box 1 overlaps box 0 by 3/5 and has another class. Box 3 is below the threshold."""
    boxes = np.array([[[2, 2, 4, 2], [3, 2, 4, 2], [9, 9, 1, 1], [20, 20, 1, 1]]] * 2, float)
    scores = np.array([[[0.8, 0], [0, 0.9], [0.5, 0.1], [0.2, 0]], [[0.1, 0], [0, 0.1], [0.2, 0], [0, 0]]])

    def kept(*indices):
        """In the second picture no box passes, and the best one stays."""
        rows = np.array([indices, [2, -1, -1]])
        tables = [np.where(rows[..., None] < 0, 0, table[[[0], [1]], rows]) for table in (boxes, scores)]
        return (*tables, rows, (rows >= 0).sum(1))

    for per_class, indices in [(False, (1, 2, -1)), (True, (1, 0, 2))]:
        name, mode = f"NonMaximumSuppression-per_class_{per_class}", {"perClassSuppression": per_class}
        yield case(name, (boxes, scores), kept(*indices), iouThreshold=0.5, scoreThreshold=0.3, maxBoxes=3, **mode)
        yield case(f"{name}_computed", (boxes, scores, [0.5], [0.3], [3]), kept(*indices), **mode)
    yield case(
        "NonMaximumSuppression-computed_overlap", (boxes, scores, [0.7]), kept(1, 0, 2), scoreThreshold=0.3, maxBoxes=3
    )


def cases():
    for group in (products, reductions, makers, orders_and_masks, suppression):
        yield from group()
