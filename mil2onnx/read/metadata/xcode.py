"""The descriptions that Xcode saves beside a package's protobuf when they are edited. They replace the protobuf's.

Nothing in them changes a result, so what cannot be understood is ignored.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...mil.description import Feature
from ...mil.ir import Program
from .metadata_json import parse_json


def apply_metadata_edits(program: Program, metadata_json: bytes) -> None:
    edits = _json_object(metadata_json)
    texts, metadata = _entries_of_type(edits, str), program.metadata
    metadata.author = texts.get("MLModelAuthorKey") or metadata.author
    metadata.license = texts.get("MLModelLicenseKey") or metadata.license
    metadata.description = texts.get("MLModelDescriptionKey") or metadata.description
    metadata.version = texts.get("MLModelVersionStringKey") or metadata.version
    metadata.user |= _entries_of_type(edits.get("MLModelCreatorDefinedKey"), str)


def apply_feature_edits(program: Program, feature_descriptions_json: bytes) -> None:
    edits = _json_object(feature_descriptions_json)
    function = program.functions[program.default_function]
    _edit_features(function.input_features, [value.name for value in function.body.inputs], edits.get("Inputs"))
    _edit_features(function.output_features, function.output_names, edits.get("Outputs"))


def _edit_features(features: dict[str, Feature], names: Iterable[str], edits: object) -> None:
    edits_by_name = _entries_of_type(edits, dict)
    for name in names:
        texts = _entries_of_type(edits_by_name.get(name), str)
        if description := texts.get("MLFeatureShortDescription"):
            features[name] = replace(features.get(name, Feature()), description=description)


def _json_object(data: bytes) -> dict[str, Any]:
    try:
        parsed = parse_json(data)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _entries_of_type(json_value: object, value_type: type) -> dict[str, Any]:
    if not isinstance(json_value, dict):
        return {}
    return {key: value for key, value in json_value.items() if isinstance(value, value_type)}
