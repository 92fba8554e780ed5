"""How large, how long and how many the made-up inputs are, and why."""

from .work import CHEAP_WORK

# --- Made-up inputs

# For an integer with no known use. It could be a count of loop trips or a size, so it stays small.
LARGEST_INTEGER = 100
# Any other integer keeps this share of its range at the least, so that it still varies.
LEAST_INTEGER_REACH = 0.1
# In deviations: an extreme input has an element this far out on each side.
TAIL = 3
# Lengths to aim at, from a short sentence to seconds of audio: a front end may need a whole window to give anything.
TARGET_SIZES = (16, 64, 256, 2048, 16384, 65536)
# Other shapes than the first may have this many elements, or this multiple of the first's, to stay within memory.
MOST_INPUT_ELEMENTS = 1 << 22
MOST_INPUT_GROWTH = 4
# A loop whose end depends on made-up values is given up after this many trips, plus the length of the longest input.
MOST_TRIPS = 2000

# --- Language models, and typical inputs

# The length of a text, and of a short one, such as the slower reference writes a token at a time.
TEXT_TOKENS = 64
TYPICAL_TOKENS = 16
# Below 1, a text keeps to likely words. At 0 it would soon repeat itself.
TEXT_TEMPERATURE = 0.7
# A long one does so even then, and any model predicts a repetition. So the text for a task is a true sample.
TASK_TEMPERATURE = 1.0
# What writing may cost, where a call costs about as much as a trial. It gets some calls whatever they cost, and more
# of the converted model's.
TEXT_WORK = 20 * CHEAP_WORK
LEAST_TEXT_CALLS = 2
LEAST_MODEL_PASSES = 6
# If later tokens move the first position's logits by more than this, the model does not predict the next token.
MOST_LOOKAHEAD = 0.1
# For `typical_inputs`: how many sets, the work after which it adds none, and the least size that it prefers for a
# flexible axis.
MOST_TYPICAL_SETS = 9
TYPICAL_WORK = 5 * CHEAP_WORK
LEAST_TYPICAL_SIZE = 16

# --- Memory

# When inputs and states have more elements than this, each large one repeats a few positions along its longest axis.
# Their number is prime, so that no two layers or heads are alike.
MOST_UNPATTERNED = 1 << 23
PATTERN_POSITIONS = 127
# An output is kept as its differences from such a pattern, if it has no more than this share of them.
MOST_PATCHED_SHARE = 1 / 6
