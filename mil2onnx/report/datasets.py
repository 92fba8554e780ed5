"""A check to take along: inputs and the reference's outputs, in the layout of ONNX's own test data."""

import contextlib
import functools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import UsageError
from ..mil.signature import Port
from ..mil.types import NUMPY, Array, holds_floats
from ..runtime.record import open_model
from ..verification import budgets
from ..verification.compare.measure import norm
from ..verification.result import Case
from ..write.folder import OutputFolder
from .verdict import Verdict

# The first trials have the most ordinary values, and are a whole sequence of a stateful model.
_MOST_SETS = budgets.STATE_STEPS
_LIMITS, _CONFIG = "data.json", "config.txt"


def check_test_data_folder(folder: Path) -> None:
    """Before any work is done: refuse a folder that has someone else's limits or tensors."""
    OutputFolder(folder).check([_LIMITS, _CONFIG, "test_data_set_0/output_0.pb"])


def write_test_data(verdict: Verdict, model: Path, folder: Path) -> None:
    """Trials as `test_data_set_N`, and the limits as `data.json` and `config.txt`."""
    cases = verdict.cases[:_MOST_SETS]
    if not cases:
        raise UsageError(
            "there is no test data to save: the outputs are random, or every trial met a near tie",
            hint="give other inputs with `inputs`, or leave the test data out",
        )
    input_ports, output_ports = _ports_in_order(model)
    contents = _limit_files(verdict, cases)  # by path within the folder
    for number, (inputs, outputs) in enumerate(cases):
        contents |= _tensor_files(f"test_data_set_{number}/input", input_ports, inputs)
        contents |= _tensor_files(f"test_data_set_{number}/output", output_ports, outputs)
    with contextlib.closing(OutputFolder(folder)) as target:
        target.check(contents)
        for path in list(folder.glob("test_data_set_*/*.pb")):  # those of an earlier model would fail this one
            target.remove(path.relative_to(folder).as_posix())
            with contextlib.suppress(OSError):  # it holds something else
                path.parent.rmdir()
        for name, content in contents.items():
            target.write(name, functools.partial(Path.write_bytes, data=content))


def _ports_in_order(model: Path) -> tuple[dict[str, Port], dict[str, Port]]:
    """The model's inputs and outputs by name. A state is one of each."""
    proto, record = open_model(model)
    signature = record.signature
    by_name = {port.name: port for port in signature.inputs + signature.states}
    inputs = {info.name: by_name[info.name] for info in proto.graph.input if info.name in by_name}
    outputs = {port.result or port.name: port for port in signature.outputs + signature.states}
    return inputs, outputs


def _tensor_files(stem: str, ports: Mapping[str, Port], arrays: Mapping[str, Array]) -> dict[str, bytes]:
    from onnx import numpy_helper

    contents = {}
    for number, (name, port) in enumerate(ports.items()):
        with np.errstate(over="ignore"):
            array = arrays[name].astype(NUMPY[port.type.dtype])
        contents[f"{stem}_{number}.pb"] = numpy_helper.from_array(array, name).SerializeToString()
    return contents


def _limit_files(verdict: Verdict, cases: Sequence[Case]) -> dict[str, bytes]:
    # Test runners compare element by element, with one pair of tolerances for all outputs.
    floats = [array for _, outputs in cases for array in outputs.values() if holds_floats(array) and array.size]
    largest_rms = max((norm(array) / math.sqrt(array.size) for array in floats), default=0)
    rtol, atol = verdict.limit, verdict.limit * largest_rms
    relative_l2 = {row.name: row.limit for row in verdict.outputs if row.against == "reference"}
    limits = {"rtol": rtol, "atol": atol, "relative_l2": relative_l2}
    config = f"per_sample_tolerance:{atol:g}\nrelative_per_sample_tolerance:{rtol:g}\n"
    return {_LIMITS: (json.dumps(limits, indent=1) + "\n").encode(), _CONFIG: config.encode()}
