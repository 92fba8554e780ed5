"""What verification finds. These are facts, which `report/` puts into words."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..analysis.scores import Score
from ..analysis.tasks import Task
from ..mil.ir import Function, Op
from ..mil.sizes import Outline
from ..mil.types import Array, PortType
from ..runtime.session import Placement
from .compare.measure import Difference
from .limits import Tolerance

CauseCode: TypeAlias = Literal[
    "lowering", "pass", "provider", "model", "draws", "run", "rounding", "mismatch", "expected", "unproved"
]


class Cause(enum.Enum):
    """Why a trial or a model does not pass. Several causes share a `code`, which is what reports call them."""

    def __init__(self, code: CauseCode, meaning: str) -> None:
        self.code, self.meaning = code, meaning

    # One op is wrong. The first stands until `diagnose/blame.py` shows one of the others.
    MODEL = "model", "the file computes an op wrongly, and converting that op anew does not"
    LOWERING = "lowering", "the op is wrong when converted alone"
    LOWERING_AFTER_PASSES = "lowering", "the op is wrong when converted alone, in the form that the passes give it"
    LOWERING_OR_KERNEL = "lowering", "the op is wrong when converted alone, and onnx's evaluator cannot say why"
    KERNEL = "provider", "the op's nodes are right in onnx's evaluator, and wrong in ONNX Runtime"
    UNBLAMED = "mismatch", "the op cannot be converted alone, so whose fault it is stays open"
    PASS = "pass", "the reference's own result changes after a pass"
    PROVIDER = "provider", "the op is right on the CPU"
    RUNTIME_OPTIMIZER = "provider", "the op is right with ONNX Runtime's optimiser off"
    FP16_RANGE = "rounding", "the op's values leave the range of fp16"
    FP32_RANGE = "rounding", "the squares of the op's values leave the range of fp32"
    DRAWS = "draws", "a random op has the wrong distribution"

    # The model stops with an error.
    CRASH = "run", "ONNX Runtime stops on inputs that the source accepts"
    TOO_SMALL = "run", "ONNX Runtime stops on an input that is too small for one of the ops"

    # The outputs are past the limit, though no op is wrong.
    ROUNDING = "rounding", "rounding adds up"
    UNSTEADY = "rounding", "the reference itself differs about that much between fp32 and fp64"
    EXTREME = "rounding", "a mode that rounds coarsely is past its limit, on inputs that are unlike real ones"
    APPROXIMATION = "rounding", "later ops magnify the error of an op that the runtime approximates"
    NAN = "unproved", "the source makes a NaN on the way"
    OVERFLOW = "rounding", "a sum of the source overflows fp32 in one order of its terms, and not in another"
    FUSION = "provider", "the outputs are right on the CPU with ONNX Runtime's optimiser off"
    UNLOCATED = "mismatch", "far beyond rounding, from an error too small to show where it is made"
    FOREIGN = "mismatch", "the model is from another tool or has split activations, and cannot be looked into"

    # A language model's logits on a text, where no inner value is compared.
    TEXT = "model", "they are past the limit"
    TASK = "rounding", "in a lossy mode, they predict too differently"
    NO_LOGITS = "unproved", "the source gives none that are finite"

    ROW = "mismatch", "a classical model's answer for a row is not the source's"

    # No one trial is at fault.
    SIGNATURE = "mismatch", "the model has other inputs or outputs than the source"
    RECORDING = "expected", "the model agrees with the source, but not with recorded outputs"
    EXAMPLES = "mismatch", "the model agrees with the batched function, and that does not with the source"
    ONE_EXAMPLE_ONLY = "unproved", "no trial had examples that differ"
    NO_VALID_INPUTS = "unproved", "the source refuses every input that was made for it"
    RANGE_TOO_SMALL = "unproved", "the source runs only on sizes beyond those that it declares"
    DEFAULT_REFUSED = "unproved", "the source runs, but not on the sizes that it declares as its default"
    NO_EVIDENCE = "unproved", "the source's outputs are NaN, empty or constant"
    ALL_RANDOM = "unproved", "every output is random, and too costly to draw often"


class OutputStatus(enum.Enum):
    OK = enum.auto()
    FAILED = enum.auto()
    RANDOM = enum.auto()  # compared by its distribution
    # Agreeing with these proves nothing.
    ALL_NAN = enum.auto()
    CONSTANT = enum.auto()
    EMPTY = enum.auto()


class Baseline(enum.Enum):
    """What an output is compared with."""

    REFERENCE = enum.auto()
    EXPECTED = enum.auto()
    CORE_ML = enum.auto()


@dataclass(frozen=True)
class OutputResult:
    """One output, at its worst over the trials."""

    name: str
    status: OutputStatus
    difference: Difference | None  # None if its elements were never compared
    limit: float
    baseline: Baseline = Baseline.REFERENCE


@dataclass(frozen=True)
class ValueResult:
    """One value of the source, at its worst over the trials."""

    position: int  # counts the source's ops
    name: str
    op_kind: str | None  # None for an output
    error: float


# --- Failures. Each has a cause, and the facts that a message about it needs.


@dataclass(frozen=True)
class Reproducer:
    """A small function that shows a fault of the converter on these inputs. It holds weights of the source."""

    function: Function
    inputs: Mapping[str, Array]


@dataclass(frozen=True)
class OpFailure:
    """A failure that is located at one op."""

    cause: Cause
    trial: str  # its label
    op: Op
    difference: Difference
    fused: tuple[Op, ...]  # the other ops that the model computes together with this one
    pass_name: str | None = None
    reproducer: Reproducer | None = None


@dataclass(frozen=True)
class CrashFailure:
    """The model stops, at a node that does not lead back to an op."""

    trial: str  # its label
    message: str  # ONNX Runtime's
    cause: Cause = Cause.CRASH


@dataclass(frozen=True)
class OutputFailure:
    """An output is past its limit, and no op is wrong."""

    cause: Cause
    trial: str  # its label
    is_users: bool  # the trial has the inputs that the user gave
    output: str
    error: float
    origin: Op | None  # of the NaN, the overflow or the approximation that is the cause


@dataclass(frozen=True)
class TaskFailure:
    trial: str  # its label
    score: Score
    most_divergence: float
    cause: Cause = Cause.TASK


@dataclass(frozen=True)
class SignatureFailure:
    model_name: str
    role: Literal["input", "output"]
    name: str
    in_source: PortType | None
    in_model: Mapping[str, PortType]  # all that the model has in this role
    cause: Cause = Cause.SIGNATURE


@dataclass(frozen=True)
class RecordingFailure:
    output: OutputResult
    cause: Cause = Cause.RECORDING


@dataclass(frozen=True)
class NoValidInputs:
    attempts: int
    where: str | None  # of the first refusal
    message: str
    cause: Cause = Cause.NO_VALID_INPUTS


@dataclass(frozen=True)
class RangeTooSmall:
    shapes: Mapping[str, tuple[int, ...]]  # on which the source runs
    where: str | None  # of the first refusal
    message: str
    cause: Cause = Cause.RANGE_TOO_SMALL


@dataclass(frozen=True)
class DefaultRefused:
    shapes: Mapping[str, tuple[int, ...]]  # of the flexible inputs
    where: str | None
    message: str
    cause: Cause = Cause.DEFAULT_REFUSED


@dataclass(frozen=True)
class NoEvidence:
    outputs: Mapping[str, OutputStatus]  # those that prove nothing
    # Where an output is all NaN:
    nan_constants: tuple[str, ...] = ()
    first_nan: Op | None = None
    multiplies_by_infinity: bool = False  # that op does
    cause: Cause = Cause.NO_EVIDENCE


@dataclass(frozen=True)
class AllRandom:
    cause: Cause = Cause.ALL_RANDOM


@dataclass(frozen=True)
class ExampleFailure:
    """An example of a batch is not what the source gives for that example alone."""

    trial: str  # its label
    example: int
    output: str
    difference: Difference
    cause: Cause = Cause.EXAMPLES


@dataclass(frozen=True)
class OneExampleOnly:
    cause: Cause = Cause.ONE_EXAMPLE_ONLY


@dataclass(frozen=True)
class RowFailure:
    trial: str  # its label
    row: Mapping[str, object]
    # Both are None if the source refuses the row, and the model answers it.
    output: str | None
    difference: Difference | None
    cause: Cause = Cause.ROW


Failure: TypeAlias = (
    OpFailure
    | CrashFailure
    | OutputFailure
    | TaskFailure
    | SignatureFailure
    | RecordingFailure
    | NoValidInputs
    | RangeTooSmall
    | DefaultRefused
    | NoEvidence
    | AllRandom
    | ExampleFailure
    | OneExampleOnly
    | RowFailure
)


@dataclass(frozen=True)
class Allowance:
    """A way for a difference past a limit to pass. `judge/allowances.py` has them all."""

    name: str
    bound: str
    line: str  # of the report
    must_catch: str  # the test of a fault that it must not excuse


# Those that were used, each with the ops that it was used for, where its line names them.
Allowed: TypeAlias = dict[Allowance, tuple[Op, ...]]
# The inputs of a trial, and the reference's outputs.
Case: TypeAlias = tuple[dict[str, Array], dict[str, Array]]


@dataclass(frozen=True)
class Reach:
    """How much of an input's range the trials that passed have covered. A size or a bound that is None is unknown."""

    name: str
    flexible_axes: tuple[int, ...]
    least_sizes: tuple[int, ...]
    largest_sizes: tuple[int, ...]
    allowed_sizes: Outline
    # For an input that holds indices, positions or other counts:
    least_value: int | None
    largest_value: int | None
    allowed_value: int | None


