"""A check to take along: inputs and the reference's outputs, in the layout of ONNX's own test data."""

import contextlib
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import UsageError
from ..mil.signature import Port
from ..mil.types import NUMPY, Array
from ..runtime.record import open_model
from ..verification import policy
from ..verification.compare.measure import holds_floats, norm
from ..verification.result import Case
from .verdict import Verdict

# The first trials have the most ordinary values, and are a whole sequence of a stateful model.
_MOST_SETS = policy.STATE_STEPS


def write_test_data(verdict: Verdict, model: Path, folder: Path) -> None:
    """Trials as `test_data_set_N`, and the limits as `data.json` and `config.txt`."""
    cases = verdict.cases[:_MOST_SETS]
    if not cases:
        raise UsageError(
            "there is no test data to save: the outputs are random, or every trial met a near tie",
            hint="give other inputs with `inputs`, or leave the test data out",
        )
    input_ports, output_ports = _ports_in_order(model)
    try:
        earlier_files = _earlier_files(folder)
        files = []
        for number, (inputs, outputs) in enumerate(cases):
            files += _write_tensors(folder, f"test_data_set_{number}/input", input_ports, inputs)
            files += _write_tensors(folder, f"test_data_set_{number}/output", output_ports, outputs)
        for path in earlier_files - {folder / file for file in files}:
            path.unlink()
            with contextlib.suppress(OSError):  # it holds something else
                path.parent.rmdir()
        _write_limits(folder, verdict, cases, files)
    except OSError as error:
        problem = f"cannot write the test data to {folder}: {error.strerror or error}"
        raise UsageError(problem, hint="give a folder that can be written to") from error


def _ports_in_order(model: Path) -> tuple[dict[str, Port], dict[str, Port]]:
    """The model's inputs and outputs by name. A state is one of each."""
    proto, record = open_model(model)
    signature = record.signature
    by_name = {port.name: port for port in signature.inputs + signature.states}
    inputs = {info.name: by_name[info.name] for info in proto.graph.input if info.name in by_name}
    outputs = {port.result or port.name: port for port in signature.outputs + signature.states}
    return inputs, outputs


def _earlier_files(folder: Path) -> set[Path]:
    """What an earlier call wrote here, which would fail a new model if it stayed."""
    try:
        listed = json.loads((folder / "data.json").read_bytes())["files"]
        return {path for path in folder.glob("test_data_set_*/*.pb") if path.relative_to(folder).as_posix() in listed}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _write_tensors(folder: Path, stem: str, ports: Mapping[str, Port], arrays: Mapping[str, Array]) -> list[str]:
    """Returns the files' names, relative to the folder."""
    from onnx import numpy_helper

    (folder / stem).parent.mkdir(parents=True, exist_ok=True)
    files = []
    for number, (name, port) in enumerate(ports.items()):
        with np.errstate(over="ignore"):
            array = arrays[name].astype(NUMPY[port.type.dtype])
        file = f"{stem}_{number}.pb"
        (folder / file).write_bytes(numpy_helper.from_array(array, name).SerializeToString())
        files.append(file)
    return files


def _write_limits(folder: Path, verdict: Verdict, cases: Sequence[Case], files: list[str]) -> None:
    # Test runners compare element by element, with one pair of tolerances for all outputs.
    floats = [array for _, outputs in cases for array in outputs.values() if holds_floats(array) and array.size]
    largest_rms = max((norm(array) / math.sqrt(array.size) for array in floats), default=0)
    rtol, atol = verdict.limit, verdict.limit * largest_rms
    relative_l2 = {row.name: row.limit for row in verdict.outputs if row.against == "reference"}
    limits = {"rtol": rtol, "atol": atol, "relative_l2": relative_l2, "files": files}
    (folder / "data.json").write_text(json.dumps(limits, indent=1) + "\n", encoding="utf-8")
    config = f"per_sample_tolerance:{atol:g}\nrelative_per_sample_tolerance:{rtol:g}\n"
    (folder / "config.txt").write_text(config, encoding="utf-8")
