"""Core ML's pipelines. Their stages, which meet by feature name, are joined into one function."""

import json
from dataclasses import replace
from typing import Any

from ...errors import InvalidModelError
from ...mil.description import Metadata
from ...mil.ir import Program
from .. import classical
from ..metadata import described_program
from ..metadata.description import ModelDescription
from .joiner import STAGES_DO_NOT_FIT, Joiner
from .suppression import Suppression

Stage = Program | Suppression


def join_stages(stages: list[Stage], description: ModelDescription, where: str) -> Program:
    programs = [stage for stage in stages if isinstance(stage, Program)]
    if not programs:
        raise InvalidModelError("the pipeline has no model among its stages", where=where, hint=STAGES_DO_NOT_FIT)
    joiner = Joiner(description.main)
    detector = None
    for index, stage in enumerate(stages):
        joiner.where = f"{where}: stage {index}"
        if isinstance(stage, Program):
            joiner.add_function(stage.functions[stage.default_function])
        else:
            stage.add_to(joiner)
            detector = stage.detector
    joiner.where = where
    if any(program.format == classical.FORMAT for program in programs):
        _add_unread_inputs(joiner)
    function = joiner.finish()
    labels = list(detector.labels) if detector else []
    if detector and {detector.confidence_output, detector.coordinates_output} <= set(function.output_names):
        function.detector = detector
    metadata = _merged_metadata(description.metadata, programs[0].metadata, labels)
    program = described_program({function.name: function}, replace(description, metadata=metadata), where)
    program.format = programs[0].format
    program.unproven = list(dict.fromkeys(meaning for stage in programs for meaning in stage.unproven))
    return program


def _add_unread_inputs(joiner: Joiner) -> None:
    """Callers still give a column that training dropped."""
    for name in joiner.description.input_types:
        if name not in joiner.taken_inputs and not joiner.has(name):
            for value, feature in classical.column_inputs(name, joiner.description).items():
                joiner.add_input(value, feature)


def _merged_metadata(pipeline: Metadata, first_stage: Metadata, labels: list[Any]) -> Metadata:
    """A pipeline often leaves authorship to its first stage."""
    classes = {"classes": json.dumps(labels, ensure_ascii=False)} if labels else {}
    return Metadata(
        author=pipeline.author or first_stage.author,
        license=pipeline.license or first_stage.license,
        description=pipeline.description or first_stage.description,
        version=pipeline.version or first_stage.version,
        user=classes | first_stage.user | pipeline.user,
    )
