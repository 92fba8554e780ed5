"""Ops of our own, which readers and passes add. A source that names one is refused like any unknown op."""

from .schema import Parameter, Schema, const, optional


def _schema(family: str, kind: str, *parameters: str | Parameter) -> Schema:
    listed = [Parameter(p) if isinstance(p, str) else p for p in parameters]
    return Schema(kind, family, {p.name: p for p in listed})


EXTENSIONS = {
    schema.kind: schema
    for schema in (
        # x / sqrt(mean(x * x) + epsilon) * gamma, along one axis.
        _schema("extensions", "rms_norm", "x", optional("gamma"), const("axis"), const("epsilon")),
        # Rows of a large constant matrix: a gather along its first axis.
        _schema("extensions", "embedding", "x", "indices"),
        # The nearest fp16 value, where rounding decides a result.
        _schema("extensions", "round_fp16", "x"),
        # The likeliest of `classes`, with shape [1], and the probabilities unchanged.
        _schema("pipeline", "classify", "probabilities", const("classes")),
        # A pipeline's non-maximum suppression stage: the rows of `confidence` and `coordinates` that survive.
        _schema(
            "pipeline",
            "suppress_detections",
            *("confidence", "coordinates", "iou_threshold", "confidence_threshold"),
            *(const("per_class"), const("min_boxes"), const("max_boxes")),
        ),
    )
}
