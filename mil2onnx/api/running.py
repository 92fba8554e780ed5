"""`run`: one prediction, from files to a file."""

from pathlib import Path
from typing import Any

from ..compiler import Progress
from ..report.running import RunReport
from ..runtime.arrays import write_arrays
from ..write.staging import write_whole
from .arguments import Arrays, by_name, files_in
from .loading import load
from .outputs import refuse_overwriting, refuse_replacing_with_arrays


def run(
    path: str, *, progress: Progress, inputs: Arrays | None = None, outputs: str | None = None, **loading: Any
) -> RunReport:
    """`inputs` may hold states too. `outputs` is the .npz file to write. `loading` has the keywords of `load`."""
    progress(f"loading {path}")
    model = load(path, **loading)
    signature = model.signature
    if outputs:
        refuse_overwriting([Path(outputs)], model.files + files_in(inputs))
        refuse_replacing_with_arrays(Path(outputs))
    feeds, state = by_name(inputs, signature.inputs), model.make_state()
    for port in signature.states:
        if port.name in feeds:
            state.write_state(port.name, feeds.pop(port.name))

    progress("running")
    results = model.predict_arrays(feeds, state)
    results |= {port.result: state.read_state(port.name) for port in signature.states}
    if outputs:
        write_whole(Path(outputs), lambda partial: write_arrays(partial, results))
    return RunReport(results, outputs, signature.classifier, model.placement(feeds))
