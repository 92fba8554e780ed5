"""Forms that avoid a provider's fault. docs/maintainers/runtimes.md has a table of `WORKAROUNDS`."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..mil.ir import Value
from ..mil.signature import Port
from ..mil.trace import producer, source_of
from .graph import Graph, Node, Tensor
from .helpers.arithmetic import scaled, shifted
from .helpers.trigonometry import SPELLED_OUT
from .helpers.views import flipped, padded

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Workaround:
    """Call it to mark the function that carries it out."""

    form: str
    provider: str
    versions: str  # where the fault was seen
    fault: str
    test: str  # the op case, or the test function, that has this form. `tests/runtimes` runs the cases on each provider
    function: str | None = None

    def __post_init__(self) -> None:
        WORKAROUNDS.append(self)

    def __call__(self, function: Function) -> Function:
        self.function = function.__name__
        return function


WORKAROUNDS: list[Workaround] = []
_OPENVINO, _WEBGPU, _EVERY = "OpenVINO", "WebGPU", "Every provider"
_LONGEST_RUN = 256
_MOST_GUMBEL_DRAWS = 64  # each takes a random number for every class


@Workaround(
    form="Unused inputs come last",
    provider=_OPENVINO,
    versions="1.24",
    fault="Drops them and binds the rest by position, so the others get the wrong data",
    test="test_unused_inputs_come_last",
)
def put_unused_inputs_last(inputs: list[Port], used: Container[str]) -> None:
    inputs.sort(key=lambda port: port.name not in used)


@Workaround(
    form="A Loop carries a spare `uint64`",
    provider=_OPENVINO,
    versions="1.24",
    fault="Refuses most loops, and is wrong on one that makes no pass",
    test="while_loop-0",
)
def loop(
    g: Graph, operands: Sequence[Tensor | None], inputs: list[Tensor], body: Callable[[Graph], list[Tensor]]
) -> list[Tensor]:
    """ONNX's Loop. OpenVINO lacks the type, so it leaves the Loop to ONNX Runtime and takes the ops of the body."""
    spare, carried = g.variable("uint64", ()), len(inputs) - 2

    def with_spare(inner: Graph) -> list[Tensor]:
        results = body(inner)
        return [*results[: carried + 1], spare, *results[carried + 1 :]]

    graph = g.subgraph([*inputs, spare], with_spare)
    results = g.node("Loop", [*operands, g.const(0, "uint64")], [out.dtype for out in graph.outputs[1:]], body=graph)
    return results[:carried] + results[carried + 1 :]


@Workaround(
    form="A Loop's trip count is gathered from a shape",
    provider=_WEBGPU,
    versions="1.31, in browsers",
    fault="Never ends a Loop whose count comes from a Squeeze",
    test="lstm-clip-flexible",
)
def trip_count(g: Graph, sequence: Tensor) -> Tensor:
    length = sequence.sizes[0]
    return g.Gather(g.Shape(sequence), 0) if length is None else g.const(length, "int64")


@Workaround(
    form="A sparse weight's values are counted in runs of 256",
    provider=_WEBGPU,
    versions="1.31",
    fault="CumSum takes time with the square of its length",
    test="test_packed_expands_nothing_at_load",
)
def sums_before(g: Graph, counts: Tensor, length: int) -> Tensor:
    """For each of a column's `length` numbers, the sum of those before it."""
    runs = g.Reshape(counts, [-1, math.gcd(length, _LONGEST_RUN)])
    before_run = g.CumSum(g.ReduceSum(runs, [1], keepdims=1), 0, exclusive=1)
    return g.Reshape(g.Add(g.CumSum(runs, 1, exclusive=1), before_run), [-1, 1])


@Workaround(
    form="A Loop's results are declared",
    provider=_OPENVINO,
    versions="1.24",
    fault="Needs their rank, which ONNX does not infer",
    test="while_loop-nested",
)
def results_to_declare(node: Node) -> list[Tensor]:
    if node.op_type != "Loop":
        return []
    carried = zip(node.outputs, node.attributes["body"].inputs[2:], strict=False)
    return [Tensor(name, variable.dtype, variable.shape) for name, variable in carried]


@Workaround(
    form="An LSTM with peepholes is a Loop",
    provider=_OPENVINO,
    versions="1.24",
    fault="Ignores the peepholes",
    test="lstm-peephole",
)
def lstm_needs_a_loop(peepholes: Sequence[Tensor | None]) -> bool:
    return any(peepholes)


