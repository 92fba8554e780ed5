"""`verify`."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace

from .. import compiler
from ..genai import MODEL
from ..mil.ir import Function, Program
from ..mil.signature import Port
from ..mil.types import PortType
from ..options import Request
from ..options.types import Against, Arrays, PathLike, Progress, Shapes
from ..report.conversion import Report
from ..runtime import providers
from ..runtime.fingerprint import foreign_data
from ..runtime.record import Record, model_files, open_model
from . import outputs
from .arguments import checked_path
from .checking import Conversion, check, files_read, with_prompt_tokens
from .extras import Extras
from .sources import load_program, source_path

_SPLIT_ACTIVATIONS = (
    "Only its outputs were compared, as an earlier release wrote this model with split activations. "
    "Those are inexact on Arm and on WebGPU: convert it again."
)
_PADDED_MASK = "An earlier release wrote this model, which is wrong with a padded mask: convert it again."


def verify(
    source: PathLike,
    model: PathLike,
    *,
    inputs: Arrays | None = None,
    expected: Arrays | None = None,
    against: Against | None = None,
    prompt: str | None = None,
    tokenizer: PathLike | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    provider: str = "cpu",
    provider_options: Mapping[str, str] | None = None,
    function: str | None = None,
    shape: Shapes | None = None,
    weights_file: PathLike | None = None,
    random_weights: bool = False,
    test_data: PathLike | None = None,
    reproducer: PathLike | None = None,
    progress: Progress | None = None,
) -> Report:
    """Compare a converted model in ONNX Runtime with its source in the reference interpreter.

    A model that fails is not an error: see the report's `verified` and `verdict`.

    Args:
        source: The Core ML model, in any form that `convert` takes.
        model: The .onnx file, or a folder for onnxruntime-genai.
        inputs: What to verify with: arrays by name, or an .npz file. Any that are left out are made up.
        expected: Outputs for those inputs that were recorded elsewhere, in the same form, to compare with too.
        against: "coreml" also compares with Core ML itself. It needs macOS and coremltools.
        prompt: A text to verify a language model on.
        tokenizer: For the prompt: the checkpoint's folder. A folder for onnxruntime-genai has its own.
        seed: For the inputs that are made up.
        tolerance: Your own limit for an output's relative error. By default the one that the model records, if any.
        provider: The execution provider: "cpu", "cuda", "openvino", ... or a full ONNX Runtime name.
        provider_options: That provider's own options.
        function: One function of a multifunction source. By default, the one that the model was made from.
        shape: Fixes flexible inputs, such as {"audio": (1, 80, 3000)}. Those that the model has fixed need no entry.
        weights_file: Where the source's weights are, when they are not beside the program.
        random_weights: Stand in seeded values for missing weights. Implied if the model was made that way.
        test_data: A folder in which to save inputs and expected outputs, in the layout of ONNX's test data.
        reproducer: A file for the op at fault, if verification finds one, with its weights. Its inputs go beside it.
        progress: Called with a short description of each step as it starts.

    Raises:
        Error: The source, the model or an argument cannot be used.
    """
    request, started = Request.of(locals()), time.perf_counter()
    source, model = source_path(source), checked_path(model)
    model = model / MODEL if os.path.isdir(model) else model
    providers.find(provider, provider_options)  # one that is missing is refused before any work
    proto, record = open_model(model)
    request = replace(request, options=record.options, random_weights=random_weights or record.random_weights)
    if record.options.format == "genai" and tokenizer is None:
        request = replace(request, tokenizer=model.parent)
    request = with_prompt_tokens(request)
    foreign = foreign_data(model, proto, record.data)
    program = load_program(request, source)
    conversion = Conversion(source, program, _select_as_recorded(program, record, function, shape), record.options)

    files, extras = model_files(model, proto), Extras.of(request)
    extras.check(program.files + files_read(request) + files)
    verdict = check(request, conversion, model, extras.reproducer)
    if foreign:  # even if the trials pass: they may not have read the bytes that differ
        summary = f"{model.name} cannot be trusted, as {foreign.message}. To mend it, {foreign.hint}."
        verdict = replace(verdict, verified=False, cause="model", summary=summary)
    if record.splits_activations:
        verdict = replace(verdict, notes=[*verdict.notes, _SPLIT_ACTIVATIONS])
    if record.options.format == "genai" and not record.takes_padded_mask:
        verdict = replace(verdict, notes=[*verdict.notes, _PADDED_MASK])
    report = replace(
        conversion.report(model),
        verdict=verdict,
        tolerance=request.tolerance or record.tolerance,
        files=list(map(str, files)),
        model_bytes=outputs.total_bytes(files),
        nodes=len(proto.graph.node),
        seconds=time.perf_counter() - started,
    )
    extras.write_test_data(report)
    return report


def _select_as_recorded(program: Program, record: Record, name: str | None, shapes: Shapes | None) -> Function:
    """The function that the model was made from, with the shapes that it fixed, unless the caller names others."""
    if not name and record.function in program.functions:
        name = record.function
    inputs = compiler.find_function(program, name).body.inputs
    ranks = {value.name: value.rank for value in inputs if not value.tensor.is_static}
    ports = [port for port in record.signature.inputs + record.signature.states if port.name in ranks]
    of_one_example = {port.name: _type_of_one_example(port, ranks[port.name]) for port in ports}
    recorded = {name: type.dims for name, type in of_one_example.items() if type.is_static}
    recorded |= {
        port.name: image.fitted_shape for port in ports if (image := port.feature.image) and image.fitted_shape
    }
    return compiler.select(program, name, {**recorded, **(shapes or {})}, record.options)


def _type_of_one_example(port: Port, rank: int) -> PortType:
    """`rank` is the source's."""
    if port.feature.batch_axis is None:
        return port.type
    return PortType(port.type.dtype, (1, *port.type.shape[1:])[-rank:])
