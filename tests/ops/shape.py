import numpy as np

from .case import given, ints, op, program, rand, shaped, sized, want

GRID = given([[0, 1, 2], [3, 4, 5]])
ROW = given([0, 1, 2, 3, 4])


def cases():
    yield from _reshapes()
    yield from _joins()
    yield from _slices()
    yield from _updates()
    yield from _blocks()


def _reshapes():
    yield op("identity", want(ROW.values), x=ROW)
    yield op("shape", want([2, 0, 3], "int32"), x=rand(2, 0, 3))
    yield op("reshape", want([[0, 1], [2, 3], [4, 5]]), x=GRID, shape=[-1, 2])
    yield op("reshape-computed", shaped(3, 2), x=GRID, shape=sized([3, -1]))
    yield op("reshape-int16", shaped(6), x=GRID, shape=sized([6], "int16"))
    yield op("reshape-zero", shaped(2, 6, 2), x=rand(2, 3, 4), shape=[0, -1, 2], opset=15)
    yield op("reshape-zero_from_the_end", shaped(6, 4), x=rand(2, 3, 4), shape=sized([-1, 0]), opset=17)
    yield op("reshape-zero_higher_rank", shaped(1, 2, 3), x=GRID, shape=[0, 0, 0], opset=17)
    yield op("reshape-empty", shaped(3, 0), x=rand(0, 3), shape=[3, 0], flexible=False)
    yield program(
        "reshape-to_a_measured_empty_shape",
        {"x": np.zeros((0, 3), np.float32), "y": np.zeros((3, 0), np.float32)},
        """
        tensor<int32, [2]> sizes = shape(x = y);
        tensor<fp32, [?, ?]> z = reshape(shape = sizes, x = x);
        """,
        {"z": np.zeros((3, 0), np.float32)},
        signature="tensor<fp32, [?, ?]> x, tensor<fp32, [?, ?]> y",
    )
    like = {"begins": (1, 0), "ends": (0, -1), "end_masks": (True, False)}
    yield op("reshape_like", shaped(4, 2, 3), x=rand(24), ref_tensors=(rand(5, 4, 2), rand(3, 7)), **like)
    yield op("expand_dims", shaped(1, 2, 3, 1), x=GRID, axes=[-1, 0])
    yield op("expand_dims-scalar", want([2]), x=ints(2), axes=[0])
    yield op("squeeze-default", shaped(2), x=rand(1, 2, 1), flexible=False)
    yield op("squeeze", shaped(1, 2), x=rand(1, 2, 1), axes=[-1])
    yield op("squeeze-other_size", shaped(2, 1), x=rand(1, 2, 1), axes=[0, 1], flexible=False)
    yield op("squeeze-nothing", shaped(2, 3), x=GRID, axes=[0])
    yield op("squeeze-to_scalar", want(True), x=given([True], "bool"))
    yield op("flatten2d-default", shaped(2, 12), x=rand(2, 3, 4))
    for axis, shape in {0: (1, 24), -1: (6, 4), 3: (24, 1)}.items():
        yield op(f"flatten2d-{axis}", shaped(*shape), x=rand(2, 3, 4), axis=axis)
    yield op("transpose", want([[0, 3], [1, 4], [2, 5]]), x=GRID, perm=[-1, 0])
    yield op("transpose-ones", shaped(2, 1, 3), x=rand(1, 2, 3), perm=[1, 0, 2])
    yield op("transpose-bool", shaped(4, 2, 3), x=rand(2, 3, 4, dtype="bool", bounds=(0, 2)), perm=[2, 0, 1])
    yield op("reverse-default", want([[5, 4, 3], [2, 1, 0]]), x=GRID)
    yield op("reverse", want([[2, 1, 0], [5, 4, 3]]), x=GRID, axes=[-1])
    yield op("reverse-empty", shaped(0, 2), x=rand(0, 2))
    lengths = ints([2, 0, 1])
    yield op("reverse_sequence", want([[3, 1, 2], [0, 4, 5]]), x=GRID, lengths=lengths, seq_axis=0, batch_axis=1)
    yield op("reverse_sequence-last", want([[1, 0, 2], [5, 4, 3]]), x=GRID, lengths=[2, 3], seq_axis=-1)


