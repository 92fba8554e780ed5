"""What is being verified. Every step reads it, and none changes it."""

import copy
import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ... import reference
from ...analysis.decoder import find_decoder
from ...analysis.slices import Flow, with_output_ops
from ...analysis.tasks import Vectors, find_tasks
from ...mil.ir import Block, Function, Op, Value
from ...mil.traits import Trait
from ...mil.types import Array
from ...reference import Arithmetic
from ...runtime.decoder import Decoder
from ...runtime.providers import Provider
from .. import limits
from .decisions import Decisions
from .integer_ops import find_integer_ops
from .model import ProbedModel
from .subgraphs import Subgraph
from .trial import Trial


@dataclass(frozen=True)
class Subject:
    flow: Flow  # of the source, after `with_output_ops`
    model: ProbedModel
    provider: Provider
    tolerance: limits.Tolerance
    progress: Callable[[str], None]
    # The first values that the model holds after each random op. They have no one right value.
    random_values: tuple[Value, ...] = ()
    decoder: Decoder | None = None

    @staticmethod
    def open(
        function: Function, path: Path, provider: Provider, progress: Callable[[str], None], limit: float | None
    ) -> "Subject":
        """`limit` is the user's own for an output. Failing that, the model may record one."""
        flow = Flow(with_output_ops(function))
        model = ProbedModel(flow.function, path)
        drawn = [value for op in flow.function.body.ops if draws(op) for value in op.outputs]
        random_values = tuple(flow.nearest(drawn, model.probes))
        tolerance = limits.tolerance(model.record.options, provider, limit or model.record.tolerance)
        return Subject(flow, model, provider, tolerance, progress, random_values, find_decoder(function))

    @functools.cached_property
    def decisions(self) -> Decisions:
        return Decisions.find(self.flow, self.model, self.random_values)

    @functools.cached_property
    def integer_ops(self) -> frozenset[Op]:
        return find_integer_ops(self.flow, self.model) if self.tolerance.other_ops else frozenset()

    @functools.cached_property
    def tasks(self) -> dict[str, Vectors]:
        return find_tasks(self.flow.function)

    @property
    def shared_draws(self) -> list[Value]:
        """The random values that the model can be given, in place of drawing its own."""
        return [value for value in self.random_values if value in self.model.inner]

    @property
    def random_outputs(self) -> list[str]:
        return [name for name, value in self.model.outputs.items() if value in self.random_values]

    def on_cpu(self) -> "Subject":
        """With the same tolerance."""
        return replace(self, provider=Provider())

    def with_outputs(self, names: Collection[str]) -> "Subject":
        """As if the model had no others."""
        model = copy.copy(self.model)
        model.outputs = {name: self.model.outputs[name] for name in names}
        return replace(self, model=model)

    def reference_outputs(
        self, trial: Trial, *, tap: reference.Tap | None = None, arithmetic: Arithmetic = Arithmetic.FP32
    ) -> dict[str, Array]:
        """From another run of the reference on the trial's inputs and draws."""
        outputs, _ = reference.run(
            self.flow.function,
            trial.inputs,
            watch=lambda value, _: trial.draws[value],
            watched=trial.draws,
            tap=tap,
            seed=trial.seed,
            rounded=False,
            arithmetic=arithmetic,
        )
        return outputs

    def read(
        self, wanted: Collection[Value], known: Mapping[Value, Array], trial: Trial, *, optimize: bool = True
    ) -> dict[Value, Array]:
        """What the model computes for the wanted values, from the trial's inputs and the known values."""
        return Subgraph(self.model, wanted, known, self.provider, optimize=optimize).read(trial, known)


def draws(op: Op) -> bool:
    return any(inner.has(Trait.RANDOM) for inner in Block([], [op], []).walk())
