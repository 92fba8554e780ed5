from math import inf

import numpy as np

from .case import const, given, ints, op, rand, shaped, sized, want


def cases():
    ties = given([1, 3, 1, 3, 2])
    yield op("argsort-default", want([1, 3, 4, 0, 2], "int32"), x=ties)
    yield op("argsort-ascending", want([[1, 0], [0, 1]]), x=ints([[5, -(2**31)], [4, 0]]), axis=0, ascending=True)
    yield op("argsort-many_ties", want([*range(0, 40, 2), *range(1, 40, 2)], "int32"), x=given([1, 0] * 20))
    yield op("topk-default", (want([3]), want([1], "int32")), x=ties, opset=15)
    yield op("topk-ascending", (want([1, 1, 2]), want([0, 2, 4], "int32")), x=ties, k=3, ascending=True)
    yield op("topk-values", want([3, 3]), x=ties, k=2, return_indices=False, sort=False)
    yield op("topk-masked", (want([0, -inf]), want([1, 0], "int32")), x=given([-inf, 0, -inf]), k=2)
    narrow = {"x": ints([[1, 9], [7, 2]], "uint8"), "axis": -2, "output_indices_dtype": "uint16"}
    yield op("topk-narrow", (want([[7, 9]]), want([[1, 0]], "uint16")), **narrow)
    ones = np.ones((3, 3))
    yield op("band_part-default", want(ones), x=given(ones))
    yield op("band_part", want([[1, 0, 0], [1, 1, 0], [0, 1, 1]]), x=given(ones), lower=1, upper=0)
    yield op("band_part-int32", want([[[1, 1, 1], [0, 1, 1]]]), x=ints([ones[:2]]), lower=0)
    yield op("band_part-bool", want([[1, 1, 0]]), x=given(ones[:1], "bool"), upper=1)
    yield op("band_part-infinite", want([[0, -inf], [0, 0]]), x=given([[0, -inf], [-inf, 0]]), lower=0)
    yield op("cumsum-default", want([[1, 2], [4, 6]]), x=given([[1, 2], [3, 4]]))
    yield op("cumsum-exclusive", want([0, 1, 3]), x=ints([1, 2, 3]), axis=-1, exclusive=True)
    yield op("cumsum-reverse", want([6, 5, 3]), x=given([1, 2, 3]), reverse=True)
    yield op("cumsum-both", want([5, 3, 0]), x=given([1, 2, 3]), exclusive=True, reverse=True)
    yield op("cumsum-empty", shaped(0), x=rand(0), exclusive=True)
    yield op("fill-default", want([[0, 0]], "fp32"), shape=sized([1, 2]))
    yield op("fill-bool", want([True, True], "bool"), shape=sized([2]), value=True)
    yield op("fill-empty", shaped(0, 2), shape=sized([0, 2]), value=7)
    yield op("fill_like-default", want([0, 0], "fp32"), ref_tensor=ints([1, 2]))
    yield op("fill_like", want([[7], [7]], "int32"), ref_tensor=rand(2, 1), value=7, opset=16)
    yield op("non_zero", want([[0, 1], [1, 0]], "int32"), x=given([[0, 0.5], [-1, 0]]))
    yield op("non_zero-none", shaped(0, 1, dtype="int32"), x=given([False, False], "bool"))
    yield op("one_hot-default", want([[0, 1], [0, 0], [0, 0]]), indices=ints([1, -1, 2]), one_hot_vector_size=2)
    hot = {"one_hot_vector_size": sized(3), "axis": 0, "on_value": 5.0, "off_value": -1.0}
    yield op("one_hot", want([[-1, 5], [-1, -1], [5, -1]], "fp32"), indices=ints([2, 0]), **hot)
    yield op("range_1d", want([1, 3]), start=ints(1), end=5, step=2)
    yield op("range_1d-down", want([3, 1, -1]), start=3, end=ints(-2), step=-2)
    yield op("range_1d-empty", want([]), start=3, end=ints(0), step=1)
    yield op("range_1d-float", want([0.5, 0.75, 1]), start=given(0.5), end=1.1, step=0.25)
    yield op("range_1d-open", shaped(None), start=0.0, end=given(99.95), step=0.1)
    yield op("range_1d-open_empty", shaped(None), start=2.0, end=given(0), step=0.5)
    yield from _suppression()


def _suppression():
    # The first two overlap by 0.6.
    boxes = np.array([[[2, 2, 4, 4], [3, 2, 4, 4], [9, 9, 2, 2]]])
    scores = np.array([[[0.75, 0], [0, 1], [0.5, 0]]])

    def case(name, kept, opset=15, **settings):
        rows = [np.concatenate([table[0], [table[0, 0] * 0]])[kept][None] for table in (boxes, scores)]
        tables = [table.swapaxes(1, 2) if opset >= 17 else table for table in (boxes, scores, *rows)]
        results = (want(tables[2]), want(tables[3]), want([kept], "int32"), want([sum(k >= 0 for k in kept)], "int32"))
        operands = {"boxes": given(tables[0]), "scores": given(tables[1]), "max_boxes": len(kept)}
        settings = {"iou_threshold": 0.5} | settings
        return op(f"non_maximum_suppression-{name}", results[: 4 - (opset >= 17)], opset=opset, **operands, **settings)

    yield case("score_at_threshold", [1, 2, -1, -1], score_threshold=0.5)
    yield case("score_below", [1, -1], score_threshold=0.625)
    yield case("none_passes", [1, -1], score_threshold=2.0)
    yield case("per_class", [1, 0, 2], score_threshold=0.0, per_class_suppression=True)
    yield case("limited", [1, 0], opset=17, iou_threshold=0.75)
    yield case("ios17", [1, 2, -1], opset=17, iou_threshold=const(0.5, "fp16"))
