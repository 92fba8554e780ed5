"""Puts the comparison of a model in genai's form into words."""

from ..genai.rewriting import LOGITS
from ..verification.genai import Comparison
from ..verification.limits import Tolerance
from .formatting import limit_text
from .verdict import Row, TaskScore, Verdict
from .wording import symptom_text

_EXACT_ADVICE = 'Convert it again. If that fails too, do so without `format="genai"`, which locates the op at fault.'


def genai_verdict(comparison: Comparison, tolerance: Tolerance, provider: str) -> Verdict:
    limit, differences = tolerance.limit, comparison.differences
    failed = [label for label, difference in differences.items() if not difference.within(limit)]
    label = failed[0] if failed else max(differences, key=lambda label: differences[label].error)
    worst = differences[label]
    against = f"{'your tolerance' if tolerance.is_users else 'the limit'} is {limit_text(limit)}"
    if failed:
        advice = 'Use `weights="compact"`, or accept it with `tolerance`.' if tolerance.is_lossy else _EXACT_ADVICE
        summary = (
            f"Verification failed on {label}: '{LOGITS}' has an error of {worst.error:.1e}, and {against}. {advice}"
        )
    else:
        summary = (
            f"Verified on {len(differences)} calls: the largest error is {worst.error:.1e}, and {against}. Covered: "
            f"{comparison.own_tokens} tokens of its own text, and the end of its {comparison.context:,} positions."
        )
    notes = ["Only the logits were compared: genai's attention kernel has no inner values to show."]
    if not comparison.takes_padded_mask:
        notes.append("An earlier release wrote this model, which is wrong with a padded mask: convert it again.")
    tasks = []
    if score := comparison.score:
        tasks.append(TaskScore(LOGITS, "logits", score.count, True, score.top_agreement, score.divergence, None))
    return Verdict(
        provider=provider,
        limit=limit,
        verified=not failed,
        summary=summary,
        cause="model" if failed else None,
        outputs=[Row(LOGITS, worst.error, symptom_text(worst.symptom), limit, "FAILED" if failed else "ok")],
        trials=list(differences),
        notes=notes,
        tasks=tasks,
    )
