"""The steps of trees, linear models and their pipelines.

They are standard ops in double, but for categories and trees. The other ops of ai.onnx.ml compute in fp32.
"""

import itertools
import math

import numpy as np

from ...mil.ir import Op
from ...mil.ops.classical import UNKNOWN
from ...mil.trace import first_input
from ...mil.types import integer_range, is_integer
from ..graph import Graph, Tensor, carrier
from ..helpers.columns import places, row_sums, stopping_at, stored, table, zero_column
from ..helpers.coupling import coupled
from ..helpers.trees import ensemble
from ..registry import lowers


@lowers("join_columns")
def join_columns(g: Graph, values: tuple[Tensor, ...], dtype: str, sizes: tuple[int, ...]) -> Tensor:
    is_unchanged = all(value.dtype == carrier(dtype) for value in values)
    parts = [value if is_unchanged else g.cast(value, "fp64") for value in values]
    joined, rank = (parts[0], parts[0].rank) if len(parts) == 1 else (_side_by_side(g, parts), 2)
    if is_integer(dtype) and not is_unchanged:
        lowest = float(integer_range(dtype)[0])
        joined = g.Where(g.Less(g.Abs(joined), g.like(joined, -lowest)), joined, g.like(joined, lowest))
    return joined if rank == 1 + len(sizes) <= 2 else g.Reshape(joined, [-1, *sizes])


def _side_by_side(g: Graph, parts: list[Tensor]) -> Tensor:
    """A run of single numbers takes three nodes, however long it is."""
    tables = []
    for rank, run in itertools.groupby(parts, lambda part: part.rank):
        members = list(run)
        if rank == 1:
            tables.append(g.Transpose(g.Reshape(g.Concat(*members, axis=0), [len(members), -1]), perm=[1, 0]))
        else:
            tables += members if rank == 2 else [g.Flatten(member, axis=1) for member in members]
    return tables[0] if len(tables) == 1 else g.Concat(*tables, axis=1)


@lowers("take_columns")
def take_columns(g: Graph, x: Tensor, columns: Tensor) -> Tensor:
    return g.Gather(x, stored(g, table(columns)), axis=1)


@lowers("category_index")
def category_index(g: Graph, op: Op, x: Tensor, categories: tuple[str | int, ...], refuses_others: bool) -> Tensor:
    is_text = x.dtype == "string"
    found = places(g, x, np.array(categories, object if is_text else np.int64), UNKNOWN)
    if not refuses_others:
        return found
    problem = f"a category that the model refuses, in the input '{first_input(op['x']).name}'"
    return stopping_at(g, found, found if is_text else x, g.Equal(found, UNKNOWN), problem)


@lowers("look_up")
def look_up(g: Graph, x: Tensor, entries: Tensor) -> Tensor:
    return g.Gather(stored(g, table(entries)), x)


@lowers("spread")
def spread(g: Graph, keys: Tensor, values: Tensor, size: int) -> Tensor:
    is_inside = g.And(g.GreaterOrEqual(keys, 0), g.Less(keys, size))
    keys, values = g.Where(is_inside, keys, 0), g.Where(is_inside, values, g.like(values, 0))
    return g.ScatterElements(zero_column(g, keys, size), keys, values, axis=1, reduction="add")


@lowers("impute")
def impute(g: Graph, x: Tensor, marker: Tensor, fill: Tensor) -> Tensor:
    missing, filler = table(marker), stored(g, table(fill))
    if x.dtype == "string":  # Equal takes them only from opset 19
        return g.Where(g.Equal(places(g, x, missing.reshape(1), UNKNOWN), 0), filler, x)
    if math.isnan(missing):
        return g.Where(g.Equal(x, x), x, filler)
    return g.Where(g.Equal(x, g.like(x, missing)), filler, x)


