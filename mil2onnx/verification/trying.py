"""Runs a converted model on trials, and decides what each one shows."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..errors import RunError
from ..mil.program import Value
from ..mil.types import Array
from ..runtime.providers import CPU, Provider
from ..runtime.session import Placement, Session
from .compare import Difference, Tolerance, difference, inner_difference
from .draws import judge_draws, random_values
from .locate import Finding, Locator
from .probes import Opened
from .slices import Flow
from .ties import replay, spread
from .trials import Trial

CHEAP = 2e8  # work up to which the reference takes about a second
_SUSPICIOUS = 1e-4
_NEAR_ZERO = 1e-6  # what is left of a sum that should cancel
_SPREAD_MARGIN = 4


@dataclass
class Outcome:
    """`status` is one of: ok, tie, fault, crash, rounding, optimiser, unsteady, mismatch."""

    trial: Trial
    status: str = "ok"
    got: dict[str, Array] = field(default_factory=dict)
    differences: dict[str, Difference] = field(default_factory=dict)
    depth: dict[Value, float] = field(default_factory=dict)
    finding: Finding | None = None
    note: str = ""


class Examiner:
    def __init__(self, flow: Flow, model: Opened, provider: Provider, progress: Callable[[str], None]) -> None:
        self.flow, self.model, self.provider, self._progress = flow, model, provider, progress
        self.tolerance = Tolerance.of(model.record.options, provider)
        self.random = random_values(flow, model)
        self.drawn = [value for value in self.random if value in model.inner]
        self.chancy = [name for name, value in model.outputs.items() if value in self.random]
        self.untested: list[Value] = []  # random values that are too costly to draw often
        self.placement: Placement | None = None
        self._has_judged_draws = False

    def locator(self, trial: Trial) -> Locator:
        return Locator(self.flow, self.model, self.provider, self.tolerance, trial, frozenset(self.random))

    def examine(self, trials: Sequence[Trial]) -> list[Outcome]:
        """Stops at the first fault."""
        outcomes = self._run(trials)
        if outcomes[-1].status == "crash":
            return outcomes
        if self.random and not self._has_judged_draws:
            self._has_judged_draws = True
            for value in self.random:
                finding, enough = judge_draws(self.locator(trials[0]), value, {})
                self.untested += [] if enough else [value]
                if finding:
                    return [replace(outcomes[0], status="fault", finding=finding)]
        held = self._look_inside(trials)
        for number, outcome in enumerate(outcomes):
            self._decide(outcome, held.pop(0))
            if outcome.status == "fault":
                return outcomes[: number + 1]
        return outcomes

    def _run(self, trials: Sequence[Trial]) -> list[Outcome]:
        """As a user would: the file itself, with default options."""
        self._progress("running the converted model")
        profile = self.provider.name != CPU and self.placement is None
        session = Session(self.model.path, self.provider, profile=profile)
        outcomes = []
        for trial in trials:
            left_out = trial.omitted if self.model.record.function is not None else ()
            feeds = self.model.feeds({name: array for name, array in trial.inputs.items() if name not in left_out})
            try:
                outcomes.append(Outcome(trial, got=session.run(feeds)))
            except RunError as error:
                return [*outcomes, self._crash(trial, error)]
            if profile and self.placement is None:
                self.placement = session.placement()
        del session
        if self.drawn:
            view = self.model.view(self.model.outputs.values(), trials[0].draws, self.provider)
            for outcome in outcomes:
                values = view.read(self.model.feeds(outcome.trial.inputs), outcome.trial.draws)
                outcome.got = {name: values[value] for name, value in self.model.outputs.items()}
        return outcomes

    def _crash(self, trial: Trial, error: RunError) -> Outcome:
        """The node that stops may be the victim of an earlier one, so the values before it are judged too."""
        named = re.search(r"Name:'(.*?)' Status Message", error.message)
        value = self.model.owner(named[1]) if named else None
        if value is None:
            return Outcome(trial, "crash", note=error.message)
        part = self.flow.cut(value, self.model.inner)
        before = [operand for operand in part.body.inputs if operand in self.model.inner]
        try:
            held = (
                self.model.view(before, trial.draws, self.provider, False).read(
                    self.model.feeds(trial.inputs), trial.draws
                )
                if before
                else {}
            )
            if finding := self.locator(trial).find(held):
                return Outcome(trial, "crash", finding=finding)
        except RunError:
            held = {}
        inputs = {v.name: held[v] for v in held} | dict(trial.inputs)
        finding = Finding(value, part, held, inputs, Difference(math.inf, error.message, False))
        return Outcome(trial, "crash", finding=finding, note=error.message)

    def _look_inside(self, trials: Sequence[Trial]) -> list[dict[Value, Array]]:
        chosen = {value for trial in trials[:1] for value in trial.inner}
        if not chosen:
            return [{} for _ in trials]
        self._progress(f"comparing {len(chosen):,} inner values")
        wanted = [value for value in self.model.probes if value in chosen or value not in self.model.inner]
        view = self.model.view(wanted, trials[0].draws, self.provider)
        return [view.read(self.model.feeds(trial.inputs), trial.draws) for trial in trials]

    def _differences(
        self, got: Mapping[str, Array], wanted: Mapping[str, Array], slack: float = 0
    ) -> dict[str, Difference]:
        return {name: difference(got[name], want, slack) for name, want in wanted.items() if name not in self.chancy}

    def _agree(self, got: Mapping[str, Array], wanted: Mapping[str, Array], slack: float = 0) -> bool:
        return all(found.within(self.tolerance.limit) for found in self._differences(got, wanted, slack).values())

    def _decide(self, outcome: Outcome, held: dict[Value, Array]) -> None:
        trial, tolerance, outputs = outcome.trial, self.tolerance, self.model.outputs
        outcome.differences = self._differences(outcome.got, trial.wanted)
        inner = {value: inner_difference(held[value], want) for value, want in trial.inner.items() if value in held}
        inner |= {
            outputs[name]: inner_difference(outcome.got[name], trial.wanted[name]) for name in outcome.differences
        }
        outcome.depth = {value: found.error for value, found in inner.items()}
        agrees = all(found.within(tolerance.limit) for found in outcome.differences.values())
        # Looking closer costs another run of the reference, so a large model needs more of a reason.
        suspicious = tolerance.local if trial.work < 20 * CHEAP else max(tolerance.local, _SUSPICIOUS)
        if agrees and (tolerance.is_lossy or all(found.within(suspicious) for found in inner.values())):
            return
        locator = self.locator(trial)
        if self.model.record.function is not None:
            self._progress("looking for the cause of a difference")
            held = held or {value: outcome.got[name] for name, value in outputs.items()}
            outcome.finding = locator.find(held)
        if outcome.finding:
            outcome.status = "fault"
        elif not agrees:
            self._explain(outcome, locator, held)

    def _explain(self, outcome: Outcome, locator: Locator, held: Mapping[Value, Array]) -> None:
        """The outputs are past the limit, though no op is wrong."""
        trial, limit = outcome.trial, self.tolerance.limit
        is_ours = self.model.record.function is not None
        if is_ours and self._agree(outcome.got, trial.wanted, _NEAR_ZERO):
            outcome.differences = self._differences(outcome.got, trial.wanted, _NEAR_ZERO)
            outcome.note = f"An output that is nearly zero was allowed an absolute error of {_NEAR_ZERO:g}."
            return
        replayed = replay(locator)
        if replayed and replayed.flipped:
            op, more = replayed.flipped[0], len(replayed.flipped) - 1
            outcome.note = f"{op!r} ({op.where}){f' and {more} more' if more else ''} went the other way on a near tie."
            if self._agree(outcome.got, replayed.wanted):
                outcome.status, outcome.differences = "tie", self._differences(outcome.got, replayed.wanted)
                return
        self._progress("measuring how the source amplifies rounding")
        noise = spread(locator, 3 if trial.work < CHEAP else 1)
        beyond = [name for name, found in outcome.differences.items() if not found.within(limit)]
        is_noise = all(outcome.differences[name].error <= _SPREAD_MARGIN * noise[name] for name in beyond)
        if is_noise and replayed and self._agree(replayed.got, replayed.wanted):
            # Showing its decisions changed how the runtime fuses the model, and with that, how ties fell.
            outcome.status, outcome.differences = "tie", self._differences(replayed.got, replayed.wanted)
            outcome.note = outcome.note or "A discontinuous op went the other way on a near tie."
        elif not is_ours:
            outcome.status, outcome.note = "unsteady" if is_noise else "mismatch", ""
        elif is_noise and not self.tolerance.is_lossy:
            outcome.status, outcome.note = "unsteady", ""
        else:
            shown = {name: held[value] for name, value in self.model.outputs.items()}
            is_fused_wrongly = self._agree(shown, trial.wanted) and not (self.tolerance.is_lossy and is_noise)
            outcome.status, outcome.note = "optimiser" if is_fused_wrongly else "rounding", ""
