"""The types of the public functions' arguments."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

Precision: TypeAlias = Literal["fp32", "fp16"]
IO: TypeAlias = Literal["source", "fp32"]
ImageIO: TypeAlias = Literal["float", "uint8"]
Batch: TypeAlias = int | Literal["any"]
Fit: TypeAlias = Literal["stretch", "crop", "pad"]
Format: TypeAlias = Literal["source", "genai"]
Against: TypeAlias = Literal["coreml"]

PathLike: TypeAlias = str | os.PathLike[str]
Shapes: TypeAlias = Mapping[str, Sequence[int]]
# Arrays by name, an .npz file, or several of either. A value may be the path of a .npy file or an image.
Arrays: TypeAlias = Mapping[str, Any] | PathLike | Sequence[Mapping[str, Any] | PathLike]
Progress: TypeAlias = Callable[[str], None]
