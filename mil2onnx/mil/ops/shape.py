"""Ops that move elements without changing them."""

from ..schema import (
    INTEGERS,
    Family,
    Result,
    TypeSource,
    choice,
    flag,
    flags,
    integer,
    integers,
    number,
    operand,
    variadic,
)
from ..traits import EXACT, JOINS, MOVES, RESHAPES, SIZES_ONLY, SLICES, Role
from ..types import IOS16, IOS18

op = Family("shape")

_BEGIN = operand("begin", Role.BOUND)
_REGION = [
    _BEGIN,
    operand("end", Role.BOUND),
    integers("stride", None),
    flags("begin_mask", None),
    flags("end_mask", None),
    flags("squeeze_mask", None),
]
_LIKE = [
    variadic("ref_tensors", Role.REFERENCE),
    variadic("begins", Role.PARAMETER),
    variadic("ends", Role.PARAMETER),
    variadic("end_masks", Role.PARAMETER),
]
_PADDING = [
    operand("pad", Role.SIZE),
    choice("mode", "constant reflect replicate", "constant"),
    number("constant_val", 0.0),
]

op("identity", ["x"], MOVES, EXACT, results=[Result(TypeSource.DATA, container=None)])
op("shape", [operand("x", Role.REFERENCE)], SIZES_ONLY, EXACT, results=[INTEGERS])

op("expand_dims", ["x", integers("axes")], MOVES | RESHAPES, EXACT)
op("flatten2d", ["x", integer("axis", 1)], MOVES | RESHAPES, EXACT)
op("reshape", ["x", operand("shape", Role.SIZE)], MOVES | RESHAPES, EXACT)
op("reshape_like", ["x", *_LIKE], MOVES | RESHAPES, EXACT, since=IOS16)
op("squeeze", ["x", integers("axes", None)], MOVES | RESHAPES, EXACT)

op("transpose", ["x", integers("perm")], MOVES, EXACT)
op("reverse", ["x", integers("axes", None)], MOVES, EXACT)
op(
    "reverse_sequence",
    ["x", operand("lengths", Role.INDEX), integer("seq_axis", 0), integer("batch_axis", 0)],
    MOVES,
    EXACT,
)

op("slice_by_index", ["x", *_REGION], MOVES | SLICES, EXACT)
op("slice_by_size", ["x", _BEGIN, operand("size", Role.SIZE)], MOVES | SLICES, EXACT)
op("slice_update", ["x", "update", *_REGION], MOVES, EXACT, since=IOS18)
op("sliding_windows", ["x", integer("axis"), integer("size"), integer("stride", 1)], MOVES, EXACT)
op("split", ["x", integer("num_splits", None), integers("split_sizes", None), integer("axis")], MOVES, EXACT)

op("concat", [variadic("values"), integer("axis"), flag("interleave", False)], MOVES | JOINS, EXACT)
op("stack", [variadic("values"), integer("axis")], MOVES | JOINS, EXACT)
op("tile", ["x", operand("reps", Role.SIZE)], MOVES, EXACT)
op("pad", ["x", *_PADDING], MOVES, EXACT)

op("batch_to_space", ["x", integers("block_shape"), integers("crops")], MOVES, EXACT)
op("space_to_batch", ["x", integers("block_shape"), integers("paddings")], MOVES, EXACT)
op("depth_to_space space_to_depth", ["x", integer("block_size")], MOVES, EXACT)
op("pixel_shuffle", ["x", integer("upscale_factor")], MOVES, EXACT)
op("pixel_unshuffle", ["x", integer("downscale_factor")], MOVES, EXACT, since=IOS16)
