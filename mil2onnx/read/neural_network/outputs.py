"""A network's outputs: its blobs, in the shapes and types that the description declares."""

import itertools
from dataclasses import replace

from ...mil.description import Feature
from ...mil.ir import Value
from ...mil.sizes import Outline, known, product, with_symbols
from ...mil.types import TensorType, is_integer
from .builder import LayerBuilder
from .problems import need, need_count
from .scope import Scope


def returned(scope: Scope, name: str, feature: Feature, dtype: str, is_rank_5: bool) -> tuple[Value, Feature]:
    """`is_rank_5` says that every blob is [sequence, batch, channels, height, width]."""
    b = scope.b
    b.origin = name
    declared = _declared_shape(feature)
    x = scope.read(name)
    x = b.integers(x) if is_integer(dtype) else x
    if feature.image:
        x = _as_image(b, x)
    elif declared and is_rank_5 and x.rank == 5:
        x, has_sequence = _from_rank_5(b, x, declared)
        if has_sequence:
            feature = replace(feature, declared_rank=x.rank - 2)
    elif declared and x.rank > len(declared):
        x = _without_unit_axes(b, x, declared, 0) or x
    elif x.tensor.is_static and None not in declared and _longer_sizes(declared) == _longer_sizes(x.outline):
        x = b.reshape(x, TensorType.of(x.dtype, declared or x.outline).dims)
    return _named(b, b.cast(x, dtype), name), feature


def _declared_shape(feature: Feature) -> Outline:
    if feature.ranges:
        return tuple(low if low == high else None for low, high in feature.ranges)
    if feature.enumerated:
        return (None,) * len(feature.default_shape or feature.enumerated[0])
    # A single number is declared with no axes. An array may leave its shape out.
    return (1,) if feature.default_shape == () else feature.default_shape or ()


def _longer_sizes(shape: Outline) -> list[int | None]:
    return [size for size in shape if size != 1]


def _as_image(b: LayerBuilder, x: Value) -> Value:
    x = b.with_rank(b.without_sequence(x), 4)
    need(x.rank == 4, f"the output image is {x.type}")
    return x


def _from_rank_5(b: LayerBuilder, x: Value, declared: Outline) -> tuple[Value, bool]:
    """The output, and whether it keeps a sequence and a batch that are not declared."""
    count = known(product(with_symbols(declared)))
    if count is not None and count == product(x.shape):
        return b.reshape(x, TensorType.of(x.dtype, declared).dims), False
    kept_axes = 0 if x.shape[:2] == (1, 1) or len(declared) > 3 else 2
    if count is not None and count == product(x.shape[2:]):
        return b.reshape(x, [*b.sizes(x)[:kept_axes], *TensorType.of(x.dtype, declared).dims]), bool(kept_axes)
    # The sizes are flexible, or what is declared is stale.
    result = _without_unit_axes(b, x, declared, kept_axes) or _without_unit_axes(
        b, x, (None,) * len(declared), kept_axes
    )
    return result or x, bool(result and kept_axes)


def _without_unit_axes(b: LayerBuilder, x: Value, declared: Outline, kept_axes: int) -> Value | None:
    """`x` with the declared shape after its first `kept_axes`, if dropping axes of size 1 can give that."""
    unit_axes = [axis for axis in range(kept_axes, x.rank) if x.shape[axis] == 1]
    if len(declared) == 1 and x.rank == 5:  # a vector runs along the channels
        unit_axes.sort(key=lambda axis: axis == 2)
    for dropped in itertools.combinations(unit_axes, max(x.rank - kept_axes - len(declared), 0)):
        rest = [size for axis, size in enumerate(x.outline) if axis >= kept_axes and axis not in dropped]
        pairs = zip(rest, declared, strict=False)
        if len(rest) == len(declared) and all(m == n or None in (m, n) for m, n in pairs):
            return b.squeeze(x, sorted(dropped))
    return None


def probabilities(scope: Scope, name: str, label_count: int) -> Value:
    """A row for each example, with a probability for each label."""
    x = scope.blob(name).value
    scope.b.origin = name
    if x.rank <= 2:
        return x
    if scope.blob(name).rank == 5 and x.shape[-4] == 1:
        need_count(product(x.shape), label_count, "a classifier's one row of probabilities")
    return scope.b.reshape(x, [-1, label_count])


def _named(b: LayerBuilder, x: Value, name: str) -> Value:
    if x.op is None or x.origin is None:  # it is a constant, an input or another blob
        x = b.op("identity", x=x)
    x.name, x.origin = name, None
    return x
