"""Makes a node wait for a tensor that it does not need."""

from ..graph import Graph, Tensor


def zero_after(g: Graph, name: str) -> Tensor:
    """[0], in int64, which cannot be computed before the tensor is."""

    def make() -> Tensor:
        g.model.scope = name
        first = g.Slice(g.Reshape(Tensor(name, g.model.types[name]), [-1]), [0], [1])
        # Padded, since the tensor may be empty. Through bool, since its element may be NaN.
        padded = g.Concat(g.cast(g.cast(first, "bool"), "int64"), [0], axis=0)
        return g.Slice(padded, [-1], [2])

    return g.once((name, "zero"), make)
