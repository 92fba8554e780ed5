"""The stages that follow an ML Program, which readers add as ops."""

from ..schema import Family, Form, Parameter, flag, integer, like, operand, typed_as
from ..traits import EXACT, JUMPS, ROUNDED, SUPPRESSES

op = Family("pipeline", is_extension=True)

# A vector of the likeliest of `classes` for each example, and the probabilities unchanged. The classes come last.
op(
    "classify",
    ["probabilities", Parameter("classes", form=Form.LABELS)],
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
