"""Which of a model's outputs can be shown as pictures."""

import warnings

from ..errors import UsageError
from ..mil.description import Image
from ..mil.signature import Port, Signature
from ..mil.types import is_float


def picture_outputs(signature: Signature) -> list[Port]:
    """Those that are declared as images. If there are none, those that are shaped like one."""
    declared = [port for port in signature.outputs if port.feature.image]
    return declared or [port for port in signature.outputs if _assumed_image(signature, port)]


def image_of(signature: Signature, name: str) -> Image:
    """How an output, or failing that an input, holds its pixels."""
    port = next((port for port in signature.outputs + signature.inputs if port.name == name), None)
    if port is not None and port.feature.image:
        return port.feature.image
    image = None if port is None else _assumed_image(signature, port)
    if image is None:
        listed = ", ".join(port.name for port in picture_outputs(signature))
        hint = f"these are: {listed}" if listed else "this model gives none; make a picture from its arrays yourself"
        raise UsageError(f"there is no image output '{name}'", hint=hint)
    message = f"'{name}' is not declared as an image, and is taken as {image.colorspace} pixels from 0 to 255"
    warnings.warn(message, stacklevel=3)
    return image


def _assumed_image(signature: Signature, port: Port) -> Image | None:
    """Exporters often declare a picture as an array. Its colours then likely have the order of the source's input."""
    shape = port.type.shape
    if len(shape) not in (3, 4) or shape[-3] not in (1, 3) or not is_float(port.type.dtype):
        return None
    if shape[-3] == 1:
        return Image("Grayscale") if len(shape) == 4 else None
    images = [other.feature.image for other in signature.inputs if other.feature.image]
    return Image("BGR" if any(image.colorspace == "BGR" or image.reordered for image in images) else "RGB")
