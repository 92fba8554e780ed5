"""Every limit and budget of verification, and its reason. Errors are relative L2 distances unless said otherwise."""

from dataclasses import dataclass, replace

from ..options import Options
from ..runtime.providers import CPU, Provider

# --- How far a model may be from the reference

# A few units in the last place of fp32, as a sum or a library function is off by.
FP32_ROUNDING = 1e-6
# Absolute: what is left of a sum that should cancel. It is allowed only once no op is found wrong.
NEAR_ZERO = 1e-6


@dataclass(frozen=True)
class Tolerance:
    limit: float  # for an output
    op_limit: float  # for one op, given the operands that the model itself computed
    rounding: float  # the relative size of the noise that stands in for the mode's rounding
    is_lossy: bool
    near_zero: float = NEAR_ZERO
    is_users: bool = False  # the user chose `limit`
    other_ops: "Tolerance | None" = None  # for the ops that a mode of integer products leaves as they are

    @property
    def suspect_limit(self) -> float:
        """What is left of an error of `op_limit` some ops later, where it has mixed with values that are right."""
        return self.op_limit / 5


# Rounding decompressed weights to fp16 moves a large model's outputs by 1e-3, and one broken softmax by 5e-3 or more.
EXACT_ON_CPU = Tolerance(limit=2e-3, op_limit=5e-5, rounding=FP32_ROUNDING, is_lossy=False)
# By default, CUDA multiplies fp32 matrices with a 10-bit mantissa.
EXACT_ELSEWHERE = Tolerance(limit=2e-3, op_limit=2e-3, rounding=1e-4, is_lossy=False)
# Each op rounds to 11 bits, and a deep network adds up hundreds of such errors.
FP16 = Tolerance(limit=2e-2, op_limit=2e-2, rounding=1e-3, is_lossy=True)
# There an op adds up in fp32, and only its operands and its result are rounded.
FP16_ON_CPU = replace(FP16, op_limit=5e-3)
# Activations are rounded to 8 bits of their range, so one outlier makes a single layer much worse than the whole.
INTEGER = Tolerance(limit=3e-2, op_limit=0.2, rounding=1e-2, is_lossy=True)


def tolerance(options: Options, provider: Provider, limit: float | None = None) -> Tolerance:
    """The user's own `limit` is for the outputs. Those for one op stay as they are."""
    usual = _usual_tolerance(options, provider)
    if limit is None:
        return usual
    return replace(usual, limit=limit, near_zero=usual.near_zero * min(1, limit / usual.limit), is_users=True)


def _usual_tolerance(options: Options, provider: Provider) -> Tolerance:
    exact, fp16 = (EXACT_ON_CPU, FP16_ON_CPU) if provider.name == CPU else (EXACT_ELSEWHERE, FP16)
    of_floats = fp16 if options.precision == "fp16" else exact
    return of_floats if options.mode.is_exact else replace(INTEGER, other_ops=of_floats)


# The outputs of a program in fp16 may have been recorded on a device that rounds every value.
FP16_RECORDING_LIMIT = FP16.limit
# Absolute: runtimes may flush smaller inner values to zero.
SUBNORMAL = 1e-36
# A mask's huge numbers would hide any error beside them, so the other elements are also measured alone. Huge means
# MASK_GAP times any other element, and about LEAST_MASK below zero or SURE_MASK either way.
MASK_GAP = 8
LEAST_MASK = 64
SURE_MASK = 1024
# The others count as having at least this root mean square: they may be nothing but the rounding of the huge ones.
LEAST_UNMASKED = 0.05

# --- How many trials. Work counts the elements that the reference touches: unlike a clock, it leads to the same trials
# on every machine.

# About half a second of the reference.
CHEAP_WORK = 2e8
# What starting one op costs.
OP_WORK = 30_000
# A matrix product does this many multiply-adds in the time that another op takes for one element.
TERMS_PER_ELEMENT = 32
# The length that the sums of a `matmul` are taken to have, since it may not be declared.
MATMUL_TERMS = 64
# For each candidate box and each that survives suppression. A near tie has both engines compare them several times.
PAIR_WORK = 4
# After this much in a batch, no trial is added for variety's sake.
VARIETY_WORK = 5 * CHEAP_WORK
# After this much in one trial, a second is not added just to make a constant output vary.
PATIENCE_WORK = 50 * CHEAP_WORK
# After this much and two trials, none is added even to find inputs that prove something.
MOST_BATCH_WORK = 200 * CHEAP_WORK
# A further batch follows only when trials were set aside and the rest prove nothing. These end that search.
MOST_BATCHES = 3
MOST_WORK = 4 * MOST_BATCH_WORK
# A first call, a call that reads what it wrote, and one that shows whether both writes were kept.
STATE_STEPS = 3

# --- Made-up inputs