@lowers("scale_columns")
def scale_columns(g: Graph, x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    x = g.Add(x, stored(g, table(shift))) if table(shift).any() else x
    return g.Mul(x, stored(g, table(scale))) if (table(scale) != 1).any() else x


@lowers("normalize_rows")
def normalize_rows(g: Graph, x: Tensor, norm: str) -> Tensor:
    norms = g.Sqrt(row_sums(g, g.Mul(x, x))) if norm == "l2" else row_sums(g, g.Abs(x))
    if norm == "max":  # ReduceMax may skip a NaN
        norms = g.Where(g.Equal(norms, norms), g.ReduceMax(x, [1], keepdims=1), norms)
    return g.Div(x, g.Where(g.Equal(norms, g.like(x, 0)), g.like(x, 1), norms))


@lowers("weigh_columns")
def weigh_columns(g: Graph, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return g.Gemm(x, stored(g, table(weight)), stored(g, table(bias)), transB=1)


@lowers("sum_trees")
def sum_trees(g: Graph, x: Tensor, size: int, **tables: Tensor) -> Tensor:
    return ensemble(g, x, size=size, **{name: table(operand) for name, operand in tables.items()})


@lowers("kernel_values")
def kernel_values(g: Graph, x: Tensor, vectors: Tensor, kernel: str, gamma: float, c: float, degree: int) -> Tensor:
    support = table(vectors)
    if kernel != "rbf":
        products = g.Gemm(x, stored(g, gamma * support), g.like(x, [c]), transB=1)
        return g.Tanh(products) if kernel == "sigmoid" else g.Pow(products, g.like(x, degree))
    # The square of a distance is taken apart. Far from the origin its terms would cancel.
    centre = support.mean(0)
    x, support = g.Sub(x, stored(g, centre)), support - centre
    across = g.Gemm(x, stored(g, 2 * support), stored(g, -np.square(support).sum(1)), transB=1)
    return g.Exp(g.Mul(g.Sub(across, row_sums(g, g.Mul(x, x))), g.like(x, gamma)))


@lowers("couple_pairs")
def couple_pairs(g: Graph, x: Tensor, size: int) -> Tensor:
    return coupled(g, x, size)


@lowers("neighbour_votes")
def neighbour_votes(
    g: Graph, x: Tensor, samples: Tensor, classes: Tensor, count: int, size: int, by_distance: bool
) -> Tensor:
    points, one = g.cast(stored(g, table(samples)), "fp64"), g.like(x, 1)
    lengths = np.square(table(samples), dtype=np.float64).sum(1)
    # A row's own length is the same in each of its distances.
    remoteness = g.Gemm(g.Mul(x, g.like(x, -2)), points, stored(g, lengths), transB=1)
    _, nearest = g.node("TopK", [remoteness, [count]], ["fp64", "int64"], axis=1, largest=0)
    if by_distance:
        gaps = g.Sub(g.Gather(points, nearest), g.Unsqueeze(x, [1]))
        distances = g.ReduceSum(g.Mul(gaps, gaps), [2], keepdims=0)
        hits = g.cast(g.Equal(distances, g.like(x, 0)), "fp64")
        votes = g.Where(g.Less(row_sums(g, hits), one), g.Div(one, distances), hits)
    else:
        votes = g.Expand(one, g.Shape(nearest))
    return spread(g, g.Gather(stored(g, table(classes)), nearest), votes, size)


@lowers("transform_scores")
def transform_scores(g: Graph, x: Tensor, transform: str) -> Tensor:
    one = g.like(x, 1)
    match transform:
        case "sigmoid":
            return g.Div(one, g.Add(g.Exp(g.Neg(x)), one))
        case "softmax":
            return transform_scores(g, g.Exp(g.Sub(x, g.ReduceMax(x, [1], keepdims=1))), "share")
        case "share":
            return g.Div(x, row_sums(g, x))
        case "complement":
            return g.Concat(g.Sub(one, x), x, axis=1)
        case "zero_first":
            return g.Concat(zero_column(g, x), x, axis=1)
    return g.Greater(x, g.like(x, 0))
