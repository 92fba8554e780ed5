"""`wrap`."""

import contextlib
import functools
import os
import warnings
from dataclasses import replace
from pathlib import Path

from ..emit.description import Description
from ..emit.identifiers import pascal_case
from ..emit.languages import LANGUAGES, Language
from ..errors import UsageError
from ..mil.signature import Signature
from ..options.types import PathLike
from ..runtime.record import data_files, open_model
from ..sniff import is_onnx
from ..write.folder import OutputFolder
from ..write.system import reporting_os_errors
from .arguments import checked_path


def wrap(model: PathLike, output: PathLike) -> Path:
    """Write one typed class that calls a converted model. It needs only ONNX Runtime's package for its language.

    Args:
        model: The .onnx file.
        output: The file for the class, which is named after it. It ends in .ts, .kt or .cs, for TypeScript, Kotlin or
            C#. A file of that name is replaced only if `wrap` wrote it, and it is unchanged.

    Raises:
        Error: The model or the name cannot be used.
    """
    from ..emit.wrappers import is_unchanged_wrapper, wrapper_source

    model, path = checked_path(model), checked_path(output)
    language = LANGUAGES.get(path.suffix.lower())
    if language is None:
        raise UsageError(f"cannot tell the language of {path}", hint=f"end its name in {', '.join(LANGUAGES)}")
    if os.path.exists(model) and not is_onnx(model):
        raise UsageError(f"{model} is not an ONNX model", hint="convert it first, and give the .onnx file")
    proto, record = open_model(model)
    stored = {tensor.name for tensor in proto.graph.initializer}
    signature = record.signature if language.overrides_defaults else _settable(record.signature, stored, language)
    files = [model.name, *data_files(proto)]
    description = Description.of(signature, _class_name(path, language), str(proto.doc_string), files)
    source = wrapper_source(description, path.suffix.lower()).encode()

    with reporting_os_errors(path):
        if path.is_file() and path.stat().st_size and not is_unchanged_wrapper(path.read_bytes()):
            problem = f"this would overwrite {path}, which is not an unchanged class from mil2onnx"
            raise UsageError(problem, hint="move or delete that file, or choose another name")
    with contextlib.closing(OutputFolder(path.parent, named=[path.name])) as folder:
        folder.write(path.name, functools.partial(Path.write_bytes, data=source))
    return path


def _class_name(path: Path, language: Language) -> str:
    name = pascal_case(path.stem, "Model")
    if name in language.reserved:
        raise UsageError(f"a class in {language.name} cannot be called {name} here", hint="choose another file name")
    return name


def _settable(signature: Signature, stored: set[str], language: Language) -> Signature:
    """Without the inputs whose defaults the model holds."""
    if fixed := [f"'{port.name}'" for port in signature.inputs if port.name in stored]:
        problem = f"ONNX Runtime for {language.name} cannot set {', '.join(fixed)} in this model, so the class does not"
        warnings.warn(f'{problem}. Convert it with `destination="web"` or `destination="phone"`', stacklevel=3)
    return replace(signature, inputs=tuple(port for port in signature.inputs if port.name not in stored))
