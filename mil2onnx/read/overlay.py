"""The descriptions that Xcode saves beside a package's protobuf when they are edited. They replace the protobuf's."""

from dataclasses import replace
from typing import Any

from ..mil.description import Feature
from ..mil.ir import Program
from .description import parse_json

_KEYS = {
    **{"author": "MLModelAuthorKey", "license": "MLModelLicenseKey"},
    **{"description": "MLModelDescriptionKey", "version": "MLModelVersionStringKey"},
}


def apply_overlays(program: Program, metadata: bytes, features: bytes) -> None:
    """Nothing in them changes a result, so what cannot be understood is ignored."""
    edited, described = _parsed(metadata), _parsed(features)
    texts = _of_type(edited, str)
    for field, key in _KEYS.items():
        setattr(program.metadata, field, texts.get(key) or getattr(program.metadata, field))
    program.metadata.user |= _of_type(edited.get("MLModelCreatorDefinedKey"), str)

    function = program.functions[program.default_function]
    for side, names, known in (
        ("Inputs", [value.name for value in function.body.inputs], function.input_features),
        ("Outputs", function.output_names, function.output_features),
    ):
        entries = _of_type(described.get(side), dict)
        for name in names:
            if text := _of_type(entries.get(name), str).get("MLFeatureShortDescription"):
                known[name] = replace(known.get(name, Feature()), description=text)


def _parsed(data: bytes) -> dict[str, Any]:
    try:
        return _of_type(parse_json(data), object)
    except (ValueError, RecursionError):
        return {}


def _of_type(given: object, wanted: type) -> dict[str, Any]:
    return {key: value for key, value in given.items() if isinstance(value, wanted)} if isinstance(given, dict) else {}
