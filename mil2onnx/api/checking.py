"""Connects verification to the converter, and to the files that a caller names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import compiler
from ..errors import UsageError
from ..mil.ir import Function, Program
from ..mil.signature import Port, Signature
from ..options import Options
from ..runtime.feeds import read_arrays
from ..runtime.providers import Provider

if TYPE_CHECKING:
    from ..verification import Verdict

PathLike: TypeAlias = str | os.PathLike[str]
# Arrays by name, an .npz file, or several of either. A value may be the path of a .npy file or an image.
Arrays: TypeAlias = Mapping[str, Any] | PathLike | Sequence[Mapping[str, Any] | PathLike] | None


def _parts(given: Arrays) -> Sequence[Mapping[str, Any] | PathLike]:
    return [] if given is None else [given] if isinstance(given, Mapping | str | os.PathLike) else given


def named_arrays(given: Arrays, ports: Sequence[Port]) -> dict[str, Any] | None:
    required = [port.name for port in ports if port.feature.default_value is None]
    found: dict[str, Any] = {}
    for part in _parts(given):
        found |= (
            part if isinstance(part, Mapping) else read_arrays(Path(part), required[0] if len(required) == 1 else None)
        )
    return None if given is None else found


def files_in(given: Arrays) -> list[Path]:
    values = [value for part in _parts(given) for value in (part.values() if isinstance(part, Mapping) else [part])]
    return [Path(value) for value in values if isinstance(value, str | os.PathLike)]


@dataclass(frozen=True)
class _Converter:
    program: Program
    options: Options

    def write(self, function: Function, path: Path, *, optimize: bool) -> None:
        options = replace(self.options, optimize=optimize)
        compiler.write_models(self.program, {path.name: function}, options, path.parent, f"{path.name}.data")

    def stages(self, function: Function) -> Iterator[tuple[str, Function]]:
        from ..passes import stages

        return stages(function, self.options)


@dataclass(frozen=True)
class Check:
    """How to verify."""

    provider: Provider
    inputs: Arrays = None
    expected: Arrays = None
    against: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.against not in (None, "coreml"):
            raise UsageError(f"against cannot be {self.against!r}", hint="use coreml, or leave it out")

    @property
    def files(self) -> list[Path]:
        return files_in(self.inputs) + files_in(self.expected)

    def run(
        self,
        source: Path,
        program: Program,
        function: Function,
        model: Path,
        options: Options,
        reproducer: Path | None,
        progress: compiler.Progress,
    ) -> Verdict:
        from ..verification import verify

        signature = Signature.of(function)
        return verify(
            function,
            model,
            provider=self.provider,
            converter=_Converter(program, options),
            inputs=named_arrays(self.inputs, signature.inputs),
            expected=named_arrays(self.expected, signature.outputs),
            against_coreml=source if self.against else None,
            seed=self.seed,
            reproducer=reproducer,
            progress=progress,
        )
