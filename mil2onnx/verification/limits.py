"""Every limit of verification, and its reason. Errors are relative L2 distances unless said otherwise."""

from dataclasses import dataclass, replace

from ..options import Options
from ..options.modes import INTEGER_LIMIT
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
INTEGER = Tolerance(limit=INTEGER_LIMIT, op_limit=0.2, rounding=1e-2, is_lossy=True)
# For each element of a classical model's outputs. Sums of doubles in another order stay far below it, and a wrong
# leaf among thousands of trees does not.
IN_DOUBLE = Tolerance(limit=1e-8, op_limit=1e-8, rounding=1e-16, is_lossy=False)
# What the order of its terms may do to a sum of doubles, relative to the sum plus its largest term.
DOUBLE_SUM = 1e-12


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

# --- A lossy language model, which is judged by its task

# A single call has no limit of its own. One whose error is as large as its result is searched for a wrong op.
ANY_CALL = 1.0
# A spot check of a few positions may pass the limit by this many times the whole text's error. For the divergence,
# which grows with the square of an error, by the square of this.
SPOT_MARGIN = 3
# Its worst positions are left out. A wrong prefill, or a wrong text of a batch, reaches more than these.
SPOT_SHARE_LEFT_OUT = 1 / 4

# --- When to search for a wrong op although the outputs agree

# Rounding builds up along a network, and a fault comes all at once. An error this many times all before it is suspect.
JUMP = 8

# --- What rounding can explain. The reference is run again with noise, in pairs of opposite sign.

# An element's error is explained up to this multiple of what the noise did to it, and so is an output's. A few runs do
# not find the worst case.
NOISE_MARGIN = 4
# An op is wrong when more than this share of its error is unexplained. Noise misses some elements by chance.
MOST_UNEXPLAINED = 0.3
# An output's error beyond this multiple of the noise is not called rounding, even when no wrong op is found.
FAR_BEYOND_NOISE = 50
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

# --- NaN, overflow and blame

# An element is reached by a NaN if it changes when one of these stands in the NaN's place.
NAN_STAND_INS = (0.0, 1e30, -1e30)
# A few squares of this overflow fp32.
LARGEST_SQUARED = 1e18

# --- Rounding every inner fp16 value, as a device may

# It is reported where it moves an output by more than this, which is what the same rounding is allowed in a model.
FP16_SENSITIVITY = FP16.limit

# --- Random ops

# The chance that one test of a distribution fails a right model.
FALSE_ALARM_RATE = 1e-9
# With fewer samples, even a very wrong distribution would pass, so the result says that the value was not tested.
LEAST_DRAW_SAMPLES = 100
