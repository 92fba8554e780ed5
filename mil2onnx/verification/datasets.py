"""A check to take along: inputs and the reference's outputs, in the layout of ONNX's own test data."""

import contextlib
import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..errors import UsageError
from ..mil.signature import Port
from ..mil.types import NUMPY, Array
from ..runtime.record import open_model
from .compare import norm
from .verdict import Verdict

_SETS = 3  # the first trials have the most ordinary values, and are a whole sequence of a stateful model


def write_test_data(verdict: Verdict, model: Path, folder: Path) -> None:
    """Trials as `test_data_set_N`, and the limits as `data.json` and `config.txt`."""
    cases = verdict.cases[:_SETS]
    if not cases:
        raise UsageError(
            "there is no test data to save: the outputs are random, or every trial met a near tie",
            hint="give other inputs with `inputs`, or leave the test data out",
        )
    proto, record = open_model(model)
    signature = record.signature
    ports = {port.name: port for port in (*signature.inputs, *signature.states)}
    inputs = {info.name: ports[info.name] for info in proto.graph.input if info.name in ports}
    outputs = {port.result or port.name: port for port in (*signature.outputs, *signature.states)}
    floats = [array for _, wanted in cases for array in wanted.values() if array.dtype.kind == "f" and array.size]
    # Test runners compare element by element, with one pair of tolerances for all outputs.
    rtol, atol = verdict.limit, verdict.limit * max((norm(a) / math.sqrt(a.size) for a in floats), default=0)
    try:
        earlier = _earlier_files(folder)
        files = []
        for number, (given, wanted) in enumerate(cases):
            files += _write(folder, f"test_data_set_{number}/input", inputs, given)
            files += _write(folder, f"test_data_set_{number}/output", outputs, wanted)
        for path in earlier - {folder / file for file in files}:
            path.unlink()
            with contextlib.suppress(OSError):
                path.parent.rmdir()
        relative = {row.name: row.limit for row in verdict.outputs if row.against == "reference"}
        limits = {"rtol": rtol, "atol": atol, "relative_l2": relative, "files": files}
        (folder / "data.json").write_text(json.dumps(limits, indent=1) + "\n", encoding="utf-8")
        config = f"per_sample_tolerance:{atol:g}\nrelative_per_sample_tolerance:{rtol:g}\n"
        (folder / "config.txt").write_text(config, encoding="utf-8")
    except OSError as error:
        problem = f"cannot write the test data to {folder}: {error.strerror or error}"
        raise UsageError(problem, hint="give a folder that can be written to") from error


def _earlier_files(folder: Path) -> set[Path]:
    """What an earlier call wrote here, which would fail a new model if it stayed."""
    try:
        listed = json.loads((folder / "data.json").read_bytes())["files"]
        return {path for path in folder.glob("test_data_set_*/*.pb") if path.relative_to(folder).as_posix() in listed}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _write(folder: Path, stem: str, ports: Mapping[str, Port], arrays: Mapping[str, Array]) -> list[str]:
    from onnx import numpy_helper

    (folder / stem).parent.mkdir(parents=True, exist_ok=True)
    files = [f"{stem}_{index}.pb" for index in range(len(ports))]
    for file, (name, port) in zip(files, ports.items(), strict=True):
        with np.errstate(over="ignore"):
            array = arrays[name].astype(NUMPY[port.type.dtype])
        (folder / file).write_bytes(numpy_helper.from_array(array, name).SerializeToString())
    return files
