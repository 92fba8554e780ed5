"""What each command does with its arguments."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..api import conversion, inspection, model
from ..api.checking import Arrays, files_in, named_arrays
from ..api.outputs import refuse_overwriting
from ..api.report import FORMAT, Report, size_text
from ..compiler import Progress
from ..errors import UsageError, VerificationError
from ..runtime import providers as known
from ..runtime.feeds import write_arrays
from ..write.staging import write_whole
from .console import table
from .flags import as_flags

_TOP = 5


@dataclass(frozen=True)
class Outcome:
    text: str
    data: dict[str, Any]
    status: int = 0
    problem: str = ""


def _check_page(page: str | None, model: str) -> None:
    """An existing file is replaced only if it is a page too: it could be any part of the source."""
    path = Path(page or "")
    if page and (
        path.resolve() == Path(model).resolve() or (path.exists() and path.suffix.lower() not in (".html", ".htm"))
    ):
        raise UsageError(f"the report would overwrite {page}", hint="give --report a name that ends in .html")


def _reported(report: Report, page: str | None, problem: str = "") -> Outcome:
    for one in report.models or [report]:
        if one.verdict:
            one.verdict.summary = as_flags(one.verdict.summary)
            one.verdict.notes = [as_flags(note) for note in one.verdict.notes]
    if page is not None:
        from ..verification import html_report

        for one in report.models or [report]:
            path = Path(page) if len(report.models) < 2 else Path(page).with_suffix(f".{Path(one.model).stem}.html")
            text = html_report(one.to_json())
            write_whole(path, lambda partial: partial.write_text(text, "utf-8", "backslashreplace"))  # noqa: B023
    return Outcome(str(report), report.to_json(), int(report.verified is False), problem)


def convert(report: str | None = None, **arguments: Any) -> Outcome:
    _check_page(report, arguments["output"])
    try:
        return _reported(conversion.convert(**arguments), report)
    except VerificationError as error:
        assert isinstance(error.report, Report)
        return _reported(error.report, report, str(error))


def verify(report: str | None = None, **arguments: Any) -> Outcome:
    _check_page(report, arguments["model"])
    result = conversion.verify(**arguments)
    return _reported(result, report, "" if result.verified or not result.verdict else result.verdict.summary)


def inspect(progress: Progress, **arguments: Any) -> Outcome:
    summary = inspection.inspect(**arguments)
    return Outcome(as_flags(str(summary)), summary.to_json())


def run(progress: Progress, path: str, inputs: Arrays = None, outputs: str | None = None, **arguments: Any) -> Outcome:
    progress(f"loading {path}")
    loaded = model.load(path, **arguments)
    signature = loaded._signature
    refuse_overwriting([Path(outputs)] if outputs else [], [*loaded._files, *files_in(inputs)])
    given, state = named_arrays(inputs, signature.inputs) or {}, loaded.make_state()
    for port in signature.states:
        if port.name in given:
            state.write_state(port.name, given.pop(port.name))
    progress("running")
    results = loaded._tensors(given, state)
    results |= {port.result: state.read_state(port.name) for port in signature.states}
    if outputs:
        write_whole(Path(outputs), lambda partial: write_arrays(partial, results))

    described = {name: {"dtype": str(array.dtype), "shape": list(array.shape)} for name, array in results.items()}
    data: dict[str, Any] = {"format": FORMAT, "file": outputs, "outputs": described}
    rows = [[name, f"{array.dtype} {list(array.shape)}", _glimpse(array)] for name, array in results.items()]
    lines = [table(rows)]
    if signature.classifier and signature.classifier.probabilities_output in results:
        scores = results[str(signature.classifier.probabilities_output)].ravel().tolist()
        best = sorted(zip(signature.classifier.labels, scores, strict=False), key=lambda pair: -pair[1])[:_TOP]
        data["top"] = [{"label": label, "probability": score} for label, score in best]
        lines.append(table([[f"  {score:.4f}", str(label)] for label, score in best]))
    if placement := loaded._placement(given):
        data["placement"] = asdict(placement)
        lines.append(_placed(data["placement"]))
    return Outcome("\n".join(lines), data)


def _glimpse(array: Any) -> str:
    shown = [f"{value:.5g}" if isinstance(value, float) else str(value) for value in np.ravel(array)[:6].tolist()]
    return " ".join(shown + ["..."] * (array.size > len(shown)))


def _placed(placement: dict[str, Any]) -> str:
    rest = ", ".join(f"{kind} {count}" for kind, count in placement["on_cpu"].items()) or "none"
    return f"{placement['provider']} took {placement['nodes']} nodes; on the CPU provider: {rest}"


def bench(
    progress: Progress,
    path: str,
    provider: list[str] | None = None,
    provider_options: dict[str, str] | None = None,
    inputs: Arrays = None,
    runs: int = 5,
    threads: int | None = None,
    **arguments: Any,
) -> Outcome:
    from ..api import timing

    data = timing.bench(
        Path(path), provider or [], provider_options or {}, inputs, runs, threads, progress, **arguments
    )
    rows = [["provider", "load", "first run", "median", "best", "peak memory"]]
    for result in data["providers"]:
        times = [f"{1000 * result[f'{key}_seconds']:,.2f} ms" for key in ("load", "first_run", "median", "best")]
        rows.append([result["provider"], *times, size_text(result["peak_bytes"])])
    shapes = ", ".join(f"{name} {shape}" for name, shape in data["shapes"].items())
    placed = [_placed(result["placement"]) for result in data["providers"] if "placement" in result]
    return Outcome("\n".join([f"{path}: {size_text(data['model_bytes'])}; {shapes}", table(rows), *placed]), data)


def providers(progress: Progress) -> Outcome:
    import onnxruntime

    here = known.installed()
    listed = [
        {"name": name, "full_name": full, "installed": full in here, "install": how}
        for name, (full, how) in known.KNOWN.items()
    ]
    others = [name for name in here if known.how_to_install(name) is None]
    listed += [{"name": name, "full_name": name, "installed": True, "install": None} for name in others]
    rows = [[str(entry["name"]), "installed" if entry["installed"] else str(entry["install"])] for entry in listed]
    text = f"ONNX Runtime {onnxruntime.__version__}\n{table(rows)}"
    return Outcome(text, {"format": FORMAT, "onnxruntime": onnxruntime.__version__, "providers": listed})
