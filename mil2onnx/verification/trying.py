"""Runs a converted model on trials, and decides what each one shows."""

import contextlib
import enum
import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import RunError
from ..mil.ir import Value
from ..mil.types import Array
from ..runtime.providers import CPU, Provider
from ..runtime.session import Placement, Session
from .compare import FP16_MAX, Difference, Tolerance, difference, inner_difference
from .cost import CHEAP
from .draws import judge_draws, random_values
from .evidence import first_nan
from .locate import Finding, Locator
from .probes import Opened
from .slices import Flow
from .ties import replay, spread
from .trials import Trial
from .undefined import may_refuse

_LARGE = 20 * CHEAP  # work beyond which another run of the reference needs more of a reason
_SUSPICIOUS = 1e-4
_JUMP = 8
_SUSPECTS_OF_LARGE = 6
_NEAR_ZERO = 1e-6  # what is left of a sum that should cancel
_SPREAD_MARGIN = 4
_FAR_MARGIN = 50


class Status(enum.Enum):
    OK = enum.auto()
    TIE = enum.auto()  # right, once near ties are decided as the model decided them
    FAULT = enum.auto()  # located
    CRASH = enum.auto()
    OVERFLOW = enum.auto()  # of fp16
    ROUNDING = enum.auto()  # no op is wrong, and the outputs are past the limit
    FUSION = enum.auto()  # right on the CPU with ONNX Runtime's optimiser off
    UNLOCATED = enum.auto()  # far beyond rounding, from an error too small to show where it is made
    MISMATCH = enum.auto()  # in a model that cannot be looked into
    # These three say more about the inputs than about the model.
    UNSTEADY = enum.auto()  # the source itself turns rounding into an error that large
    NAN = enum.auto()  # the source makes a NaN on the way
    TOO_SMALL = enum.auto()  # for a window that must fit


@dataclass
class Outcome:
    trial: Trial
    status: Status = Status.OK
    got: dict[str, Array] = field(default_factory=dict)
    differences: dict[str, Difference] = field(default_factory=dict)
    depth: dict[Value, float] = field(default_factory=dict)
    finding: Finding | None = None
    note: str = ""

    @property
    def passes(self) -> bool:
        return self.status in (Status.OK, Status.TIE)

    @property
    def condemns(self) -> bool:
        """A trial that neither passes nor condemns is set aside, if inputs of our own making are to blame."""
        excuses = [Status.UNSTEADY, Status.NAN, Status.TOO_SMALL] + [Status.ROUNDING] * self.trial.is_extreme
        return not self.passes and (self.trial.is_users or self.status not in excuses)


def _jumps(errors: Sequence[float], least: float) -> bool:
    """Rounding builds up along a network. A fault comes all at once."""
    before = itertools.accumulate(errors, max, initial=0.0)
    return any(error > max(least, _JUMP * earlier) for error, earlier in zip(errors, before, strict=False))


