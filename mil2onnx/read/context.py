"""What every reader is told about the model that it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from ..mil.constants import Constant
from .containers.weight_files import WeightFiles
from .kinds import Kind

# A weight that lies outside its layer's message, once the layer has said what shape it has.
Mapped: TypeAlias = Callable[[Sequence[int]], Constant]


@dataclass(frozen=True)
class Context:
    where: str  # names the model in errors
    folder: Path  # what @model_path stands for
    weights: WeightFiles
    stage_of: Kind | None = None  # for a stage, the kind of its pipeline
    mapped: Sequence[Mapped] = ()  # only a compiled NeuralNetwork has any