@Workaround(
    form="Log-sum-exp subtracts the maximum first",
    provider=_OPENVINO,
    versions="1.24",
    fault="Overflows from 89",
    test="reduce_log_sum_exp",
)
def log_sum_exp(g: Graph, x: Tensor, axes: list[int], keep_dims: bool) -> Tensor:
    peak = g.ReduceMax(x, axes, keepdims=1)
    peak = g.Where(g.Less(g.Abs(peak), g.like(x, math.inf)), peak, g.like(x, 0))
    rest = g.ReduceLogSumExp(g.Sub(x, peak), axes, keepdims=int(keep_dims))
    return g.Add(rest, peak if keep_dims else g.Squeeze(peak, axes))


@Workaround(
    form="A maximum or minimum over axes is NaN where the sum of magnitudes is",
    provider=_EVERY,
    versions="1.32",
    fault="Drops a NaN, depending on its place",
    test="reduce_max-nan",
)
def keep_nan(g: Graph, extreme: Tensor, x: Tensor, axes: list[int], keep_dims: bool) -> Tensor:
    total = g.ReduceSum(g.Abs(x), axes, keepdims=int(keep_dims))
    return g.Where(g.Less(g.like(x, -1), total), extreme, total)


@Workaround(
    form="Floats are compared with Less and Equal in place of Greater and GreaterOrEqual",
    provider=_OPENVINO,
    versions="1.24, with AVX-512",
    fault="Takes a NaN for greater than any number",
    test="greater_equal",
)
def greater(g: Graph, x: Tensor, y: Tensor, *, or_equal: bool) -> Tensor:
    return g.Or(g.Less(y, x), g.Equal(x, y)) if or_equal else g.Less(y, x)


@Workaround(
    form="A hard sigmoid with a slope or an offset of 0 is a Clip",
    provider=_OPENVINO,
    versions="1.24",
    fault="Uses the default in place of a 0",
    test="sigmoid_hard-no_offset",
)
def hard_sigmoid(g: Graph, x: Tensor, alpha: float, beta: float) -> Tensor:
    if alpha and beta:
        return g.HardSigmoid(x, alpha=alpha, beta=beta)
    return g.Clip(shifted(g, scaled(g, x, alpha), beta), g.like(x, 0), g.like(x, 1))


@Workaround(
    form="The length of a float range passes through Relu",
    provider=_OPENVINO,
    versions="1.24",
    fault="Range counts up to the magnitude of a negative limit",
    test="range_1d-open_empty",
)
def range_length(g: Graph, steps: Tensor) -> Tensor:
    return g.Relu(steps)


@Workaround(
    form="Boxes are reshaped to the shape that they have",
    provider=_OPENVINO,
    versions="1.24",
    fault="Refuses suppression unless it sees that a box has four numbers",
    test="non_maximum_suppression-limited",
)
def with_four_coordinates(g: Graph, boxes: Tensor) -> Tensor:
    return g.Reshape(boxes, [0, 0, 4])


# The pass `reassociate_late` builds this one.
Workaround(
    form="The If that orders attention's products tests with Less",
    provider=_OPENVINO,
    versions="1.24",
    fault="Splits the model at a LessOrEqual, and was then wrong on a Whisper decoder. The cause is not known, so "
    "verify any model that it splits",
    test="test_flexible_queries_choose_their_order",
)


@Workaround(
    form="A backward slice is a flip, then a forward slice",
    provider=_WEBGPU,
    versions="1.32",
    fault="Ignores the start",
    test="slice_by_index-3:0:-2",
)
def before_backward_slice(g: Graph, x: Tensor, axis: int) -> Tensor:
    return flipped(g, x, [axis])


