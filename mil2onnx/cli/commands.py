"""What each command does with its arguments."""

import contextlib
import functools
import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..api import conversion, generating, inspection, running, verifying, wrapping
from ..api.arguments import checked_path
from ..errors import Error, UsageError
from ..options import Request
from ..options.types import Progress
from ..report.conversion import Report, VerificationError
from ..report.formatting import printable
from ..report.running import ProvidersReport
from ..report.summary import summary_text
from ..runtime.plugins import devices, plugins
from ..runtime.providers import installed
from ..write.folder import OutputFolder
from .flags import as_flags
from .next_steps import next_steps


@dataclass(frozen=True)
class Outcome:
    text: str
    data: dict[str, Any]  # for --json
    status: int = 0
    problem: str = ""  # for stderr
    remark: str = ""  # likewise, but no error


def convert(report: str | None = None, verbose: bool = False, **arguments: Any) -> Outcome:
    _check_page(report, arguments["output"])
    try:
        result = conversion.convert(**arguments)
    except VerificationError as error:
        return _reported(error.report, report, str(error))
    outcome = _reported(result, report, verbose=verbose)
    if result.has_several_sources:
        return outcome
    return replace(outcome, text=f"{outcome.text}\n{next_steps((result.models or [result])[0])}")


def wrap(progress: Progress, model: str, output: str) -> Outcome:
    wrapping.wrap(model, output)
    return Outcome(f"Wrote {printable(output)}. Its first comment shows how to call it.", {})


def verify(report: str | None = None, **arguments: Any) -> Outcome:
    _check_page(report, arguments["model"])
    result = verifying.verify(**arguments)
    assert result.verdict is not None
    return _reported(result, report, "" if result.verified else result.verdict.summary)


def inspect(progress: Progress, **arguments: Any) -> Outcome:
    summary = inspection.inspect(**arguments)
    errors = (Error(entry["error"], where=entry["path"], hint=entry["hint"]) for entry in summary.failed or ())
    problem = as_flags("\n".join(map(str, errors)))
    return Outcome(summary_text(summary, as_flags), summary.to_json(), Error.exit_code if problem else 0, problem)


def run(path: str, **arguments: Any) -> Outcome:
    report = running.run(Request.of(arguments), path)
    return Outcome(str(report), report.to_json(), UsageError.exit_code if report.problem else 0, report.problem)


def generate(path: str, write: Callable[[str], None], **arguments: Any) -> Outcome:
    """Its text has been written by then, but for the end of the line."""
    report = generating.generate(Request.of({"seed": secrets.randbits(64)} | arguments), path, write)
    return Outcome("", report.to_json(), remark=str(report))


def bench(path: str, provider: Sequence[str] = (), **arguments: Any) -> Outcome:
    from ..api import timing

    report = timing.bench(Request.of(arguments), checked_path(path), provider)
    return Outcome(str(report), report.to_json())


def providers(progress: Progress) -> Outcome:
    import onnxruntime

    offered = {name: devices(name) for plugin in plugins() for name in plugin.providers}
    problems = {plugin.module: plugin.problem for plugin in plugins() if plugin.problem}
    report = ProvidersReport(onnxruntime.__version__, installed(), offered, problems)
    return Outcome(str(report), report.to_json())


def _check_page(page: str | None, model: str) -> None:
    """An existing file is replaced only if it is a page too: it could be any part of the source."""
    if not page:
        return
    path = checked_path(page)
    is_other_file = os.path.exists(path) and path.suffix.lower() not in (".html", ".htm")
    if is_other_file or os.path.realpath(path) == os.path.realpath(model):
        raise UsageError(f"the report would overwrite {page}", hint="give --report a name that ends in .html")


def _reported(report: Report, page: str | None, problem: str = "", *, verbose: bool = False) -> Outcome:
    report = _with_flags(report)
    if page:
        _check_page(page, report.model)  # the conversion may have written a file of that name
        _write_pages(report.models or [report], Path(page))
    status = VerificationError.exit_code if report.verified is False else 0
    return Outcome(report.text(verbose=verbose, spell=as_flags), report.to_json(), status, as_flags(problem))


def _with_flags(report: Report) -> Report:
    """The same report, whose advice names flags."""
    verdict = report.verdict
    if verdict is not None:
        verdict = replace(verdict, summary=as_flags(verdict.summary), notes=list(map(as_flags, verdict.notes)))
    return replace(
        report, verdict=verdict, notes=list(map(as_flags, report.notes)), models=list(map(_with_flags, report.models))
    )


def _write_pages(reports: list[Report], path: Path) -> None:
    """Each of several has its model's name before the suffix."""
    from ..report.html import html_report

    with contextlib.closing(OutputFolder(path.parent, named=[path.name])) as folder:
        for report in reports:
            name = path.name if len(reports) == 1 else f"{path.stem}.{Path(report.model).stem}.html"
            page = html_report(report.to_json()).encode(errors="backslashreplace")
            folder.write(name, functools.partial(Path.write_bytes, data=page))
