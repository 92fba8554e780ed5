"""`load`."""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .. import compiler, genai
from ..analysis.decoder import find_decoder
from ..errors import UsageError
from ..genai.conversation import GenaiConversation
from ..mil.ir import Function, Program
from ..mil.signature import Signature
from ..options import DEFAULT_OPSET, Options, Request, Target, Weights
from ..options.types import IO, Batch, ImageIO, PathLike, Precision, Shapes
from ..runtime import providers
from ..runtime.conversation import Conversation, DecoderConversation
from ..runtime.decoder import Decoder
from ..runtime.engine import RuntimeEngine
from ..runtime.fingerprint import foreign_data
from ..runtime.providers import Provider
from ..runtime.record import Record, model_files, open_model
from ..runtime.session import Session
from ..sniff import is_onnx
from ..write.system import in_temporary_folder
from .arguments import checked_path
from .engines import Engine, ReferenceEngine
from .model import Model
from .sources import load_program

if TYPE_CHECKING:
    import onnx


def load(
    path: PathLike,
    provider: str = "cpu",
    *,
    provider_options: Mapping[str, str] | None = None,
    threads: int | None = None,
    function: str | None = None,
    shape: Shapes | None = None,
    weights_file: PathLike | None = None,
    random_weights: bool = False,
    weights: Weights = "compact",
    precision: Precision = "fp32",
    io: IO = "source",
    image_io: ImageIO = "float",
    batch: Batch | None = None,
    keep: str | Sequence[str] | None = None,
    target: Target = "portable",
    opset: int = DEFAULT_OPSET,
    optimize: bool = True,
) -> Model:
    """Load a converted model, or a source, which is converted on the way without verification.

    The keywords from `function` on are for a source.

    Args:
        path: A converted model, a folder for onnxruntime-genai, or a source in any form that `convert` takes.
        provider: The execution provider: "cpu", "cuda", "openvino", ... or a full ONNX Runtime name. "reference" runs
            a source in the NumPy interpreter.
        provider_options: That provider's own options.
        threads: How many threads ONNX Runtime uses within an op. By default, one for each core.
        function: One function of a multifunction model. Otherwise its default.
        shape: Fixes flexible inputs, such as {"audio": (1, 80, 3000)}.
        weights_file: Where the weights are, when they are not beside the program.
        random_weights: Stand in seeded values for missing weights, to try size and speed.
        weights: How weights are stored and multiplied. The default is exact.
        precision: The type that floats are computed in. "fp16" is for GPUs.
        io: "fp32" turns fp16 inputs, outputs and states into fp32.
        image_io: "uint8" makes each image input and output [batch, height, width, channels] bytes, in RGB order.
        batch: Makes a model of one example take this many, or "any" number, on the first axis.
        keep: Only these outputs, in this order. A name may be that of an inner value of the source.
        target: The runtime whose kernels may be used. The default keeps to standard ONNX ops.
        opset: From 13 to 24. The model gets the IR version of its day.
        optimize: False converts one MIL op at a time, with no pass.

    Raises:
        Error: The file, the provider or an argument cannot be used.
    """
    return load_model(Request.of(locals()), checked_path(path))


def load_model(request: Request, path: Path) -> Model:
    is_interpreted = request.provider == "reference"
    provider = None if is_interpreted else providers.find(request.provider, request.provider_options)
    path = path / genai.MODEL if is_genai_folder(path) else path
    if is_onnx(path):
        if provider is None:
            raise UsageError(f"{path} is an ONNX model, and the reference interpreter runs MIL", hint="give the source")
        proto, record = open_converted(request, path)
        session = Session(path, provider, threads=request.threads, spins=True)
        return _in_runtime(session, record, model_files(path, proto))

    program = load_program(request, path)
    selected = compiler.select(program, request.function, request.shape, request.options)
    if provider is None:
        engine = ReferenceEngine(selected)
        return Model(Signature.of(selected), engine, program.files, _converse(find_decoder(selected), engine))
    with in_temporary_folder():
        return _convert_and_load(request, program, selected, provider)


def is_genai_folder(path: Path) -> bool:
    return os.path.isfile(path / genai.CONFIG)


def _in_runtime(session: Session, record: Record, files: list[Path]) -> Model:
    engine = RuntimeEngine(session, record)
    if record.options.format != "genai":
        return Model(record.signature, engine, files, _converse(record.decoder, engine))

    def converse() -> Conversation:
        from ..genai.files import context_length

        return GenaiConversation(session, record.signature, context_length(session.path.parent))

    return Model(record.signature, engine, files, converse)


def _converse(decoder: Decoder | None, engine: Engine) -> Callable[[], Conversation] | None:
    return functools.partial(DecoderConversation, decoder, engine.run) if decoder else None


def open_converted(request: Request, path: Path) -> tuple["onnx.ModelProto", Record]:
    """Refuses options that only a source can take, and data that is not the model's own."""
    proto, record = open_model(path)
    if request.options != Options() or request.shape or request.function not in (None, record.function):
        raise UsageError(f"{path} is already converted, so conversion options cannot apply", hint="give the source")
    if refusal := foreign_data(path, proto, record.data):
        raise refusal
    return proto, record


def _convert_and_load(request: Request, program: Program, function: Function, provider: Provider) -> Model:
    """The converted files are temporary, and last as long as the model."""
    folder, name = Path(tempfile.mkdtemp(prefix="mil2onnx-")), "model.onnx"
    try:
        written = compiler.write_models(request, program, {name: function}, folder, f"{name}.data")
        session = Session(folder / name, provider, threads=request.threads, spins=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    model = _in_runtime(session, written.records[name], program.files)
    weakref.finalize(model, _discard, session, folder)
    return model


def _discard(session: Session, folder: Path) -> None:
    session.close()
    shutil.rmtree(folder, ignore_errors=True)
