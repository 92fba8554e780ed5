"""Pictures as a model's inputs and outputs. Pillow is optional, so it is imported only where one is used.

A *picture* is a PIL image or its file. An *image* is a model's input or output that holds one.
"""

from .files import is_picture, is_picture_name, open_picture, pictures_in, save_picture
from .fitting import Frame
from .tensors import in_layout_of, in_rgb, picture_size, pixels, to_picture, upright

__all__ = [
    "Frame",
    "in_layout_of",
    "in_rgb",
    "is_picture",
    "is_picture_name",
    "open_picture",
    "picture_size",
    "pictures_in",
    "pixels",
    "save_picture",
    "to_picture",
    "upright",
]