@dataclass(frozen=True)
class Sensitivity:
    """What rounding every inner fp16 value does to the reference's own outputs."""

    trial: str  # its label
    output: str  # the one that moves most
    error: float
    first_op: Op | None  # the first whose result moves by more than rounding, among those that were compared


@dataclass(frozen=True)
class TaskResult:
    output: str
    task: Task
    score: Score
    is_on_own_text: bool
    is_on_prompt: bool = False


@dataclass(frozen=True)
class ExampleCoverage:
    """How a batched model compares with calls of the source on one example each."""

    batch_sizes: tuple[int, ...]  # of the trials that passed
    compared: int  # examples
    error: float  # the largest
    has_ties: bool  # an example was past the limit only for a near tie
    random_outputs: tuple[str, ...]  # which cannot be compared


@dataclass(frozen=True)
class RowCoverage:
    """What the rows of a classical model have reached."""

    rows: int
    refused_rows: int  # besides those: both engines refused them
    leaves: int
    leaves_reached: int
    categories: int
    categories_reached: int


@dataclass(frozen=True)
class Coverage:
    """What the agreement with the reference rests on, and what it leaves out."""

    passed_trials: int
    inner_values: int = 0
    allowed: Allowed = field(default_factory=dict)
    set_aside: tuple[tuple[str, Allowance], ...] = ()  # by the label of the trial
    stood_in_for: tuple[str, ...] = ()  # the outputs that varied only when inner values had stand-ins
    has_random_ops: bool = False
    rarely_drawn: tuple[str, ...] = ()  # random values whose distribution is not tested
    hides_inner_values: bool = False  # the provider would not give them
    hides_layers: bool = False  # it would not run them on made-up operands
    has_untried_sizes: bool = False  # the model is flexible, and passed at one size only
    reaches: tuple[Reach, ...] = ()
    own_tokens: int = 0  # of the text that the model wrote and passed on
    prompt_tokens: int = 0  # of the text that starts with the user's prompt
    is_by_task: bool = False  # a lossy language model was judged over a whole text, and by no single call
    sensitivity: Sensitivity | None = None
    cases: tuple[Case, ...] = ()  # that any device can be held to
    genai_context: int | None = None  # of a folder for genai, whose last positions were tried
    examples: ExampleCoverage | None = None
    rows: RowCoverage | None = None


@dataclass(frozen=True)
class Result:
    provider: str
    tolerance: Tolerance
    failure: Failure | None
    coverage: Coverage | None = None  # set if the model agrees with the reference, whatever a recording says
    trials: tuple[str, ...] = ()  # their labels
    outputs: tuple[OutputResult, ...] = ()
    values: tuple[ValueResult, ...] = ()
    placement: Placement | None = None
    tasks: tuple[TaskResult, ...] = ()
