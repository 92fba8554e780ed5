"""Connects verification to the converter, and to the files that a caller names."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import compiler
from ..analysis.decoder import fitted_prompt
from ..errors import UsageError
from ..mil.cost import compression
from ..mil.ir import Function, Program
from ..mil.signature import Signature
from ..options import Options, Request
from ..report.conversion import Report, unproven_notes
from ..report.verdict import Verdict
from ..runtime import providers
from ..runtime.providers import Provider
from .arguments import by_name, checked_path, files_in
from .examples import Example, examples
from .reproducers import ReproducerFiles, with_reproducer
from .tables import given_rows
from .tokenizer import Tokenizer


@dataclass(frozen=True)
class Conversion:
    """One function of a source, and the options that it is converted with. It is verification's `Converter`."""

    source: Path
    program: Program
    function: Function
    options: Options

    def write(self, function: Function, path: Path, *, optimize: bool) -> None:
        request = Request(replace(self.options, optimize=optimize))
        compiler.write_models(request, self.program, {path.name: function}, path.parent, f"{path.name}.data")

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
            notes=unproven_notes(self.program.unproven),
        )


def files_read(request: Request) -> list[Path]:
    return files_in(request.inputs) + files_in(request.expected)


def with_prompt_tokens(request: Request) -> Request:
    if request.prompt is None:
        return request
    if request.tokenizer is None:
        raise UsageError("`prompt` needs `tokenizer`", hint="give the folder of the model's checkpoint")
    tokens = Tokenizer(checked_path(request.tokenizer)).encode(request.prompt)
    if not tokens:
        raise UsageError("the prompt has no tokens", hint="give some text, or leave out `prompt`")
    return replace(request, prompt_tokens=tokens)


def check(request: Request, conversion: Conversion, model: Path, reproducer: ReproducerFiles | None) -> Verdict:
    from ..report.wording import verdict_of
    from ..verification import CoreMLSource, budgets, is_classical, verify
    from ..verification.result import OpFailure

    provider = providers.find(request.provider, request.provider_options)
    prompt = fitted_prompt(request.prompt_tokens, conversion.function)
    if conversion.options.format == "genai":
        return _check_genai(request, provider, conversion, model, prompt)
    signature = Signature.of(conversion.function)
    if request.inputs and is_classical(conversion.function):
        listed = [Example(given_rows(request.inputs, signature))]
    else:
        listed = _thinned(examples(request.inputs, signature.inputs), budgets.MOST_OF_A_SERIES)
    first, *others = listed
    if others and request.expected is not None:
        raise UsageError("the expected outputs cannot be those of several pictures", hint="name one with `inputs`")
    coreml = CoreMLSource(conversion.source, is_multifunction=len(conversion.program.functions) > 1)
    result = verify(
        conversion.function,
        model,
        provider=provider,
        converter=conversion,
        progress=request.announce,
        inputs=first.inputs,
        series={f"picture {number} ({other.picture})": other.inputs for number, other in enumerate(others, 2)},
        expected=None if request.expected is None else by_name(request.expected, signature.outputs),
        against_coreml=coreml if request.against else None,
        prompt=prompt,
        seed=request.seed,
        tolerance=request.tolerance,
    )
    verdict = verdict_of(result)
    if isinstance(result.failure, OpFailure) and result.failure.reproducer:
        return with_reproducer(verdict, result.failure.reproducer, reproducer)
    return verdict


def _check_genai(
    request: Request, provider: Provider, conversion: Conversion, model: Path, prompt: Sequence[int]
) -> Verdict:
    from ..report.wording import verdict_of
    from ..verification.genai import verify_folder

    if request.inputs is not None or request.expected is not None or request.against:
        problem = "a model for genai has other inputs than its source, and is verified on a text of its own"
        raise UsageError(problem, hint="leave out `inputs`, `expected` and `against`")
    return verdict_of(
        verify_folder(
            conversion.function,
            model,
            provider,
            request.announce,
            prompt=prompt,
            seed=request.seed,
            limit=request.tolerance,
        )
    )


def _thinned(series: list[Example], most: int) -> list[Example]:
    if len(series) <= most:
        return series
    warnings.warn(f"verification takes {most} of the {len(series):,} pictures, evenly spread", stacklevel=2)
    return [series[number * len(series) // most] for number in range(most)]
