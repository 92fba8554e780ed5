"""How much work and memory verification spends, and why."""

from ..inputs.work import CHEAP_WORK

# --- How many trials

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

# The shares of its range that an index uses, in turn, when the source has a bound that its uses do not show.
REACHES: tuple[float, ...] = (1.0, 0.1, 0.0)
# One of several shapes that the source refuses in this many styles is given up. One refusal may be the values' fault.
MOST_REFUSALS = 2
# After this much work on inputs that the source refused, no more are made up.
MOST_WASTED_WORK = 100 * CHEAP_WORK
# Another shape may cost this much work, or this multiple of the largest trial so far.
SHAPE_WORK = 10 * CHEAP_WORK
MOST_WORK_GROWTH = 3
# Beyond this length, attention makes the cost grow with its square.
QUADRATIC_LENGTH = 256

# --- Stand-ins for the last inner values that vary, where an output does not

# Each is uniform in one of these, in turn: scores and boxes, logits, and then values beyond any usual threshold.
STAND_IN_RANGES = ((0, 1), (0, 1), (0, 1), (0, 16), (-16, 16), (-16, 16), (-1024, 1024), (-1024, 1024))
# They go on until every output has varied, and this many are used at the least.
LEAST_STAND_INS = 3
# The deviation of a layer's made-up operands: small enough that the gates of a recurrent one do not saturate.
OPERAND_SPREAD = 0.25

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

# --- Language models

# A model that takes one token at a time is compared on this many.
TEXT_STEPS = 8
# After the text, a call takes this many that are random.
RANDOM_TOKENS = 7
# A lossy mode is judged over this many texts together.
TASK_TEXTS = 4
# The tokens in each call of a spot check: at the start of a text, and at the end of the context. A lossy mode is judged
# by a mean, and needs more.
PIECES = (7, 1, 1, 3, 1, 2, 1, 5, 1, 1, 16, 1, 1, 4, 1, 1)
FAR_PIECES = (2, 1)
LOSSY_FAR_PIECES = (2, 1, 1, 1, 3, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1)
# The longer prompt in a batch for genai.
BATCH_PROMPT = 8

# --- Memory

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
# Beyond CHEAP_WORK, only this many of the worst values are searched, and this many inside each one's slice.
MOST_SUSPECTS = 6
MOST_NESTED_SUSPECTS = 2

# --- What rounding can explain. The reference is run again with noise, in pairs of opposite sign.

# Pairs for one op. Chance does not average out over a result of up to SMALL_RESULT elements, which gets more.
OP_NOISE_PAIRS = 2
SMALL_RESULT = 64
SMALL_RESULT_NOISE_PAIRS = 6
# Pairs for a whole model within CHEAP_WORK. A larger one gets one.
MODEL_NOISE_PAIRS = 3
# Within CHEAP_WORK, that is measured on this many more inputs.
UNSTEADY_SAMPLES = 3

# --- NaN, overflow and blame

# onnx's own evaluator has loops in Python, so it gets no slice whose inputs have more elements.
MOST_EVALUATED_ELEMENTS = 1 << 16

# --- Rounding every inner fp16 value, as a device may

# It takes another run of the reference, so a costlier trial goes without. Further ones get CHEAP_WORK together.
SENSITIVITY_WORK = 40 * CHEAP_WORK

# --- Random ops

# At that rate, this many samples show a difference of 3% between two cumulative distributions.
DRAW_SAMPLES = 20_000
# These bound the time that drawing takes.
MOST_DRAW_RUNS = 500
MOST_DRAW_WORK = 1e9

# --- Batches

# Of a model that takes any number of examples, in most trials: the fewest that can be mixed up.
EXAMPLES = 2
# And in one trial each. An odd number shows a mistake in pairing, and a single example one in broadcasting.
OTHER_EXAMPLES = (3, 1)
# After the first, trials are compared with the source example by example until they add up to this.
EXAMPLE_WORK = 2 * CHEAP_WORK

# --- Reproducers

# They are MIL text, which spells each weight out in hexadecimal.
MOST_REPRODUCER_ELEMENTS = 1 << 23
# Of a series of the user's inputs, such as a folder of pictures. The inputs and outputs of every trial stay in memory.
MOST_OF_A_SERIES = 200
SERIES_BATCH = 8  # trials that share one loading of the model

# --- The rows of a classical model. A unit of work is about a nanosecond, in both engines together.

ROWS_WORK = 8_000_000_000
# One that has no batch is called for each row, which costs this for each input and op.
WORK_OF_A_VALUE = 4000
WORK_OF_A_BRANCH = 100
WORK_OF_A_DISTANCE = 5
ROWS_ELEMENTS = 1 << 24  # of the values that are held for one table
ROW_CASES = 8  # calls that the interpreter also makes one at a time
