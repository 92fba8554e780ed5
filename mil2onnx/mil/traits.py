"""The facts about an op that code outside its two implementations may rely on."""

import enum


class Trait(enum.Flag):
    """What kind of op it is. Passes rewrite an op by its traits, so a wrong trait makes a wrong model."""

    NONE = 0
    # Each result element depends only on the operands' elements at the same place, after broadcasting.
    ELEMENTWISE = enum.auto()
    # The result has the shape of `x`, and each element depends on a run along the setting `axis`.
    ALONG_AXIS = enum.auto()
    # Removes, or shrinks to 1, the axes in the setting `axes` or `axis`.
    REDUCES = enum.auto()
    # Each result element is an element of a data operand, or a fixed filler. No data value decides which.
    MOVES = enum.auto()
    # Leaves the elements in their order, and changes only the shape.
    RESHAPES = enum.auto()
    # Each result element is an element of a data operand, or a fixed bound, chosen by comparing them.
    PICKS = enum.auto()
    # Its result is about as large as an element of a data operand, so an index stays an index. Ops that only move
    # elements need not say so.
    KEEPS_RANGE = enum.auto()
    # Reads, or writes, the places that the operand `indices` lists.
    GATHERS = enum.auto()
    SCATTERS = enum.auto()
    # Takes the part of `x` that starts at the operand `begin`.
    SLICES = enum.auto()
    # Joins the operands `values` along the setting `axis`.
    JOINS = enum.auto()
    # One of the four basic operations, which IEEE 754 rounds correctly.
    ARITHMETIC = enum.auto()
    COMMUTES = enum.auto()
    DIVIDES = enum.auto()
    COMPARES = enum.auto()
    # The result jumps where a float operand crosses a threshold.
    JUMPS = enum.auto()
    # Orders elements along the setting `axis`. MIL leaves the order of equal ones open.
    RANKS = enum.auto()
    # Non-maximum suppression.
    SUPPRESSES = enum.auto()
    # Each result element is a sum of products with the operand `weight`, or with another data operand.
    MULTIPLIES = enum.auto()
    # Scales by statistics of its own operand.
    NORMALIZES = enum.auto()
    POOLS = enum.auto()
    RECURRENT = enum.auto()
    # An integer result can leave the range of its type, and then wraps around.
    WRAPS = enum.auto()
    # The result depends on the sizes of tensors, and on none of their elements.
    SIZES_ONLY = enum.auto()
    # Decompresses a weight: a constexpr op.
    DECOMPRESSES = enum.auto()
    RANDOM = enum.auto()
    # Reads or writes a state, so its place among other such ops matters.
    STATEFUL = enum.auto()
    # Has two nested blocks.
    BRANCHES = enum.auto()


class Accuracy(enum.Enum):
    """How far two right implementations may differ. It can excuse a difference, so only verification reads it."""

    EXACT = enum.auto()  # the same bits in any engine
    ROUNDED = enum.auto()  # a few units in the last place
    APPROXIMATED = enum.auto()  # runtimes hold it to an absolute error, which is a large relative one near zero
    EXPONENTIAL = enum.auto()  # rounded, and runtimes stop short of the smallest numbers
    INTERPOLATED = enum.auto()  # reads at computed positions, whose rounding grows with the size of the picture


class Role(enum.Enum):
    """What an op does with an operand."""

    DATA = enum.auto()  # its elements go into the result
    PARAMETER = enum.auto()  # a weight, a bias, a scale or a threshold
    CONDITION = enum.auto()
    INDEX = enum.auto()  # positions that must exist
    BOUND = enum.auto()  # where a slice begins or ends
    SIZE = enum.auto()  # sizes or counts
    REFERENCE = enum.auto()  # only its shape is read


class Domain(enum.Enum):
    """The values of an operand for which the op gives a number."""

    ANY = enum.auto()
    POSITIVE = enum.auto()
    NONZERO = enum.auto()
    UNIT = enum.auto()  # from -1 to 1


# Short names, as `re` has for its flags.
NONE = Trait.NONE
ELEMENTWISE = Trait.ELEMENTWISE
ALONG_AXIS = Trait.ALONG_AXIS
REDUCES = Trait.REDUCES
MOVES = Trait.MOVES
RESHAPES = Trait.RESHAPES
PICKS = Trait.PICKS
KEEPS_RANGE = Trait.KEEPS_RANGE
GATHERS = Trait.GATHERS
SCATTERS = Trait.SCATTERS
SLICES = Trait.SLICES
JOINS = Trait.JOINS
ARITHMETIC = Trait.ARITHMETIC
COMMUTES = Trait.COMMUTES
DIVIDES = Trait.DIVIDES
COMPARES = Trait.COMPARES
JUMPS = Trait.JUMPS
RANKS = Trait.RANKS
SUPPRESSES = Trait.SUPPRESSES
MULTIPLIES = Trait.MULTIPLIES
NORMALIZES = Trait.NORMALIZES
POOLS = Trait.POOLS
RECURRENT = Trait.RECURRENT
WRAPS = Trait.WRAPS
SIZES_ONLY = Trait.SIZES_ONLY
DECOMPRESSES = Trait.DECOMPRESSES
RANDOM = Trait.RANDOM
STATEFUL = Trait.STATEFUL
BRANCHES = Trait.BRANCHES

EXACT = Accuracy.EXACT
ROUNDED = Accuracy.ROUNDED
APPROXIMATED = Accuracy.APPROXIMATED
EXPONENTIAL = Accuracy.EXPONENTIAL
INTERPOLATED = Accuracy.INTERPOLATED
