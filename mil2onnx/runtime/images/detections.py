"""A detector's boxes in the pixels of its picture, and drawing them there."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...mil.description import Detector
from ...mil.types import Array
from .files import pillow
from .fitting import Frame

_PIXELS_TO_A_LINE_WIDTH = 300


@dataclass(frozen=True)
class Detection:
    label: str | int  # the number of the class, if the model has no name for it
    confidence: float
    box: tuple[float, float, float, float]  # left, top, right, bottom


def detections(detector: Detector, outputs: Mapping[str, Array], frame: Frame) -> list[Detection]:
    """Each box has its best class. Rows of zeros, which only fill an output to its declared size, are left out."""
    confidence, coordinates = outputs[detector.confidence_output], outputs[detector.coordinates_output]
    rows = zip(confidence.reshape(-1, confidence.shape[-1]), coordinates.reshape(-1, 4).tolist(), strict=True)
    listed = []
    for scores, (x, y, width, height) in rows:
        best = int(scores.argmax())
        if scores[best] > 0:
            box = (*frame.in_picture(x - width / 2, y - height / 2), *frame.in_picture(x + width / 2, y + height / 2))
            label = detector.labels[best] if best < len(detector.labels) else best
            listed.append(Detection(label, float(scores[best]), box))
    return listed


def with_boxes(picture: Any, boxes: Sequence[Detection]) -> Any:
    """A copy of an RGB picture. A label has the same colour in every picture."""
    picture = picture.copy()
    draw, line_width = pillow("ImageDraw").Draw(picture), 1 + max(picture.size) // _PIXELS_TO_A_LINE_WIDTH
    font = pillow("ImageFont").load_default(7 + 4 * line_width)
    for detection in reversed(boxes):  # so that the best is on top
        if not all(map(math.isfinite, detection.box)):
            continue
        left, right = sorted(min(max(x, 0), picture.width - 1) for x in detection.box[0::2])
        top, bottom = sorted(min(max(y, 0), picture.height - 1) for y in detection.box[1::2])
        colour = f"hsl({zlib.crc32(ascii(detection.label).encode()) % 360}, 90%, 35%)"
        draw.rectangle([round(edge) for edge in (left, top, right, bottom)], outline=colour, width=line_width)
        caption = " ".join([*str(detection.label).split(), f"{detection.confidence:.2f}"])
        _, _, text_width, text_height = font.getbbox(caption)
        caption_top = max(top - text_height - 2, 0)
        draw.rectangle([left, caption_top, left + text_width + 4, caption_top + text_height + 2], fill=colour)
        draw.text((left + 2, caption_top), caption, fill="white", font=font)
    return picture
