"""`convert`."""

from collections.abc import Mapping, Sequence

from ..compiler import Progress, Storage, silent
from ..errors import UsageError
from ..options import IO, NEWEST_OPSET, Batch, Format, ImageIO, Options, Precision, Target, Weights, kept_names
from ..report.conversion import Report, verification_error
from ..runtime import providers
from .arguments import Arrays, PathLike, Shapes, checked_tolerance, optional_path
from .checking import Check
from .extras import Extras
from .outputs import refuse_test_data
from .planning import Job
from .sources import Loader, source_path
from .writing import Writer


def convert(
    source: PathLike,
    output: PathLike,
    *,
    weights: Weights = "compact",
    precision: Precision = "fp32",
    io: IO = "source",
    image_io: ImageIO = "float",
    batch: Batch | None = None,
    keep: str | Sequence[str] | None = None,
    target: Target = "portable",
    opset: int = NEWEST_OPSET,
    format: Format = "source",
    tokenizer: PathLike | None = None,
    optimize: bool = True,
    verify: bool = True,
    inputs: Arrays | None = None,
    expected: Arrays | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    provider: str = "cpu",
    provider_options: Mapping[str, str] | None = None,
    function: str | None = None,
    shape: Shapes | None = None,
    weights_file: PathLike | None = None,
    random_weights: bool = False,
    single_file: bool = False,
    split_data: int | None = None,
    test_data: PathLike | None = None,
    reproducer: PathLike | None = None,
    progress: Progress | None = None,
) -> Report:
    """Convert a Core ML model to ONNX, and verify the result. Nothing is written under `output` unless both succeed.

    Args:
        source: MIL text, a .mlmodelc or .mlpackage folder, a .mlmodel, or a .zip or a folder that holds some.
        output: The .onnx file. Or a folder, where each model and function in the source gets a file.
        weights: How weights are stored and multiplied. The default is exact, and as small on disk as the source.
        precision: The type that floats are computed in. "fp16" is for GPUs.
        io: "fp32" turns fp16 inputs, outputs and states into fp32.
        image_io: "uint8" makes each image input and output [batch, height, width, channels] bytes, in RGB order.
        batch: Makes a model of one example take this many rows, or "any" number, on the first axis.
        keep: Only these outputs, in this order. A name may be that of an inner value of the source.
        target: The runtime whose kernels may be used. The default keeps to standard ONNX ops.
        opset: From 13 to 21, for older runtimes and tools. The model gets the IR version of its day.
        format: "genai" writes a stateful language model as a folder that onnxruntime-genai loads.
        tokenizer: For that format: the checkpoint's folder, with its tokeniser's files and special tokens.
        optimize: False converts one MIL op at a time, with no pass.
        verify: False skips verification.
        inputs: What to verify with: arrays by name, or an .npz file. Any that are left out are made up.
        expected: Outputs for those inputs that were recorded elsewhere, in the same form, to compare with too.
        seed: For the inputs that verification makes up.
        tolerance: Your own limit for an output's relative error, in place of the mode's. The model records it.
        provider: The execution provider to verify on: "cpu", "cuda", "openvino", ... or a full ONNX Runtime name.
        provider_options: That provider's own options.
        function: One function of a multifunction model. Otherwise its default, or all of them for a folder.
        shape: Fixes flexible inputs, such as {"audio": (1, 80, 3000)}.
        weights_file: Where the weights are, when they are not beside the program.
        random_weights: Stand in seeded values for missing weights, to try size and speed.
        single_file: Keep all tensors in the .onnx file, up to 2 GiB. Otherwise a large model gets a data file.
        split_data: Write the tensors in data files of at most this many bytes.
        test_data: A folder in which to save inputs and expected outputs, in the layout of ONNX's test data.
        reproducer: A file for the op at fault, if verification finds one, with its weights. Its inputs go beside it.
        progress: Called with a short description of each step as it starts.

    Raises:
        VerificationError: The model disagrees with the source, or nothing could be proved. It has the `report`.
        Error: Any other refusal.
    """
    options = Options(
        weights,
        precision,
        io,
        target,
        optimize,
        image_io,
        format=format,
        batch=batch,
        opset=opset,
        keep=kept_names(keep),
    )
    if (format == "genai") != (tokenizer is not None):
        raise UsageError('`format="genai"` and `tokenizer` go together', hint="give both, or neither")
    if format == "genai":
        from ..genai.writing import genai_options

        options = genai_options(options)
    refuse_test_data(test_data, options)
    storage = Storage(single_file, split_data)
    progress = progress or silent
    tolerance = checked_tolerance(tolerance)
    runtime = providers.find(provider, provider_options)
    check = Check(runtime, progress, inputs, expected, seed=seed, tolerance=tolerance)
    if not verify and any(value is not None for value in (expected, test_data, reproducer)):
        problem = "expected outputs, reproducers and test data need verification"
        raise UsageError(problem, hint="leave out `verify=False`")
    extras, checkpoint = Extras.of(test_data, reproducer), optional_path(tokenizer)
    writer = Writer(options, storage, check if verify else None, extras, progress, tolerance, checkpoint)
    job = Job(Loader(weights_file, random_weights, progress), writer, function, shape)

    report = job.run(source_path(source), output)
    if report.verified is False:
        raise verification_error(report)
    return report
