from .case import given, ints, op, rand, shaped, sized, want

GRID = given([[0, 1, 2], [3, 4, 5]])


def cases():
    yield op("gather-default", want([[3, 4, 5], [0, 1, 2]]), x=GRID, indices=ints([-1, 0]), opset=15)
    yield op("gather-scalar", want([2, 5]), x=GRID, indices=ints(2), axis=-1, validate_indices=True)
    yield op("gather-matrix", want([[[2], [0]], [[5], [3]]]), x=GRID, indices=ints([[2], [0]], "uint16"), axis=1)
    yield op("gather-nothing", shaped(0, 3), x=GRID, indices=rand(0, dtype="int32"))
    yield op("gather-bool", want([False, True]), x=given([True, False], "bool"), indices=[1, 0])
    yield op("gather-batch", want([[2, 0], [4, 5]]), x=GRID, indices=ints([[2, 0], [1, -1]]), axis=1, batch_dims=1)
    picks = rand(2, 5, 2, dtype="int32", bounds=(-4, 4))
    yield op("gather-batch_far", shaped(2, 3, 5, 2, 2), x=rand(2, 3, 4, 2), indices=picks, axis=-2, batch_dims=1)
    yield op("gather-batch_scalars", want([2, 3]), x=GRID, indices=ints([2, 0]), axis=1, batch_dims=1)
    yield op("gather_along_axis-default", want([[3, 1, 5]]), x=GRID, indices=ints([[1, 0, -1]]))
    yield op(
        "gather_along_axis", want([[2], [3]]), x=GRID, indices=ints([[2], [0]], "int16"), axis=-1, validate_indices=True
    )
    yield op("gather_nd", want([5, 1]), x=GRID, indices=ints([[-1, 2], [0, -2]]), opset=15)
    yield op("gather_nd-rows", want([[3, 4, 5]]), x=GRID, indices=ints([[1]]), validate_indices=True)
    yield op("gather_nd-batch", want([2, 3]), x=GRID, indices=ints([[2], [0]]), batch_dims=1)

    data, updates = given([8, 1, 6]), given([2, 4, 3])
    modes = {
        "update": [4, 1, 3],
        "add": [14, 1, 9],
        "sub": [2, 1, 3],
        "mul": [64, 1, 18],
        "div": [1, 1, 2],
        "max": [8, 1, 6],
        "min": [2, 1, 3],
    }
    repeated = {
        "scatter": ints([0, 0, -1]),
        "scatter_along_axis": ints([0, 0, -1]),
        "scatter_nd": ints([[0], [0], [-1]]),
    }
    for kind, indices in repeated.items():
        yield op(f"{kind}-default", want(modes["add"]), data=data, indices=indices, updates=updates, opset=15)
        for mode, values in modes.items():
            yield op(f"{kind}-{mode}", want(values), data=data, indices=indices, updates=updates, mode=mode)
            whole = {"data": ints(data.values), "updates": ints(updates.values)}
            yield op(f"{kind}-{mode}_int32", want(values), **whole, indices=indices, mode=mode, flexible=False)
    update = {"data": GRID, "mode": "update", "validate_indices": True}
    yield op("scatter-columns", want([[0, 1, 8], [3, 4, 9]]), **update, indices=[2], updates=given([[8], [9]]), axis=-1)
    yield op("scatter-rows", want([[0, 1, 2], [7, 8, 9]]), **update, indices=[1], updates=given([[7, 8, 9]]))
    yield op("scatter-nothing", want(GRID.values), **update, indices=rand(0, dtype="int32"), updates=rand(0, 3))
    columns = {"indices": ints([[2], [0]]), "updates": given([[8], [9]]), "axis": 1}
    yield op("scatter_along_axis-columns", want([[0, 1, 8], [9, 4, 5]]), **update, **columns)
    yield op(
        "scatter_nd-points",
        want([[0, 9, 2], [3, 4, 8]]),
        **update,
        indices=ints([[1, 2], [0, 1]]),
        updates=given([8, 9]),
    )
    yield op("scatter_nd-one", want([[0, 1, 2], [3, 4, 8]]), **update, indices=sized([[1, 2]]), updates=given([8]))
    yield op("scatter_nd-nothing", want(GRID.values), **update, indices=rand(0, 2, dtype="int32"), updates=rand(0))
    places = rand(2, 3, 2, dtype="int32", bounds=(-2, 2))
    yield op("scatter_nd-blocks", shaped(2, 3, 4), data=rand(2, 3, 4), indices=places, updates=rand(2, 3, 4))