# For an integer with no known use. It could be a count of loop trips or a size, so it stays small.
LARGEST_INTEGER = 100
# The shares of its range that an index uses, in turn, when the source has a bound that its uses do not show.
REACHES: tuple[float, ...] = (1.0, 0.1, 0.0)
# Any other integer keeps this share of its range at the least, so that it still varies.
LEAST_INTEGER_REACH = 0.1
# One of several shapes that the source refuses in this many styles is given up. One refusal may be the values' fault.
MOST_REFUSALS = 2
# After this much work on inputs that the source refused, no more are made up.
MOST_WASTED_WORK = 100 * CHEAP_WORK
# In deviations: an extreme input has an element this far out on each side.
TAIL = 3
# Lengths to aim at, from a short sentence to seconds of audio: a front end may need a whole window to give anything.
TARGET_SIZES = (16, 64, 256, 2048, 16384, 65536)
# Other shapes than the first may have this many elements, or this multiple of the first's, to stay within memory.
MOST_INPUT_ELEMENTS = 1 << 22
MOST_INPUT_GROWTH = 4
# Another shape may cost this much work, or this multiple of the largest trial so far.
SHAPE_WORK = 10 * CHEAP_WORK
MOST_WORK_GROWTH = 3
# Beyond this length, attention makes the cost grow with its square.
QUADRATIC_LENGTH = 256
# To bound its time, tracing the uses of an input stops at this many values, and reads no larger constant.
MOST_TRACED_VALUES = 2000
MOST_TRACED_ELEMENTS = 1 << 20
# A loop whose end depends on made-up values is given up after this many trips, plus the length of the longest input.
MOST_TRIPS = 2000

# --- Stand-ins for the last inner values that vary, where an output does not

# Each is uniform in one of these, in turn: scores and boxes, logits, and then values beyond any usual threshold.
STAND_IN_RANGES = ((0, 1), (0, 1), (0, 1), (0, 16), (-16, 16), (-16, 16), (-1024, 1024), (-1024, 1024))
# They go on until every output has varied, and this many are used at the least.
LEAST_STAND_INS = 3

# --- The far end of sizes and integers

# For an axis with no upper bound. fp16 cannot count this far.
FAR_SIZE = 4099
# For an integer with no known bound that becomes a float, such as a rotary position. It still fits int16 and fp16.
FAR_POSITION = 32767
# The share of a known bound to try, and the most to give an integer without one. Each pair is for a source that refuses
# the one before. fp32 cannot hold the first two.
FAR_INTEGERS = ((1.0, 2**30 - 1), (1.0, 2**24 + 1), (1.0, FAR_POSITION), (0.9, FAR_SIZE), (0.45, 257))
# One such trial may cost this much work, plus this multiple of all the others, and hold a value of this many bytes.
FAR_WORK = 5 * CHEAP_WORK
FAR_WORK_GROWTH = 2
FAR_BYTES = 128 << 20
# Of the long shapes that are affordable.
MOST_FAR_ATTEMPTS = 2

# --- Language models, and what outputs are for

# The length of a text, and of a short one, such as the slower reference writes a token at a time.
TEXT_TOKENS = 64
TYPICAL_TOKENS = 16
# A model that takes one token at a time is compared on this many.
TEXT_STEPS = 8
# After the text, a call takes this many that are random.
RANDOM_TOKENS = 7
# Below 1, a text keeps to likely words. At 0 it would soon repeat itself.
TEXT_TEMPERATURE = 0.7
# What writing may cost, where a call costs about as much as a trial. It gets some calls whatever they cost, and more
# of the converted model's.
TEXT_WORK = 20 * CHEAP_WORK
LEAST_TEXT_CALLS = 2
LEAST_MODEL_PASSES = 6
# If later tokens move the first position's logits by more than this, the model does not predict the next token.
MOST_LOOKAHEAD = 0.1
# A layer with this many outputs, and more than twice its inputs, scores a vocabulary or a part of one.
LEAST_VOCABULARY = 1000
# A shorter normalised vector is more likely a direction or a rotation than an embedding.
LEAST_EMBEDDING = 8
# For `typical_inputs`: how many sets, the work after which it adds none, and the least size that it prefers for a
# flexible axis.
MOST_TYPICAL_SETS = 9
TYPICAL_WORK = 5 * CHEAP_WORK
LEAST_TYPICAL_SIZE = 16

# --- Memory

# When the inputs and states have more elements than this, each large one repeats a few rows along its longest axis.
# Their number is prime, so that no two layers or heads are alike.
MOST_UNPATTERNED = 1 << 23
PATTERN_ROWS = 127
# An output is kept as its differences from such a pattern, if it has no more than this share of them.
MOST_PATCHED_SHARE = 1 / 6