class Examiner:
    def __init__(self, flow: Flow, model: Opened, provider: Provider, progress: Callable[[str], None]) -> None:
        self.flow, self.model, self.provider, self._progress = flow, model, provider, progress
        self.tolerance = Tolerance.of(model.record.options, provider)
        self.random = random_values(flow, model)
        self.drawn = [value for value in self.random if value in model.inner]
        self.chancy = [name for name, value in model.outputs.items() if value in self.random]
        self.untested: list[Value] = []  # random values that are too costly to draw often
        self.is_opaque = False  # the runtime would not give its inner values
        self.placement: Placement | None = None
        self._has_judged_draws = self._has_searched = False

    def locator(self, trial: Trial) -> Locator:
        return Locator(self.flow, self.model, self.provider, self.tolerance, trial, frozenset(self.random))

    def examine(self, trials: Sequence[Trial]) -> list[Outcome]:
        """Stops at the first fault."""
        outcomes = self._run(trials)
        for outcome in outcomes:
            if outcome.status is Status.CRASH:
                self._locate_crash(outcome)
                if outcome.condemns:
                    return [outcome]
        running = [outcome for outcome in outcomes if outcome.passes]
        if running and not self._has_judged_draws and (finding := self._judge_draws(running[0].trial)):
            return [Outcome(running[0].trial, Status.FAULT, finding=finding)]
        held = self._look_inside([outcome.trial for outcome in running])
        for outcome in running:
            self._decide(outcome, held.pop(0))
            if outcome.status is Status.FAULT:
                return outcomes[: next(place for place, other in enumerate(outcomes, 1) if other is outcome)]
        return outcomes

    def _run(self, trials: Sequence[Trial]) -> list[Outcome]:
        """As a user would: the file itself, with default options."""
        self._progress("running the converted model")
        profile = self.provider.name != CPU and self.placement is None
        session = Session(self.model.path, self.provider, profile=profile)
        outcomes = []
        for trial in trials:
            try:
                outcomes.append(Outcome(trial, got=session.run(self.model.feeds(trial))))
            except RunError as error:
                outcomes.append(Outcome(trial, Status.CRASH, note=error.message))
                continue
            if profile and self.placement is None:
                self.placement = session.placement()
        del session
        if self.drawn:
            view = self.model.view(self.model.outputs.values(), trials[0].draws, self.provider)
            for outcome in outcomes:
                if outcome.passes:
                    outcome.got = self.model.named(view.read(outcome.trial, outcome.trial.draws))
        return outcomes

    def _locate_crash(self, outcome: Outcome) -> None:
        """The node that stops may be the victim of an earlier one, so the values before it are judged too."""
        trial, named = outcome.trial, re.search(r"Name:'(.*?)' Status Message", outcome.note)
        value = self.model.owner(named[1]) if named and self.model.is_ours else None
        if value is None:
            return
        part = self.flow.cut(value, self.model.inner)
        before = [operand for operand in part.body.inputs if operand in self.model.inner]
        held: dict[Value, Array] = {}
        with contextlib.suppress(RunError):
            if before:
                held = self.model.view(before, trial.draws, self.provider, False).read(trial, trial.draws)
                outcome.finding = self.locator(trial).find(held)
        if outcome.finding:
            outcome.status = Status.FAULT
            return
        inputs = {**trial.inputs, **{operand.name: array for operand, array in held.items()}}
        outcome.finding = Finding(value, part, held, inputs, Difference(math.inf, outcome.note, False))
        if may_refuse(self.flow, part, inputs):
            outcome.status = Status.TOO_SMALL

    def _judge_draws(self, trial: Trial) -> Finding | None:
        self._has_judged_draws = True
        for value in self.random:
            finding, is_enough = judge_draws(self.locator(trial), value)
            if finding:
                return finding
            if not is_enough:
                self.untested.append(value)
        return None

    def _look_inside(self, trials: Sequence[Trial]) -> list[dict[Value, Array]]:
        """A second session, since asking for inner values changes what ONNX Runtime fuses."""
        looked = [trial for trial in trials if trial.inner]
        chosen = [value for value in self.model.inner if looked and all(value in trial.inner for trial in looked)]
        if not chosen:
            return [{} for _ in trials]
        self._progress(f"comparing {len(chosen):,} inner values")
        # Those changes can bring out a bug of the runtime that the model as written does not meet.
        for optimize in (True, False):
            with contextlib.suppress(RunError):
                view = self.model.view(
                    [*chosen, *self.model.outputs.values()], trials[0].draws, self.provider, optimize
                )
                return [view.read(trial, trial.draws) if trial.inner else {} for trial in trials]
        self.is_opaque = True
        return [{} for _ in trials]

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
        inner |= {outputs[n]: inner_difference(outcome.got[n], trial.wanted[n]) for n in outcome.differences}
        outcome.depth = {value: found.error for value, found in inner.items()}
        agrees = all(found.within(tolerance.limit) for found in outcome.differences.values())
        if agrees and not trial.is_extreme and (overflow := self._overflow(trial, held)):
            outcome.status, outcome.finding = Status.OVERFLOW, overflow
            return
        is_large = trial.cost.work > _LARGE
        if agrees and (tolerance.is_lossy or (is_large and self._has_searched)):
            return
        suspicious = max(tolerance.local, _SUSPICIOUS if is_large else 0)
        is_small = all(found.within(suspicious) for found in inner.values())
        if agrees and is_small and not _jumps([found.error for found in inner.values()], tolerance.trace):
            return
        locator = self.locator(trial)
        if self.model.is_ours:
            self._progress("looking for the cause of a difference")
            self._has_searched = True
            held = held or {value: outcome.got[name] for name, value in outputs.items()}
            outcome.finding = locator.find(held, _SUSPECTS_OF_LARGE if agrees and trial.cost.work > CHEAP else None)
        if outcome.finding:
            outcome.status = Status.FAULT
        elif not agrees:
            outcome.status = self._explain(outcome, locator)

    def _overflow(self, trial: Trial, held: Mapping[Value, Array]) -> Finding | None:
        """The CPU provider computes fp16 ops in fp32, so its outputs can be right where a GPU's would be infinite.

        Where the source itself has fp16, the inputs are at fault. And minus infinity is how a mask works.
        """
        if self.model.record.options.precision != "fp16":
            return None
        for value, want in trial.inner.items():
            if value.dtype == "fp32" and value in held and self.model.is_half(value, held[value]):
                largest = want[want < math.inf].max(initial=0)
                if largest > FP16_MAX:
                    part = self.flow.cut(value, self.model.without(value, trial.inner))
                    return Finding(value, part, {}, {}, Difference(math.inf, f"it reaches {largest:.3g}", False))
        return None

    def _explain(self, outcome: Outcome, locator: Locator) -> Status:
        """The outputs are past the limit, though no op is wrong."""
        trial, tolerance, model = outcome.trial, self.tolerance, self.model
        if model.is_ours and self._agree(outcome.got, trial.wanted, _NEAR_ZERO):
            outcome.differences = self._differences(outcome.got, trial.wanted, _NEAR_ZERO)
            outcome.note = f"An output that is nearly zero was allowed an absolute error of {_NEAR_ZERO:g}."
            return Status.OK
        replayed = replay(locator)
        outcome.note = replayed.note if replayed else ""
        if replayed and self._agree(outcome.got, replayed.wanted):
            outcome.differences = self._differences(outcome.got, replayed.wanted)
            return Status.TIE
        self._progress("measuring how the source amplifies rounding")
        noise = spread(locator, 3 if trial.cost.work < CHEAP else 1)
        beyond = {name: found for name, found in outcome.differences.items() if not found.within(tolerance.limit)}
        is_noise = all(found.error <= _SPREAD_MARGIN * noise[name] for name, found in beyond.items())
        # Showing its decisions changes how the runtime fuses a model, and with that, how ties fall.
        if is_noise and replayed and replayed.reaches(beyond) and self._agree(replayed.got, replayed.wanted):
            outcome.differences = self._differences(replayed.got, replayed.wanted)
            return Status.TIE
        if tolerance.is_lossy:
            return Status.ROUNDING
        if is_noise:
            return Status.UNSTEADY
        if not model.is_ours:
            return Status.MISMATCH
        if origin := first_nan(self.flow.function, trial):
            outcome.note = f"{origin!r} ({origin.where})"
            return Status.NAN
        unfused = model.view(model.outputs.values(), trial.draws, Provider(), False).read(trial, trial.draws)
        if self._agree(model.named(unfused), trial.wanted):
            return Status.FUSION
        is_far = any(found.error > _FAR_MARGIN * noise[name] for name, found in beyond.items())
        return Status.UNLOCATED if is_far else Status.ROUNDING
