"""Connects verification to the converter, and to the files that a caller names."""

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
from .arguments import Arrays, by_name, files_in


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

    def __post_init__(self) -> None:
        if self.against not in (None, "coreml"):
            raise UsageError(f"against cannot be {self.against!r}", hint="use coreml, or leave it out")

    @property
    def files(self) -> list[Path]:
        """Those that it reads."""
        return files_in(self.inputs) + files_in(self.expected)

    def run(self, conversion: Conversion, model: Path, reproducer: Path | None) -> Verdict:
        from ..report.wording import verdict_of
        from ..verification import verify

        signature = Signature.of(conversion.function)
        result = verify(
            conversion.function,
            model,
            provider=self.provider,
            converter=conversion,
            progress=self.progress,
            inputs=by_name(self.inputs, signature.inputs),
            expected=None if self.expected is None else by_name(self.expected, signature.outputs),
            against_coreml=conversion.source if self.against else None,
            seed=self.seed,
            reproducer=reproducer,
        )
        return verdict_of(result)