@Workaround(
    form="A Conv with 6, 9, 15, ... input channels gets zero channels, unless the target is for the CPU alone",
    provider=_WEBGPU,
    versions="1.32",
    fault="Is wrong where it reads several threes of channels and writes fours",
    test="conv-6_channels",
)
def with_channels_in_fours(g: Graph, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    outputs, inputs, *kernel = weight.sizes
    if not g.options.runtime.is_for_every_provider or outputs is None or inputs is None:
        return x, weight
    if outputs % 4 or inputs % 3 or inputs == 3 or len(kernel) > 2:
        return x, weight
    before, after = [0] * (x.rank - 1), [-inputs % 4] + [0] * len(kernel)
    return padded(g, x, before, after), padded(g, weight, before, after)


@Workaround(
    form="Tan, Asin, Acos, Atan, Sinh, Cosh and Atanh are spelled out in other ops",
    provider="CUDA",
    versions="1.32",
    fault="Leaves them to the CPU",
    test="atan",
)
def spelled_out(g: Graph, kind: str, x: Tensor) -> Tensor:
    with g.in_fp32():
        return SPELLED_OUT[kind](g, x)


@Workaround(
    form="An L2 pool is an average of squares",
    provider="CUDA",
    versions="1.32",
    fault="Leaves LpPool to the CPU",
    test="l2_pool",
)
def l2_from_average(g: Graph, x: Tensor, count: int, average: Callable[[Tensor], Tensor]) -> Tensor:
    with g.in_fp32():
        return g.Sqrt(scaled(g, average(g.Mul(x, x).shaped(x.shape)), count))


@Workaround(
    form=f"Up to {_MOST_GUMBEL_DRAWS} draws of a class are each an ArgMax over Gumbel noise",
    provider="CUDA",
    versions="1.32",
    fault="Leaves Multinomial to the CPU",
    test="random_categorical-default",
)
def drawn_classes(g: Graph, logits: Tensor, count: int, seed: float | None) -> Tensor:
    """[rows, count], from [rows, classes]."""
    if count > _MOST_GUMBEL_DRAWS:
        return g.Multinomial(logits, sample_size=count, seed=seed, dtype="int32")
    with g.in_fp32():
        scores = g.Expand(g.Unsqueeze(g.LogSoftmax(logits, axis=1), [1]), [1, count, 1])
        # Neither 0 nor 1, whose noise is infinite.
        draws = g.Clip(g.RandomUniformLike(scores, seed=seed), g.like(logits, 2**-25), g.like(logits, 1 - 2**-24))
        return g.ArgMax(g.Sub(scores, g.Log(g.Neg(g.Log(draws)))), axis=2, keepdims=0)


@Workaround(
    form="A Pad before a pool lists its axes, or before opset 18 is followed by a Reshape",
    provider=_EVERY,
    versions="1.31 and later",
    fault="Folds a Pad of zeros into the pool, whose own padding differs",
    test="pad-then_max_pool",
)
def keep_pad_apart(g: Graph, pool_input: Tensor) -> None:
    name = pool_input.name
    pad = next((node for node in reversed(g.nodes) if name in node.outputs), None)
    # Only a Pad without a value: OpenVINO takes the value for 0 once there are axes.
    if pad is not None and pad.op_type == "Pad" and len(pad.inputs) == 2:
        pad.inputs = [*pad.inputs, "", g.const(range(pool_input.rank), "int64").name]


@Workaround(
    form="Indices from a Range are cast before a Gather",
    provider=_EVERY,
    versions="1.32",
    fault="Turns the two into a Slice, which reads a negative limit as a place from the end",
    test="gather-of_a_range",
)
def gathered_indices(g: Graph, indices: Tensor, source: Value) -> Tensor:
    is_range = producer(source_of(source, "cast", "identity"), "range_1d")
    return g.cast(indices, "int64") if is_range else indices


@Workaround(
    form="Uneven padding that an average counts is a Pad",
    provider="CPU",
    versions="1.23",
    fault="Divides by the wrong count",
    test="avg_pool-image",
)
def average_can_count(pads: Sequence[int]) -> bool:
    return len(set(pads)) == 1


@Workaround(
    form="A band of int32 or bool is cut in int64",
    provider="CPU",
    versions="1.20 and earlier",
    fault="Has no Trilu for int32, nor in 1.16 for bool",
    test="band_part-int32",
)
def for_trilu(g: Graph, x: Tensor) -> Tensor:
    return g.cast(x, "int64") if x.dtype in ("int32", "bool") else x


@Workaround(
    form="Random numbers are drawn in standard form, then scaled",
    provider="CPU",
    versions="1.32",
    fault="Ends the process on a `scale` of 0, or a `low` above `high`",
    test="random_normal-no_spread",
)
def from_standard_draws(g: Graph, draws: Tensor, scale: float, offset: float) -> Tensor:
    return shifted(g, scaled(g, draws, scale), offset)


@Workaround(
    form="Attention's mask is made smaller by one step",
    provider="CPU",
    versions="1.32",
    fault="Gives zeros where a query's mask is the lowest float throughout, in place of the mean of the values",
    test="test_a_query_that_sees_nothing_gets_the_mean",
)
def mask_above_the_lowest(g: Graph, mask: Tensor) -> Tensor:
    return scaled(g, mask, 1 - 2.0**-24)
