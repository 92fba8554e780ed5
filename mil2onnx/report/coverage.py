"""Says what a verified model has been shown to do, and what that leaves out."""

from dataclasses import asdict
from typing import Any

from ..mil.ir import Op
from ..options.modes import LEAST_TOP_AGREEMENT, MOST_DIVERGENCE
from ..verification import limits
from ..verification.result import Coverage, Reach, Result, RowCoverage, Sensitivity
from .formatting import limit_text
from .verdict import ComparedOutput

_MOST_TRIAL_NOTES = 4
_MOST_INPUTS_NAMED = 3


def op_text(op: Op) -> str:
    return f"{op!r} ({op.where})"


def success_summary(result: Result, outputs: list[ComparedOutput]) -> str:
    coverage = result.coverage
    assert coverage is not None
    scope = "1 trial" if coverage.passed_trials == 1 else f"{coverage.passed_trials} trials"
    if coverage.inner_values > 1:
        scope += f" and {coverage.inner_values:,} inner values"
    if coverage.set_aside:
        scope += f", with {len(coverage.set_aside)} more set aside"
    return f"Verified on {scope}: {closeness(result, outputs)}.{_reach_sentence(coverage)}"


def closeness(result: Result, outputs: list[ComparedOutput]) -> str:
    coverage = result.coverage
    assert coverage is not None
    largest = max(output.error for output in outputs if output.against == "reference")
    whose = "your tolerance" if result.tolerance.is_users else "the limit"
    errors = f"the largest error is {largest:.1e}, and {whose} is {limit_text(result.tolerance.limit)}"
    if coverage.is_by_task and result.tolerance.is_users:
        errors = (
            f"the error over the text is {outputs[0].error:.1e}, and {whose} is {limit_text(result.tolerance.limit)}"
        )
    elif coverage.is_by_task:
        errors = (
            f"the KL divergence is at most {MOST_DIVERGENCE:g}, "
            f"and the top token agrees in at least {LEAST_TOP_AGREEMENT:.0%} of a text"
        )
    return errors + (_rows_clause(coverage.rows) if coverage.rows else "")


def _rows_clause(rows: RowCoverage) -> str:
    """A share is rounded down, so that 100% means all."""
    parts = (("leaves", rows.leaves_reached, rows.leaves), ("categories", rows.categories_reached, rows.categories))
    shares = [f"{1000 * reached // count / 10:g}% of the {count:,} {what}" for what, reached, count in parts if count]
    return f", on {rows.rows:,} rows" + (f" that reached {' and '.join(shares)}" if shares else "")


def _reach_sentence(coverage: Coverage) -> str:
    sizes = [_size_text(reach) for reach in coverage.reaches if reach.flexible_axes]
    values = [_value_text(reach) for reach in coverage.reaches if reach.largest_value is not None]
    parts = [f"{coverage.own_tokens:,} tokens of its own text"] if coverage.own_tokens else []
    parts += [f"{coverage.prompt_tokens} tokens, from your prompt on"] if coverage.prompt_tokens else []
    parts += [f"{what} up to {_listed(texts)}" for what, texts in (("sizes", sizes), ("integers", values)) if texts]
    if coverage.genai_context:
        parts.append(f"the end of its {coverage.genai_context:,} positions")
    if coverage.examples and coverage.examples.compared:
        parts.append(f"{coverage.examples.compared} examples, each against the source on that example alone")
    return f" Covered: {'; '.join(parts)}." if parts else ""


def _listed(texts: list[str]) -> str:
    more = f" and {len(texts) - _MOST_INPUTS_NAMED} more" if len(texts) > _MOST_INPUTS_NAMED else ""
    return ", ".join(texts[:_MOST_INPUTS_NAMED]) + more


def _size_text(reach: Reach) -> str:
    axis = max(reach.flexible_axes, key=lambda axis: reach.largest_sizes[axis])
    return _out_of(reach.largest_sizes[axis], reach.allowed_sizes[axis], reach.name)


