"""Ops that make, sort and pick from tensors."""

from ..schema import INTEGERS, LIKE_DATA, Family, flag, integer, like, number, operand, text, typed_as
from ..traits import ALONG_AXIS, EXACT, JUMPS, MOVES, NONE, RANKS, ROUNDED, SIZES_ONLY, SUPPRESSES, WRAPS, Role
from ..types import IOS16, IOS17

op = Family("tensor")

op("fill", [operand("shape", Role.SIZE), number("value", 0.0)], SIZES_ONLY, EXACT, results=[typed_as("value")])
op(
    "fill_like",
    [operand("ref_tensor", Role.REFERENCE), number("value", 0.0)],
    SIZES_ONLY,
    EXACT,
    results=[typed_as("value")],
    since=IOS16,
)
op(
    "range_1d",
    [operand("end", Role.SIZE), operand("start", Role.SIZE), operand("step", Role.SIZE)],
    NONE,
    ROUNDED,
    results=[like("start")],
)
op(
    "one_hot",
    [
        operand("indices", Role.INDEX),
        operand("one_hot_vector_size", Role.SIZE),
        integer("axis", -1),
        number("on_value", 1),
        number("off_value", 0),
    ],
    NONE,
    EXACT,
    results=[typed_as("on_value")],
)

op("band_part", ["x", integer("lower", -1), integer("upper", -1)], MOVES, EXACT)
op("cumsum", ["x", integer("axis", 0), flag("exclusive", False), flag("reverse", False)], ALONG_AXIS | WRAPS, ROUNDED)
op("non_zero", ["x"], JUMPS, EXACT, results=[INTEGERS])
op("argsort", ["x", integer("axis", -1), flag("ascending", False)], ALONG_AXIS | RANKS, EXACT, results=[INTEGERS])
op(
    "topk",
    [
        "x",
        integer("k", 1),
        integer("axis", -1),
        flag("ascending", False),
        flag("sort", True, since=IOS16),
        flag("return_indices", True, since=IOS16),
        text("output_indices_dtype", "int32", since=IOS17),
    ],
    RANKS,
    EXACT,
    results=[LIKE_DATA, INTEGERS],
)
op(
    "non_maximum_suppression",
    [
        "boxes",
        "scores",
        number("iou_threshold"),
        number("score_threshold", until=IOS16),
        integer("max_boxes"),
        flag("per_class_suppression", False),
    ],
    SUPPRESSES,
    ROUNDED,
    results=[like("boxes"), like("scores"), INTEGERS],
)
