"""The stages that follow an ML Program, which readers add as ops."""

from ..schema import Family, Form, Parameter, flag, integer, like, operand, typed_as
from ..traits import EXACT, JUMPS, ROUNDED, SUPPRESSES

op = Family("pipeline", is_extension=True)

# The likeliest of `classes`, with shape [1], and the probabilities unchanged. With `has_rows`, one for each row.
op(
    "classify",
    ["probabilities", Parameter("classes", form=Form.LABELS), flag("has_rows", False)],
    JUMPS,
    EXACT,
    results=[typed_as("classes"), like("probabilities")],
)
# Non-maximum suppression: the rows of `confidence` and `coordinates` that survive.
op(
    "suppress_detections",
    [
        "confidence",
        "coordinates",
        operand("iou_threshold"),
        operand("confidence_threshold"),
        flag("per_class"),
        integer("min_boxes"),
        integer("max_boxes", None),
    ],
    SUPPRESSES,
    ROUNDED,
    results=[like("confidence"), like("coordinates")],
)
