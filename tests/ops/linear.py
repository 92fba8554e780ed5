from math import inf, log

from .case import const, given, ints, op, rand, shaped, want, weight


def cases():
    a, b = [[1, 2], [3, 4]], [[5, 6], [7, 8]]
    yield op("linear-default", want([17, 23]), x=given(a[0]), weight=const(b), opset=15)
    yield op("linear", want([[18, 22], [40, 52]]), x=given(a), weight=const(b), bias=const([1, -1]))
    yield op("linear-int32", want([[18, 22]]), x=ints(a[:1]), weight=const(b, "int32"), bias=[1, -1])
    yield op(
        "linear-mixed",
        shaped(2, 3, 5),
        x=rand(2, 3, 4),
        weight=weight(5, 4, dtype="fp16"),
        bias=weight(5, dtype="fp16"),
    )
    yield op("linear-empty", shaped(2, 0, 5), x=rand(2, 0, 4), weight=weight(5, 4))
    yield op("matmul-default", want([[19, 22], [43, 50]]), x=given(a), y=given(b))
    yield op(
        "matmul-transposed", want([[23, 31], [34, 46]]), x=given(a), y=given(b), transpose_x=True, transpose_y=True
    )
    yield op("matmul-int32", want([[17, 23], [39, 53]]), x=ints(a), y=const(b, "int32"), transpose_y=True)
    yield op("matmul-vectors", want(17.0), x=given(a[0]), y=given(b[0]), transpose_x=True)
    yield op("matmul-vector_first", shaped(2, 4), x=rand(3), y=rand(2, 3, 4))
    yield op("matmul-vector_last", shaped(2, 3), x=rand(2, 3, 4), y=weight(4))
    yield op("matmul-broadcast", shaped(2, 3, 4, 6), x=rand(2, 1, 4, 5), y=rand(3, 6, 5), transpose_y=True)
    yield op("matmul-weight", shaped(2, 3, 5), x=rand(2, 3, 4), y=weight(4, 5))
    yield op("matmul-weight_first", shaped(2, 5, 3), x=weight(5, 4), y=rand(2, 4, 3))
    yield op("matmul-nothing_summed", want([[0, 0]]), x=rand(1, 0), y=rand(0, 2))
    heads = "nchw,nwhu->nchu"
    yield op("einsum", want([[[[17]]]]), values=(given([[[[1, 2]]]]), given([[[[5]], [[6]]]])), equation=heads)
    yield op("einsum-heads", shaped(2, 3, 4, 6), values=(rand(2, 3, 4, 5), rand(2, 5, 4, 6)), equation=heads)
    yield op("einsum-broadcast", shaped(2, 3, 4, 6), values=(rand(2, 3, 1, 5), rand(1, 5, 4, 6)), equation=heads)
    yield op("einsum-rank3", shaped(3, 4, 6), values=(rand(3, 4, 5), rand(5, 4, 6)), equation="chw,whr->chr")
    yield op(
        "einsum-scores", shaped(2, 5, 1, 4), values=(rand(2, 5, 1, 3), rand(2, 3, 1, 4)), equation="bkhc,bchq->bkhq"
    )
    yield op("einsum-outer", want([[5, 6], [10, 12]]), values=(given(a[0]), given(b[0])), equation="i,j->ij")

    # The scale is 1/2, so the scores are 0 and log 3.
    small = {
        "query": given([[[2, 0, 0, 0]]]),
        "key": given([[[0] * 4, [log(3), 0, 0, 0]]]),
        "value": given([[[4], [8]]]),
    }
    kind = "scaled_dot_product_attention"
    yield op(kind, want([[[7]]]), **small)
    yield op(f"{kind}-bool", want([[[4]]]), **small, attn_mask=given([[True, False]], "bool"))
    yield op(f"{kind}-added", want([[[8]]]), **small, attn_mask=given([[-inf, 0]]))
    batched = {"query": rand(2, 3, 4, 5), "key": rand(2, 3, 6, 5), "value": rand(2, 3, 6, 7)}
    yield op(f"{kind}-heads", shaped(2, 3, 4, 7), **batched, attn_mask=rand(2, 1, 4, 6))
