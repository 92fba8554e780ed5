"""The table from each kind of Core ML model to its reader, or to its refusal."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InvalidModelError, UnsupportedError
from . import classical
from .containers.files import COPY_AGAIN
from .context import Context
from .kinds import KIND_BY_NUMBER, Kind
from .metadata.description import ModelDescription
from .metadata.protobuf import read_description
from .neural_network import read_neural_network
from .pipeline import Stage, join_stages
from .pipeline.suppression import read_suppression
from .program import program_from_protobuf

# Takes the field of the `Model` message that its kind names. Whatever gives a `Program` also works as a stage.
Reader = Callable[[Any, ModelDescription, Context], Stage]


@dataclass(frozen=True)
class Format:
    read: Reader | None = None  # None refuses the kind
    hint: str | None = None  # what to do about a refusal
    is_stage_only: bool = False
    reason: str = ""  # for a refusal


def read_model(model: Any, context: Context) -> Stage:
    """Read a `Model` message, alone or as a stage of a pipeline."""
    numbers = [field.number for field, _ in model.ListFields() if field.number in KIND_BY_NUMBER]
    if not numbers:
        problem = "the protobuf holds no model: it is cut short, or is not a Core ML model"
        raise InvalidModelError(problem, where=context.where, hint=COPY_AGAIN)
    kind = Kind(numbers[0])
    read = reader_for(kind, context)
    if read is None:
        raise refusal(kind, context)
    return read(getattr(model, kind.name), read_description(model.description), context)


def reader_for(kind: Kind, context: Context) -> Reader | None:
    """None if the kind is refused in this context."""
    if FORMATS[kind].is_stage_only and context.stage_of is None:
        return None
    return FORMATS[kind].read


def refusal(kind: Kind, context: Context) -> UnsupportedError:
    """For a kind that has a reader, this is of its compiled form."""
    format = _COMPILED if kind in classical.READERS else FORMATS[kind]
    subject = f"a {'compiled ' * (format is _COMPILED)}{kind.name[0].upper()}{kind.name[1:]} model"
    if not kind.name.islower():
        words = re.sub(r"(?=[A-Z])", " ", kind.name).lower()
        subject += f" ({words})"
    if context.stage_of is not None:
        subject = f"a {context.stage_of.name} with a stage that is {subject}"
    problem = ": ".join(filter(None, [f"this is {subject}, which cannot be converted", format.reason]))
    return UnsupportedError(problem, where=context.where, hint=format.hint)


def _pipeline(kind: Kind) -> Format:
    def read(message: Any, description: ModelDescription, context: Context) -> Stage:
        # A classifier or a regressor wraps a plain pipeline.
        pipeline = message if kind is Kind.pipeline else message.pipeline
        stages = [
            read_model(model, replace(context, where=f"{context.where}: stage {index}", stage_of=kind))
            for index, model in enumerate(pipeline.models)
        ]
        return join_stages(stages, description, context.where)

    return Format(read)


_SUPPRESSION = Format(read_suppression, "convert the whole pipeline that this stage belongs to", is_stage_only=True)
_NEURAL_NETWORK = Format(read_neural_network)
_BUILT_INTO_THE_SYSTEM = Format(
    hint="no tool can take them from there. Train again on an open network, such as a MobileNet for pictures, and "
    "export that to ONNX",
    reason="the weights of its feature extractor are in Apple's operating systems, and not in this file",
)
_COMPILED = Format(hint="convert the .mlmodel that it was compiled from", reason="its format is not known")
_OTHER = Format(hint="export this model to ONNX from the library that trained it")

FORMATS: dict[Kind, Format] = dict.fromkeys(Kind, _OTHER) | {
    **{kind: Format(read) for kind, read in classical.READERS.items()},
    Kind.mlProgram: Format(program_from_protobuf),
    Kind.pipeline: _pipeline(Kind.pipeline),
    Kind.pipelineClassifier: _pipeline(Kind.pipelineClassifier),
    Kind.pipelineRegressor: _pipeline(Kind.pipelineRegressor),
    Kind.nonMaximumSuppression: _SUPPRESSION,
    Kind.neuralNetwork: _NEURAL_NETWORK,
    Kind.neuralNetworkClassifier: _NEURAL_NETWORK,
    Kind.neuralNetworkRegressor: _NEURAL_NETWORK,
    Kind.textClassifier: _BUILT_INTO_THE_SYSTEM,
    Kind.wordTagger: _BUILT_INTO_THE_SYSTEM,
    Kind.visionFeaturePrint: _BUILT_INTO_THE_SYSTEM,
    Kind.soundAnalysisPreprocessing: _BUILT_INTO_THE_SYSTEM,
    Kind.gazetteer: _BUILT_INTO_THE_SYSTEM,
    Kind.wordEmbedding: _BUILT_INTO_THE_SYSTEM,
    Kind.audioFeaturePrint: _BUILT_INTO_THE_SYSTEM,
}
