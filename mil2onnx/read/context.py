"""What every reader is told about the model that it reads."""

from dataclasses import dataclass
from pathlib import Path

from .containers.weight_files import WeightFiles
from .kinds import Kind


@dataclass(frozen=True)
class Context:
    where: str  # names the model in errors
    folder: Path  # what @model_path stands for
    weights: WeightFiles
    stage_of: Kind | None = None  # for a stage, the kind of its pipeline
