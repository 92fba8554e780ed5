"""`convert`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import UsageError
from ..options import DestinationName, Request, Target, Weights
from ..options.types import IO, Arrays, Batch, Fit, Format, ImageIO, PathLike, Precision, Progress, Shapes
from ..report.conversion import Report, verification_error
from ..runtime import providers
from .checking import with_prompt_tokens
from .planning import convert_all
from .sources import source_path


def convert(
    source: PathLike,
    output: PathLike,
    *,
    destination: DestinationName | None = None,
    weights: Weights | None = None,
    precision: Precision | None = None,
    io: IO | None = None,
    image_io: ImageIO | None = None,
    fit: Fit | None = None,
    batch: Batch | None = None,
    keep: str | Sequence[str] | None = None,
    target: Target | None = None,
    opset: int | None = None,
    format: Format = "source",
    tokenizer: PathLike | None = None,
    prompt: str | None = None,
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
        destination: Where the model is going. It sets those of the next options that are None, and the report says how.
        weights: How weights are stored and multiplied. The default, "compact", is exact and small.
        precision: The type that floats are computed in: "fp32" by default, or "fp16" for GPUs.
        io: "fp32" turns fp16 inputs, outputs and states into fp32. By default they are as in the "source".
        image_io: "uint8" makes each image input and output [batch, height, width, channels] bytes, in RGB order.
        fit: Each image input takes such bytes of any height and width, and the model fits them to its own size.
        batch: Makes a model of one example take this many, or "any" number, on the first axis.
        keep: Only these outputs, in this order. A name may be that of an inner value of the source.
        target: The runtime whose kernels may be used. The default keeps to standard ONNX ops.
        opset: From 13 to 24, and 21 by default. From 23, attention, RoPE and RMS norms are ONNX's own ops.
        format: "genai" writes a language model with a KV cache as a folder that onnxruntime-genai loads.
        tokenizer: For that format, or a prompt: the checkpoint's folder, with its tokeniser and special tokens.
        prompt: A text to verify a language model on. `weights="int8"` is calibrated on it too.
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
    request = with_prompt_tokens(Request.of(locals()))
    if fit is not None:
        request = replace(request, options=replace(request.options, fit=fit, image_io="uint8"))
        if image_io == "float":
            raise UsageError("a model that fits pictures takes them as bytes", hint="leave out `image_io`")
    if (format == "genai" or prompt is not None) != (tokenizer is not None):
        raise UsageError('`tokenizer` goes with `format="genai"` or `prompt`', hint="give both, or neither")
    if format == "genai":
        from ..genai.writing import genai_options

        request = replace(request, options=genai_options(request.options))
    providers.find(provider, provider_options)  # one that is missing is refused before any work
    report = convert_all(request, source_path(source), output)
    if report.verified is False:
        raise verification_error(report)
    return report
