"""Connects verification to the converter, and to the files that a caller names."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .. import compiler
from ..errors import UsageError
from ..mil.cost import compression
from ..mil.ir import Function, Program
from ..mil.signature import Signature
from ..options import Options
from ..report.conversion import Report
from ..report.verdict import Verdict
from ..runtime.providers import Provider
from ..runtime.record import open_model
from .arguments import Arrays, by_name, files_in
from .examples import Example, examples
from .reproducers import ReproducerFiles, with_reproducer


@dataclass(frozen=True)
class Conversion:
    """One function of a source, and the options that it is converted with. It is verification's `Converter`."""

    source: Path
    program: Program
    function: Function
    options: Options

    def write(self, function: Function, path: Path, *, optimize: bool) -> None:
        options = replace(self.options, optimize=optimize)
        compiler.write_models(self.program, {path.name: function}, options, path.parent, f"{path.name}.data")

    def stages(self, function: Function) -> Iterator[tuple[str, Function]]:
        from ..passes import stages

        return stages(function, self.options)

    def report(self, model: Path) -> Report:
        """With what is known of the source. The caller adds what it knows of the model."""
        return Report(
            source=str(self.source),
            model=str(model),
            options=self.options,
            function=self.function.name,
            signature=Signature.of(self.function),
            random_weights=self.program.random_weights,
            compression=compression(self.function),
            ops=sum(1 for _ in self.function.body.walk()),
            repairs=self.function.repairs,
        )


@dataclass(frozen=True)
class Check:
    """How to verify."""

    provider: Provider
    progress: compiler.Progress
    inputs: Arrays | None = None
    expected: Arrays | None = None
    against: Literal["coreml"] | None = None
    seed: int = 0
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.against not in (None, "coreml"):
            raise UsageError(f"against cannot be {self.against!r}", hint="use coreml, or leave it out")

    @property
    def files(self) -> list[Path]:
        """Those that it reads."""
        return files_in(self.inputs) + files_in(self.expected)

    def run(self, conversion: Conversion, model: Path, reproducer: ReproducerFiles | None) -> Verdict:
        from ..report.wording import verdict_of
        from ..verification import CoreMLSource, policy, verify
        from ..verification.result import OpFailure

        if conversion.options.format == "genai":
            return self._run_genai(conversion, model)
        signature = Signature.of(conversion.function)
        first, *others = _thinned(examples(self.inputs, signature.inputs), policy.MOST_OF_A_SERIES)
        if others and self.expected is not None:
            raise UsageError("the expected outputs cannot be those of several pictures", hint="name one with `inputs`")
        coreml = CoreMLSource(conversion.source, is_multifunction=len(conversion.program.functions) > 1)
        result = verify(
            conversion.function,
            model,
            provider=self.provider,
            converter=conversion,
            progress=self.progress,
            inputs=first.inputs,
            series={f"picture {number} ({other.picture})": other.inputs for number, other in enumerate(others, 2)},
            expected=None if self.expected is None else by_name(self.expected, signature.outputs),
            against_coreml=coreml if self.against else None,
            seed=self.seed,
            tolerance=self.tolerance,
        )
        verdict = verdict_of(result)
        if isinstance(result.failure, OpFailure) and result.failure.reproducer:
            return with_reproducer(verdict, result.failure.reproducer, reproducer)
        return verdict

    def _run_genai(self, conversion: Conversion, model: Path) -> Verdict:
        from ..genai.checking import compare
        from ..report.genai import genai_verdict
        from ..verification import policy

        if self.inputs is not None or self.expected is not None or self.against:
            problem = "a model for genai has other inputs than its source, and is verified on a text of its own"
            raise UsageError(problem, hint="leave out `inputs`, `expected` and `against`")
        _, record = open_model(model)
        tolerance = policy.tolerance(conversion.options, self.provider, self.tolerance or record.tolerance)
        comparison = compare(conversion.function, model, record, self.provider, self.seed, self.progress)
        return genai_verdict(comparison, tolerance, self.provider.name)


def _thinned(series: list[Example], most: int) -> list[Example]:
    if len(series) <= most:
        return series
    warnings.warn(f"verification takes {most} of the {len(series):,} pictures, evenly spread", stacklevel=2)
    return [series[number * len(series) // most] for number in range(most)]
