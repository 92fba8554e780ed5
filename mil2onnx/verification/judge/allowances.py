"""Every way in which a difference past a limit can pass. Each is also a way to pass a wrong model.

So a row has a bound, a line in the report, and a test that plants a fault which it must not excuse.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ...mil.types import Array
from ..limits import MOST_UNEXPLAINED, NEAR_ZERO, NOISE_MARGIN, UNSTEADY_MARGIN
from ..result import Allowance, Cause
from .nonfinite import beyond_nan_operand, beyond_overflow
from .op_result import OpResult
from .undefined import beyond_undefined
from .unexplained import beyond_rounding


@dataclass(frozen=True)
class OpAllowance(Allowance):
    mend: Callable[[OpResult], Array]  # gives the model's result, made right wherever the bound allows


# For an op that is past its limit, given the model's own operands. They are tried in this order.
FOR_AN_OP = (
    OpAllowance(
        "nan_operand",
        bound="The op's elements that change when a number stands in a NaN's place",
        line="Elements that a NaN reaches were left out, as MIL does not say how one spreads.",
        must_catch="test_a_nan_excuses_no_wrong_scale_beside_it",
        mend=beyond_nan_operand,
    ),
    OpAllowance(
        "overflowing_sum",
        bound="The op's elements that are not finite in one engine, where a sum's terms are large enough to overflow",
        line="Sums that overflow fp32 in some order of their terms were left out.",
        must_catch="test_an_overflow_excuses_no_other_sum",
        mend=beyond_overflow,
    ),
    OpAllowance(
        "undefined",
        bound="The order of equal elements and of an unsorted topk; a place that is written twice; a cast out of "
        "range; an integer divided by zero",
        line="Elements whose value or order MIL leaves open were left out.",
        must_catch="test_only_an_unsorted_top_k_may_come_in_any_order",
        mend=beyond_undefined,
    ),
    OpAllowance(
        "rounding",
        bound=f"At least {1 - MOST_UNEXPLAINED:.0%} of the op's error is within {NOISE_MARGIN} times what noise of the "
        "size of rounding does to each element. A list may gain or lose only entries that it does with such noise",
        line="An op was past its limit by what rounding its operands explains.",
        must_catch="test_a_small_deep_fault_fails_though_the_outputs_hide_it",
        mend=beyond_rounding,
    ),
)

FP16_RANGE = Allowance(
    "fp16_range",
    bound="In fp16, an op whose values leave that range, such as a mask's, while every output is within the limit",
    line="An inner value leaves the range of fp16, which the outputs do not show.",
    must_catch="test_a_value_beyond_fp16s_range_hides_no_later_wrong_op",
)
NEARLY_ZERO = Allowance(
    "near_zero",
    bound=f"An absolute error of {NEAR_ZERO:g} in an output, once every op has been checked",
    line=f"An output that is nearly zero was allowed an absolute error of at most {NEAR_ZERO:g}.",
    must_catch="test_a_tolerance_excuses_no_wrong_op_and_a_tiny_one_is_not_excused",
)
NEAR_TIE = Allowance(
    "near_tie",
    bound="An op that decides, such as argmax, round or suppression, is right for the model's operands, and those "
    "are within the limit. The outputs agree once the reference decides alike. If the model agrees only when it shows "
    "its decisions, a list may gain or lose as many entries as with noise",
    line="{ops} went the other way on a near tie, which is not counted as an error.",
    must_catch="test_a_wrong_comparison_is_no_near_tie",
)

# A trial on made-up inputs that has one of these causes counts neither way, and another must pass.
SET_ASIDE = {
    Cause.UNSTEADY: Allowance(
        "unsteady",
        bound=f"The model's error is at most {UNSTEADY_MARGIN} times the reference's own, in fp32 against fp64",
        line="the source itself amplifies rounding past the limit",
        must_catch="test_a_magnified_approximation_is_not_blamed_on_the_source",
    ),
    Cause.EXTREME: Allowance(
        "extreme",
        bound="The inputs are faint or large, and the mode is lossy or another provider's rounding explains the error",
        line="no op is wrong, but rounding passes the limit",
        must_catch="test_a_lossy_mode_has_its_own_limit_and_still_shows_a_fault",
    ),
    Cause.NAN: Allowance(
        "nan",
        bound="The source makes a NaN, and the outputs differ only where that reaches",
        line="the source makes a NaN",
        must_catch="test_a_nan_in_one_output_sets_no_trial_aside_for_another",
    ),
    Cause.OVERFLOW: Allowance(
        "overflow",
        bound="A sum overflows in one engine, and the outputs agree once the reference takes those elements over",
        line="a sum of the source overflows fp32",
        must_catch="test_an_overflow_excuses_no_other_sum",
    ),
    Cause.TOO_SMALL: Allowance(
        "too_small",
        bound="At another size than the default, ONNX Runtime stops on an empty tensor or on too wide a reflection",
        line="the model stops with an error, as the input is too small for one of its ops",
        must_catch="test_a_model_that_runs_only_at_the_default_size_fails",
    ),
}

# For the rows of a classical model.
ROUNDED_LEAVES = Allowance(
    "rounded_leaves",
    bound="The sum of an ensemble's leaves is rounded to fp32, once. Within 1e-12 of halfway, it may go either way",
    line="ONNX Runtime rounds the sum of the leaves to fp32, so the interpreter's was rounded too.",
    must_catch="test_rounding_the_leaves_excuses_no_wrong_leaf",
)
TIED_LABELS = Allowance(
    "tied_labels",
    bound="A row's label has, in the source, a score within the limit of the best",
    line="Some rows have another label, whose score is as high, which is not counted as an error.",
    must_catch="test_a_wrong_label_is_no_tie",
)

IN_A_TRIAL = (*FOR_AN_OP, FP16_RANGE, NEARLY_ZERO, NEAR_TIE, ROUNDED_LEAVES, TIED_LABELS)
