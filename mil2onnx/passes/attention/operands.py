"""What the products of an `attention` op take, once its RoPE is applied."""

from dataclasses import dataclass

from ...mil.ir import Op, Value
from ..core.builder import PassBuilder


@dataclass(frozen=True)
class Entries:
    """Keys or values. With a KV cache, `new` goes into `past` at these positions, or else after it."""

    new: Value
    past: Value | None
    positions: Value | None

    def updated(self, b: PassBuilder) -> Value:
        if self.past is None:
            return self.new
        entries = b.with_rank(self.new, self.past.rank)
        if self.positions is None:
            return b.with_rank(b.op("concat", values=[self.past, entries], axis=self.past.rank - 2), 4)
        cache = b.op(
            "update_cache", x=self.past, entries=entries, positions=self.positions, axis=self.past.rank - 2, layers=()
        )
        return b.with_rank(cache, 4)


@dataclass(frozen=True)
class Operands:
    query: Value
    keys: Entries
    values: Entries
    mask: Value | None
    scale: float


def operands_of(b: PassBuilder, op: Op) -> Operands:
    query, keys = op["query"], op["keys"]
    if "cos" in op.inputs:
        angles = {"cos": op["cos"], "sin": op["sin"], "interleaved": op.settings["interleaved"]}
        query, keys = (b.op("rotary", x=x, **angles) for x in (query, keys))
    return Operands(
        query,
        Entries(keys, op.get("past_keys"), op.get("key_positions")),
        Entries(op["values"], op.get("past_values"), op.get("value_positions")),
        op.get("mask"),
        op.settings["scale"],
    )
