"""`load`."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import compiler
from ..errors import UsageError
from ..mil.ir import Function, Program
from ..mil.signature import Signature
from ..options import IO, NEWEST_OPSET, Batch, ImageIO, Options, Precision, Target, Weights, kept_names
from ..runtime import providers
from ..runtime.fingerprint import foreign_data
from ..runtime.providers import Provider
from ..runtime.record import model_files, open_model
from ..runtime.session import Session
from ..sniff import is_onnx
from ..write.system import in_temporary_folder
from .arguments import PathLike, Shapes, checked_path
from .engines import ReferenceEngine, RuntimeEngine
from .model import Model
from .sources import Loader, already_converted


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
    opset: int = NEWEST_OPSET,
    optimize: bool = True,
) -> Model:
    """Load a converted model, or a source, which is converted on the way without verification.

    The keywords from `function` on are for a source.

    Args:
        path: A converted model, or a source in any form that `convert` takes.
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
        batch: Makes a model of one example take this many rows, or "any" number, on the first axis.
        keep: Only these outputs, in this order. A name may be that of an inner value of the source.
        target: The runtime whose kernels may be used. The default keeps to standard ONNX ops.
        opset: From 13 to 21, for older runtimes and tools. The model gets the IR version of its day.
        optimize: False converts one MIL op at a time, with no pass.

    Raises:
        Error: The file, the provider or an argument cannot be used.
    """
    path = checked_path(path)
    options = Options(
        weights, precision, io, target, optimize, image_io, batch=batch, opset=opset, keep=kept_names(keep)
    )
    runtime = None if provider == "reference" else providers.find(provider, provider_options)
    if is_onnx(path):
        if runtime is None:
            raise UsageError(f"{path} is an ONNX model, and the reference interpreter runs MIL", hint="give the source")
        proto, record = open_model(path)
        if options != Options() or shape or function not in (None, record.function):
            raise already_converted(path)
        if refusal := foreign_data(path, proto, record.data):
            raise refusal
        session = Session(path, runtime, threads=threads, spins=True)
        return Model(record.signature, RuntimeEngine(session, record), model_files(path, proto))

    program = Loader(weights_file, random_weights).load_only(path)
    selected = compiler.select(program, function, shape, options)
    if runtime is None:
        return Model(Signature.of(selected), ReferenceEngine(selected), program.files)
    with in_temporary_folder():
        return _convert_and_load(program, selected, options, runtime, threads)


def _convert_and_load(
    program: Program, function: Function, options: Options, provider: Provider, threads: int | None
) -> Model:
    """The converted files are temporary, and last as long as the model."""
    folder, name = Path(tempfile.mkdtemp(prefix="mil2onnx-")), "model.onnx"
    try:
        written = compiler.write_models(program, {name: function}, options, folder, f"{name}.data")
        session = Session(folder / name, provider, threads=threads, spins=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    record = written.records[name]
    model = Model(record.signature, RuntimeEngine(session, record), program.files)
    weakref.finalize(model, _discard, session, folder)
    return model


def _discard(session: Session, folder: Path) -> None:
    session.close()
    shutil.rmtree(folder, ignore_errors=True)
