import numpy as np

from .case import const, op, program, want

_CHAIN = """
    tensor<fp32, [1, 1, 2, 1]> table = constexpr_blockwise_shift_scale(data = tensor<int8, [1, 1, 2, 1]>([[[[2], [-6]]]]), scale = tensor<fp32, [1, 1, 1, 1]>([[[[0.5]]]]));
    tensor<uint1, [2, 2]> mask, tensor<fp32, [3]> values = constexpr_lut_to_sparse(indices_mask = tensor<uint1, [2, 2]>([[1, 0], [1, 1]]), indices_nonzero_data = tensor<uint1, [3]>([1, 0, 1]), lut = table);
    tensor<fp32, [2, 2]> w = constexpr_sparse_to_dense(mask = mask, nonzero_data = values);
    tensor<fp32, [1, 2]> y = linear(weight = w, x = x);
"""  # noqa: E501


def cases():
    yield op(
        "constexpr_cast", want([1.5, -2], "fp32"), source_val=const([1.5, -2], "fp16"), output_dtype="fp32", opset=16
    )
    levels = const([[0, 255], [10, 20]], "uint8")
    whole = {"zero_point": const(128, "uint8"), "scale": 0.5, "axis": 0}
    yield op(
        "constexpr_affine_dequantize", want([[-64, 63.5], [-59, -54]], "fp32"), quantized_data=levels, **whole, opset=16
    )
    columns = {"zero_point": const([10, 20], "uint8"), "scale": [1.0, 2.0], "axis": -1}
    yield op("constexpr_affine_dequantize-axis", want([[-10, 470], [0, 0]], "fp32"), quantized_data=levels, **columns)
    blocks = {"data": const([[-8, 7, 1, 2]], "int4"), "scale": const([[0.5, 2]])}
    yield op("constexpr_blockwise_shift_scale", want([[-4, 3.5, 2, 4]], "fp32"), **blocks)
    yield op(
        "constexpr_blockwise_shift_scale-offset",
        want([[-7.5, 0, 4, 6]], "fp32"),
        **blocks,
        offset=const([[7, -1]], "int4"),
    )

    packed = {"indices": const([0b00_01_10_11, 0b10], "uint8"), "shape": const([5], "uint32")}
    yield op("constexpr_lut_to_dense-packed", want([8, 4, 2, 1, 4]), lut=const([1, 2, 4, 8]), **packed, opset=16)
    across = {"indices": const([0b01_000011, 0b1111], "uint8"), "shape": const([2], "uint32")}
    yield op("constexpr_lut_to_dense-across_bytes", want([3, 61]), lut=const(np.arange(64)), **across, opset=16)
    indices = const([[0, 1], [1, 0]], "uint1")
    tables = const(np.reshape([1, 2, 3, 4], (2, 1, 2, 1)))
    vectors = const(np.reshape([1, 2, 3, 4], (1, 1, 2, 2)))
    yield op("constexpr_lut_to_dense-grouped", want([[1, 2], [4, 3]]), lut=tables, indices=indices)
    yield op(
        "constexpr_lut_to_dense-rows",
        want([[1, 3], [2, 4], [3, 1], [4, 2]]),
        lut=vectors,
        indices=indices,
        vector_axis=0,
    )
    yield op(
        "constexpr_lut_to_dense-columns",
        want([[1, 2, 3, 4], [3, 4, 1, 2]]),
        lut=vectors,
        indices=indices,
        vector_axis=-1,
    )

    bits = {"mask": const([0b1001], "uint8"), "shape": const([2, 2], "uint32")}
    yield op("constexpr_sparse_to_dense-packed", want([[5, 0], [0, 6]]), nonzero_data=const([5, 6]), **bits, opset=16)
    yield op("constexpr_sparse_to_dense", want([[0, 5], [6, 0]]), nonzero_data=const([5, 6]), mask=indices)
    sparse = {"indices_mask": indices, "indices_nonzero_data": const([1, 0], "uint1")}
    mask = want([[0, 0, 1, 1], [1, 1, 0, 0]], "uint8")
    yield op("constexpr_lut_to_sparse", (mask, want([3, 4, 1, 2])), lut=vectors, **sparse, vector_axis=1)
    rows = {"scale": const([[0.5], [2]]), "offset": const([[1], [0]], "int8"), "nonzero_data": const([5, -3], "int8")}
    yield op(
        "constexpr_sparse_blockwise_shift_scale",
        (want(indices.values, "uint8"), want([2, -6])),
        **rows,
        data_mask=indices,
    )
    yield program("constexpr_lut_to_sparse-chain", {"x": [[1, 10]]}, _CHAIN, {"y": [[-3, -29]]})
