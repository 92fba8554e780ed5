"""What ran, per op, and why the rest did not."""

import json
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    passed_despite_mark: int = 0  # Apple expects Core ML to fail these
    per_op: Counter[str] = field(default_factory=Counter)
    left_out: dict[str, str] = field(default_factory=dict)  # case -> reason
    not_sampled: int = 0
    problems: list[str] = field(default_factory=list)

    def json(self) -> str:
        return json.dumps(vars(self), indent=1)

    def __str__(self) -> str:
        lines = ["Cases passed, by the ops in their programs:"]
        lines += [f"{count:7,}  {op}" for op, count in sorted(self.per_op.items())]
        lines += ["Left out:", f"{self.not_sampled:7,}  not in this seed's sample (--all runs them)"]
        lines += [f"{count:7,}  {reason}" for reason, count in Counter(self.left_out.values()).most_common()]
        lines += [f"FAILED {case}" for case in self.failed] + [f"PROBLEM {problem}" for problem in self.problems]
        lines.append(
            f"{self.passed:,} passed ({self.passed_despite_mark:,} of them marked as failing in Core ML), "
            f"{len(self.failed):,} failed, {len(self.left_out):,} left out"
        )
        return "\n".join(lines)
