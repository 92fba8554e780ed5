"""The flexible shapes and default values that the compiler writes as attributes of a function."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from ...errors import InvalidModelError
from ...mil.description import Feature
from ..metadata.description import size_range
from .literals import read_number


def input_features(attributes: dict[str, Any]) -> dict[str, Feature]:
    features: dict[str, Feature] = defaultdict(Feature)

    def update(name: Any, **fields: Any) -> None:
        features[str(name)] = replace(features[str(name)], **fields)

    try:
        flexible = dict(attributes.get("FlexibleShapeInformation", ()))
        for name, shape in flexible.get("DefaultShapes", ()):
            update(name, default_shape=tuple(map(int, shape)))
        for name, axes in flexible.get("RangeDims", ()):
            update(name, ranges=tuple(size_range(int(low), int(high)) for low, high in axes))
        for _, combination in flexible.get("EnumeratedShapes", ()):
            for name, shape in combination:
                earlier_shapes = features[str(name)].enumerated or ()
                update(name, enumerated=(*earlier_shapes, tuple(map(int, shape))))
        for name, number in attributes.get("CoreML_InputDefaultValues", ()):
            update(name, default_value=read_number(number, "fp32"))
    except (TypeError, ValueError, AttributeError, RecursionError):
        hint = "copy the model again, or delete the attribute and pass `shape`"
        raise InvalidModelError("the function's flexible shapes or default values are malformed", hint=hint) from None
    return dict(features)
