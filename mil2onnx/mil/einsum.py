"""An einsum that is a batch of matrix products."""

from collections.abc import Sequence
from typing import NamedTuple


class ProductOrders(NamedTuple):
    """The transposes that make the einsum a matmul: of each operand, and of the product."""

    x: list[int]
    y: list[int]
    result: list[int]


def as_matmul(left: str, right: str, result: str, ranks: Sequence[int]) -> ProductOrders | None:
    """`left`, `right` and `result` are the equation's terms, and `ranks` those of its operands."""
    batch = [label for label in result if label in left and label in right]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]
    summed = [label for label in left if label in right and label not in result]
    if not len(rows) == len(columns) == len(summed) == 1 or sorted(result) != sorted(batch + rows + columns):
        return None
    if "." in left + right or {*ranks, len(left), len(right)} != {len(batch) + 2}:
        return None
    return ProductOrders(
        [left.index(label) for label in batch + rows + summed],
        [right.index(label) for label in batch + summed + columns],
        [(batch + rows + columns).index(label) for label in result],
    )