def _value_text(reach: Reach) -> str:
    assert reach.largest_value is not None
    return _out_of(reach.largest_value, reach.allowed_value, reach.name)


def _out_of(reached: int, allowed: int | None, name: str) -> str:
    return f"{reached:,} in '{name}'" if allowed is None else f"{reached:,} of {allowed:,} in '{name}'"


def coverage_notes(coverage: Coverage, result: Result) -> list[str]:
    notes = [allowance.line.format(ops=_ops_text(ops)) for allowance, ops in coverage.allowed.items()]
    notes += [f"Set aside {trial}: {why.line}." for trial, why in coverage.set_aside[:_MOST_TRIAL_NOTES]]
    if coverage.stood_in_for:
        names = _listed([f"'{name}'" for name in coverage.stood_in_for])
        notes.append(f"No input made {names} vary, so the last ops were compared on made-up inner values.")
    if coverage.has_random_ops:
        notes.append("Random ops were compared by distribution, and later ops were given the same draws.")
    if coverage.examples and coverage.examples.has_ties:
        notes.append("A near tie went the other way in a batch than in one example, which is not counted as an error.")
    if coverage.examples and coverage.examples.random_outputs:
        notes.append(
            f"'{coverage.examples.random_outputs[0]}' is random, so its examples were not compared with single calls."
        )
    if coverage.is_by_task:
        notes.append("Single positions have no limit, and each spot check leaves out its worst quarter.")
    if coverage.genai_context:
        notes.append("Only the logits were compared: genai's attention kernel has no inner values to show.")
    if coverage.hides_inner_values:
        notes.append(f"{result.provider} would not give inner values, so only outputs were compared.")
    if coverage.hides_layers:
        notes.append(
            f"{result.provider} would not run the layers alone, so a weight that no trial reached is unchecked."
        )
    if coverage.rarely_drawn:
        notes.append(f"'{coverage.rarely_drawn[0]}' was drawn too rarely to judge its distribution.")
    if coverage.sensitivity and coverage.sensitivity.error > limits.FP16_SENSITIVITY:
        notes.append(_sensitivity_note(coverage.sensitivity))
    if coverage.has_untried_sizes:
        notes.append("The model is flexible, but only one size was tried. Give others with `inputs`.")
    return notes


def _ops_text(ops: tuple[Op, ...]) -> str:
    if not ops:
        return "A discontinuous op"
    return op_text(ops[0]) + (f" and {len(ops) - 1:,} more" if len(ops) > 1 else "")


def _sensitivity_note(sensitivity: Sensitivity) -> str:
    change = f"by {sensitivity.error:.1e}" if sensitivity.error < 1 else "entirely"
    origin = f", from {op_text(sensitivity.first_op)} on" if sensitivity.first_op else ""
    return (
        f"A device that rounds every fp16 value may answer differently: on {sensitivity.trial}, that changes "
        f"'{sensitivity.output}' {change}{origin}. The converted model is held to the unrounded result."
    )


def coverage_json(coverage: Coverage) -> dict[str, Any]:
    return {
        "passed_trials": coverage.passed_trials,
        "set_aside": [{"trial": trial, "reason": why.line} for trial, why in coverage.set_aside],
        "allowances": [allowance.name for allowance in coverage.allowed],
        "stood_in_for": list(coverage.stood_in_for),
        "inner_values": coverage.inner_values,
        "own_text_tokens": coverage.own_tokens,
        "inputs": [asdict(reach) for reach in coverage.reaches],
        "table": coverage.rows and asdict(coverage.rows),
        "rows": coverage.examples and asdict(coverage.examples),
    }


def sensitivity_json(sensitivity: Sensitivity) -> dict[str, Any]:
    op = sensitivity.first_op
    return {
        "matters": sensitivity.error > limits.FP16_SENSITIVITY,
        "error": sensitivity.error,
        "output": sensitivity.output,
        "trial": sensitivity.trial,
        "first_op": op and {"name": op.name, "kind": op.kind, "where": op.where},
    }
