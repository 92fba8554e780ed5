"""Changes what a function takes and gives, as the options ask.

Unlike a pass, these change its meaning. So they come before either engine, and both run the result.
"""

from ..mil.ir import Function
from ..options import Options
from . import images


def adapt(function: Function, options: Options) -> Function:
    """The function itself if nothing applies, and otherwise a copy."""
    if options.clip_images:
        function = images.clipped(function)
    if options.image_io == "uint8":
        function = images.as_bytes(function, options)
    return function
