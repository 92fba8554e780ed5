"""From a source to the files of a folder."""

from dataclasses import replace
from pathlib import Path

from .. import compiler
from ..compiler import Written
from ..errors import UsageError
from ..mil.ir import Function, Program
from ..options import Options, Request
from . import MODEL
from .causality import sliding_windows
from .files import FromCheckpoint, write_beside_model
from .matching import decoder_of, match
from .rewriting import in_genai_form

# The options that say how numbers are held. genai decides the rest.
_FREE_OPTIONS = ("weights", "precision", "target", "format", "io")


def genai_options(options: Options) -> Options:
    """genai runs on ONNX Runtime, so that runtime's own kernels are always allowed."""
    for name, default in vars(Options()).items():
        if name not in _FREE_OPTIONS and getattr(options, name) != default:
            option = "`optimize=False`" if name == "optimize" else f"`{name}`"
            raise UsageError(f'`format="genai"` cannot be combined with {option}', hint="leave one of them out")
    return options if options.runtime.has_block_kernels else replace(options, target="ort")


def write_folder(
    request: Request, program: Program, source: Function, checkpoint: Path, folder: Path, data_name: str
) -> Written:
    decoder = decoder_of(source)
    taken = FromCheckpoint.read(checkpoint, decoder.vocabulary)
    prepared = compiler.prepare(request, source)
    found = match(decoder, prepared.function)
    function = in_genai_form(prepared.function, found, sliding_windows(prepared.function, found), request.options)
    prepared = replace(prepared, function=function, decoder=None)
    written = compiler.write_prepared(request, program, {MODEL: prepared}, folder, data_name)
    return replace(written, side_files=write_beside_model(folder, found, taken))
