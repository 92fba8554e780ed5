"""Runs the reference on the calls of one sequence, and keeps what the converted model will be compared with."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ... import reference
from ...errors import RunError
from ...inputs import bounds
from ...inputs.guard import Guard, steered_loops
from ...inputs.maker import InputMaker
from ...inputs.patterns import NamedArrays, Patched
from ...inputs.sizes import longest_axis
from ...inputs.work import Meter
from ...mil.cost import elements
from ...mil.ir import Value
from ...mil.traits import Trait
from ...mil.types import NUMPY, Array
from .. import budgets
from .sample import Sample
from .subject import Subject
from .trial import Trial

Inputs: TypeAlias = Mapping[str, Array | Patched]


class Sequencer:
    def __init__(self, subject: Subject, maker: InputMaker) -> None:
        self._subject, self._maker = subject, maker
        self._loops = steered_loops(subject.flow.function)
        self._sampled = {value for value in subject.model.inner if _is_worth_keeping(value)}
        self.costliest: Trial | None = None  # by the work that grows with the inputs
        self.wasted_work = 0  # on inputs that the source refused

    @property
    def has_steered_loops(self) -> bool:
        return bool(self._loops)

    def run(
        self, template: Trial, calls: Iterable[tuple[str, Inputs]], states: Inputs, most_work: float | None = None
    ) -> list[Trial]:
        """Each call is a label and its inputs, and starts from the states that the last one left.

        Raises RunError if the source refuses the first. `most_work` marks a probe of the far end, as for `Guard`.
        """
        sequence: list[Trial] = []
        for label, inputs in calls:
            seed = int(self._maker.random.integers(2**31))
            trial = replace(template, label=label, inputs=NamedArrays({**inputs, **states}), seed=seed)
            trial = replace(trial, has_default_shapes=self._maker.are_chosen_default(trial.inputs.shapes))
            trips = bounds.MOST_TRIPS + longest_axis(trial.inputs.shapes)
            guard = Guard(self._loops, trips, most_work)
            try:
                sequence.append(self._with_values(trial, Meter() if trial.is_users else guard))
            except RunError:
                self.wasted_work += guard.work
                if not sequence:
                    raise
                break  # such as a cache that is full
            states = self.states_after(sequence[-1], states)
        return sequence

    def states_after(self, trial: Trial, names: Container[str]) -> Inputs:
        """Those that are named. A decoder's may be plain inputs."""
        decoder, outputs = self._subject.decoder, trial.outputs.stored
        ports = [port for port in (decoder.caches if decoder else self._maker.signature.states) if port.name in names]
        with np.errstate(over="ignore"):
            return {port.name: outputs[port.result].astype(NUMPY[port.type.dtype]) for port in ports}

    def _with_values(self, trial: Trial, meter: Meter) -> Trial:
        subject = self._subject
        subject.progress(f"running the reference on {trial.label}")
        shared_draws, frontier = set(subject.shared_draws), subject.decisions.frontier
        sampled = set() if trial.is_far else self._sampled
        sample: Sample[Array] = Sample(subject.flow)
        draws: dict[Value, Array] = {}
        before_decisions: dict[Value, Array] = {}

        def keep(value: Value, array: Array) -> None:
            # A view would keep all of a larger array alive.
            if isinstance(array.base, np.ndarray) and array.base.nbytes > array.nbytes:
                array = array.copy()
            if value in shared_draws:
                draws[value] = array
            elif value in sampled:
                sample.offer(value, array.nbytes, array)
            if value in frontier and array.nbytes * len(frontier) <= budgets.FRONTIER_BYTES:
                before_decisions[value] = array

        watched = shared_draws | sampled | frontier
        function = subject.flow.function
        outputs, _ = reference.run(
            function, trial.inputs, watch=keep, watched=watched, tap=meter, seed=trial.seed, rounded=False
        )
        trial = replace(trial, work=meter.work, growing_work=meter.growing_work, growing_bytes=meter.growing_bytes)
        if self.costliest is None or trial.growing_work > self.costliest.growing_work:
            self.costliest = trial
        return replace(
            trial,
            outputs=trial.inputs.results(outputs),
            inner=sample.kept,
            before_decisions=before_decisions,
            draws=draws,
        )


def _is_worth_keeping(value: Value) -> bool:
    """A whole cache is compared as an output. To show it on the way, the reference would copy it in every layer."""
    is_update = value.op is not None and value.op.has(Trait.MOVES | Trait.STATEFUL | Trait.SCATTERS)
    return not (is_update and elements(value.shape) > budgets.MOST_MOVED_ELEMENTS)
