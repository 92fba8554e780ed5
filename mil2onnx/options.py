"""The settings of one conversion."""

from dataclasses import dataclass

from .errors import UsageError

CHOICES = {
    "weights": ("compact", "dense", "qdq", "int8"),
    "precision": ("fp32", "fp16"),
    "io": ("source", "fp32"),
    "target": ("portable", "cpu", "avx2"),
}


@dataclass(frozen=True)
class Options:
    weights: str = "compact"
    precision: str = "fp32"
    io: str = "source"
    target: str = "portable"
    optimize: bool = True

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise UsageError(f"{name} cannot be {getattr(self, name)!r}", hint=f"use one of {', '.join(allowed)}")