def _joins():
    pair = (given([[1, 2]]), given([[3, 4]]))
    yield op("concat", want([[1, 2, 3, 4]]), values=pair, axis=-1)
    yield op("concat-interleave", want([[1, 3, 2, 4]]), values=pair, axis=1, interleave=True)
    yield op("concat-one", want([[1, 2]]), values=pair[0], axis=0)
    yield op("concat-scalars", want([1, 2]), values=(ints(1), 2), axis=0)
    yield op("concat-empty", want([[1, 2]]), values=(rand(0, 2), pair[0]), axis=0)
    yield op("stack", want([[[1, 3], [2, 4]]]), values=pair, axis=-1)
    yield op("stack-one", want([[[1, 2]]]), values=pair[0], axis=0)
    yield op("split-even", (want([[0, 1, 2]]), want([[3, 4, 5]])), x=GRID, num_splits=2, axis=0)
    yield op("split-sizes", (want([0]), want([]), want([1, 2, 3, 4])), x=ROW, split_sizes=[1, 0, 4], axis=-1)
    yield op("split-one", want(ROW.values), x=ROW, num_splits=1, axis=0)
    yield op("tile", want([[1, 2, 1, 2], [1, 2, 1, 2]]), x=pair[0], reps=[2, 2])
    yield op("tile-broadcast", want([[1, 2]] * 3), x=pair[0], reps=[3, 1])
    yield op("tile-computed", want([1, 0, 1, 0]), x=given([True, False], "bool"), reps=sized([2]))
    yield op("pad-default", want([[0, 1, 2, 0, 0]]), x=pair[0], pad=[1, 2])
    yield op("pad-value", want([[9, 9, 9], [1, 2, 9]]), x=pair[0], pad=sized([1, 0, 0, 1]), constant_val=9.0)
    yield op("pad-reflect", want([2, 1, 0, 1, 2, 3, 4, 3]), x=ROW, pad=[2, 1], mode="reflect")
    yield op("pad-replicate", want([0, 0, 0, 1, 2, 3, 4, 4]), x=ROW, pad=[2, 1], mode="replicate")
    yield op("pad-negative", want([2, 3, 4, 0]), x=ROW, pad=[-2, 1])
    yield op("pad-image", shaped(1, 2, 6, 7), x=rand(1, 2, 3, 4), pad=[2, 1, 0, 3], mode="reflect")
    yield op("sliding_windows-default", want([[0, 1, 2, 3], [1, 2, 3, 4]]), x=ROW, axis=0, size=4)
    yield op("sliding_windows", want([[0, 1], [2, 3]]), x=ROW, axis=-1, size=2, stride=2)
    yield op("sliding_windows-middle", shaped(2, 2, 3, 2), x=rand(2, 6, 2), axis=1, size=3, stride=2)