# The inner values that are kept from one run, and from all the trials of a batch.
TRIAL_BYTES = 160 << 20
BATCH_BYTES = 224 << 20
# A value that only moves or updates more elements than this, as from a cache, is not kept.
MOST_MOVED_ELEMENTS = 1 << 18
# What each trial keeps so that a near tie needs no second run of the whole reference.
FRONTIER_BYTES = 32 << 20
# The inputs and outputs that the result holds for test data, beyond those of the first trial.
CASE_BYTES = 256 << 20
# Each is an output of a session, which takes time to build however small it is.
MOST_INNER_VALUES = 2048
# A value with several users, such as a residual stream, separates what is before it from what is after. It is this many
# times as likely to be kept.
SHARED_VALUE_PRIORITY = 8

# --- When to search for a wrong op although the outputs agree

# Beyond this much work, a model is searched at most once, and only for an error above LARGE_MODEL_SUSPICION: a deep
# model's own rounding passes the limit for one op.
LARGE_WORK = 20 * CHEAP_WORK
LARGE_MODEL_SUSPICION = 1e-4
# Rounding builds up along a network, and a fault comes all at once. An error this many times all before it is suspect.
JUMP = 8
# Beyond CHEAP_WORK, only this many of the worst values are searched, and this many inside each one's slice.
MOST_SUSPECTS = 6
MOST_NESTED_SUSPECTS = 2

# --- What rounding can explain. The reference is run again with noise, in pairs of opposite sign.

# An element's error is explained up to this multiple of what the noise did to it, and so is an output's. A few runs do
# not find the worst case.
NOISE_MARGIN = 4
# An op is wrong when more than this share of its error is unexplained. Noise misses some elements by chance.
MOST_UNEXPLAINED = 0.3
# An output's error beyond this multiple of the noise is not called rounding, even when no wrong op is found.
FAR_BEYOND_NOISE = 50
# Pairs for one op. Chance does not average out over a result of up to SMALL_RESULT elements, which gets more.
OP_NOISE_PAIRS = 2
SMALL_RESULT = 64
SMALL_RESULT_NOISE_PAIRS = 6
# Pairs for a whole model within CHEAP_WORK. A larger one gets one.
MODEL_NOISE_PAIRS = 3
# The absolute error of an approximated op, as a share of the mode's rounding.
APPROXIMATION_SHARE = 1 / 4
# Runtimes stop an exponential short of the smallest numbers.
SMALLEST_EXPONENTIAL = 1e-37
# A sum of more terms than this drifts, if it is added one by one, by this share of a unit in the last place for each.
LONG_SUM = 256
DRIFT_PER_TERM = 1 / 8
# A norm divides that drift in its mean by its deviation. This bounds the factor, which a constant makes infinite.
MOST_NORM_AMPLIFICATION = 1e3

# A trial is the source's fault only if the model's error is at most this multiple of the reference's own, in fp32
# against fp64. A runtime may add a sum up in a worse order than NumPy.
UNSTEADY_MARGIN = 10
# Within CHEAP_WORK, that is measured on this many more inputs.
UNSTEADY_SAMPLES = 3

# --- NaN, overflow and blame

# An element is reached by a NaN if it changes when one of these stands in the NaN's place.
NAN_STAND_INS = (0.0, 1e30, -1e30)
# A few squares of this overflow fp32.
LARGEST_SQUARED = 1e18
# onnx's own evaluator has loops in Python, so it gets no slice whose inputs have more elements.
MOST_EVALUATED_ELEMENTS = 1 << 16

# --- Rounding every inner fp16 value, as a device may

# It is reported where it moves an output by more than this, which is what the same rounding is allowed in a model.
FP16_SENSITIVITY = FP16.limit
# It takes another run of the reference, so a costlier trial goes without. Further ones get CHEAP_WORK together.
SENSITIVITY_WORK = 40 * CHEAP_WORK

# --- Random ops

# The chance that one test of a distribution fails a right model.
FALSE_ALARM_RATE = 1e-9
# At that rate, this many samples show a difference of 3% between two cumulative distributions.
DRAW_SAMPLES = 20_000
# These bound the time that drawing takes.
MOST_DRAW_RUNS = 500
MOST_DRAW_WORK = 1e9
# With fewer samples, even a very wrong distribution would pass, so the result says that the value was not tested.
LEAST_DRAW_SAMPLES = 100

# --- Batches

# Of a model that takes any number of rows, in most trials: the fewest that can be mixed up.
ROWS = 2
# And in one trial each. An odd number shows a mistake in pairing, and a single row one in broadcasting.
OTHER_ROWS = (3, 1)
# After the first, trials are compared with the source row by row until they add up to this.
ROW_WORK = 2 * CHEAP_WORK

# --- Reproducers

# They are MIL text, which spells each weight out in hexadecimal.
MOST_REPRODUCER_ELEMENTS = 1 << 23

# Of a series of the user's inputs, such as a folder of pictures. The inputs and outputs of every trial stay in memory.
MOST_OF_A_SERIES = 200
SERIES_BATCH = 8  # trials that share one loading of the model