def _slices():
    for begin, end, stride in [(1, 4, 1), (-2, 99, 1), (-9, -1, 2), (3, 1, 1), (3, 0, -2), (9, -9, -1), (-9, -9, -1)]:
        name, result = f"slice_by_index-{begin}:{end}:{stride}", want(ROW.values[begin:end:stride])
        yield op(name, result, x=ROW, begin=[begin], end=[end], stride=[stride])
        yield op(f"{name}-computed", result, x=ROW, begin=sized([begin]), end=sized([end]), stride=[stride])
    masks = {"begin_mask": [True, False], "end_mask": [False, True]}
    yield op("slice_by_index-masks", want([[1, 2]]), x=GRID, begin=[1, 1], end=[1, 1], **masks)
    yield op("slice_by_index-back", want([[4, 3]]), x=GRID, begin=[0, 1], end=[0, 0], stride=[-1, -1], **masks)
    first = {"squeeze_mask": [True, False]}
    yield op("slice_by_index-squeeze", want([3, 4]), x=GRID, begin=[-1, 0], end=[0, 2], **first)
    yield op("slice_by_index-squeeze_computed", want([3, 4]), x=GRID, begin=ints([-1, 0]), end=[0, 2], **first)
    yield op("slice_by_index-scalar", want(2.0), x=ROW, begin=[2], end=[0], squeeze_mask=[True])
    yield op("slice_by_size", want([[4, 5]]), x=GRID, begin=[1, 1], size=[1, -1])
    yield op("slice_by_size-negative", want([3, 4]), x=ROW, begin=[-2], size=[2])
    yield op("slice_by_size-computed", want([[4, 5]]), x=GRID, begin=ints([-1, 1]), size=ints([1, -1]))
    yield op("slice_by_size-nothing", want([]), x=ROW, begin=[2], size=[0])


def _updates():
    two = given([8, 9])
    yield op("slice_update", want([0, 8, 9, 3, 4]), x=ROW, update=two, begin=[1], end=[3])
    yield op("slice_update-computed", want([0, 1, 2, 8, 9]), x=ROW, update=two, begin=sized([-2]), end=sized([5]))
    yield op("slice_update-back", want([0, 9, 2, 8, 4]), x=ROW, update=two, begin=[3], end=[0], stride=[-2])
    yield op("slice_update-whole", want([8, 9]), x=rand(2), update=two, begin=[0], end=[2])
    yield op("slice_update-nothing", want(ROW.values), x=ROW, update=rand(0), begin=[2], end=[2])
    masks = {"begin_mask": [True, False], "end_mask": [True, False], "squeeze_mask": [False, True]}
    yield op(
        "slice_update-column", want([[0, 1, 8], [3, 4, 9]]), x=GRID, update=two, begin=[1, -1], end=[0, 0], **masks
    )
    cache = {"x": rand(2, 2, 5, 3, dtype="fp16"), "update": rand(1, 2, 2, 3, dtype="fp16")}
    yield op("slice_update-cache", shaped(2, 2, 5, 3), **cache, begin=sized([1, 0, 2, 0]), end=sized([2, 2, 4, 3]))


def _blocks():
    deep = given(np.arange(8).reshape(1, 8, 1, 1))
    by_place, by_channel = [[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]], [[[[0, 1], [2, 3]], [[4, 5], [6, 7]]]]
    yield op("depth_to_space", want(by_place), x=deep, block_size=2)
    yield op("space_to_depth", want(deep.values), x=given(by_place), block_size=2)
    yield op("pixel_shuffle", want(by_channel), x=deep, upscale_factor=2)
    yield op("pixel_unshuffle", want(deep.values), x=given(by_channel), downscale_factor=2)
    yield op("pixel_unshuffle-image", shaped(2, 18, 1, 2), x=rand(2, 2, 3, 6), downscale_factor=3)
    row, batches = [[[[1, 2, 3]]]], [[[[0, 2]]], [[[1, 3]]]]
    yield op("space_to_batch", want(batches), x=given(row), block_shape=[1, 2], paddings=[[0, 0], [1, 0]])
    yield op("batch_to_space", want(row), x=given(batches), block_shape=[1, 2], crops=[[0, 0], [1, 0]])
    yield op(
        "space_to_batch-image", shaped(12, 2, 2, 2), x=rand(2, 2, 3, 4), block_shape=[2, 3], paddings=[[0, 1], [1, 1]]
    )
    yield op(
        "batch_to_space-image", shaped(2, 2, 3, 4), x=rand(12, 2, 2, 2), block_shape=[2, 3], crops=[[0, 1], [1, 1]]
    )
