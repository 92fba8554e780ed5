"""A check to take along: inputs and the reference's outputs, in the layout of ONNX's own test data."""

import contextlib
import functools
import json
import math
import os
import re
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
from ..write.staging import write_whole
from .verdict import Verdict

# The first trials have the most ordinary values, and are a whole sequence of a stateful model.
_MOST_SETS = policy.STATE_STEPS
_OUR_CONFIG = re.compile(rb"per_sample_tolerance:\S+\s+relative_per_sample_tolerance:\S+\s*")


def check_test_data_folder(folder: Path) -> None:
    """Refuse a folder that has someone else's limits or tensors."""
    is_ours = _listed_files(folder) is not None
    config = folder / "config.txt"
    if os.path.lexists(folder / "data.json") and not is_ours:
        raise _would_overwrite(folder / "data.json")
    if os.path.lexists(config) and not (is_ours and config.is_file() and _OUR_CONFIG.fullmatch(config.read_bytes())):
        raise _would_overwrite(config)
    first_output = folder / "test_data_set_0" / "output_0.pb"
    if os.path.lexists(first_output) and not is_ours:
        raise _would_overwrite(first_output)


def _would_overwrite(path: Path) -> UsageError:
    problem = f"the test data would overwrite {path}, which mil2onnx did not write, or which was edited since"
    return UsageError(problem, hint="give `test_data` a new or empty folder")


def write_test_data(verdict: Verdict, model: Path, folder: Path) -> None:
    """Trials as `test_data_set_N`, and the limits as `data.json` and `config.txt`."""
    cases = verdict.cases[:_MOST_SETS]
    if not cases:
        raise UsageError(
            "there is no test data to save: the outputs are random, or every trial met a near tie",
            hint="give other inputs with `inputs`, or leave the test data out",
        )
    input_ports, output_ports = _ports_in_order(model)
    contents: dict[str, bytes] = {}  # by path within the folder
    for number, (inputs, outputs) in enumerate(cases):
        contents |= _tensor_files(f"test_data_set_{number}/input", input_ports, inputs)
        contents |= _tensor_files(f"test_data_set_{number}/output", output_ports, outputs)
    try:
        check_test_data_folder(folder)
        earlier_files = _earlier_files(folder)
        for name in contents:
            if os.path.lexists(folder / name) and folder / name not in earlier_files:
                raise _would_overwrite(folder / name)
        for path in earlier_files:
            path.unlink()
            with contextlib.suppress(OSError):  # it holds something else
                path.parent.rmdir()
        # The list comes first, so that the files of a call that is interrupted are known for ours.
        for name, content in (_limit_files(verdict, cases, list(contents)) | contents).items():
            write_whole(folder / name, functools.partial(Path.write_bytes, data=content))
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


def _listed_files(folder: Path) -> list[str] | None:
    """What an earlier call wrote here. None if there was none."""
    try:
        limits = json.loads((folder / "data.json").read_bytes())
        return list(limits["files"]) if "relative_l2" in limits else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _earlier_files(folder: Path) -> set[Path]:
    """Those would fail a new model if they stayed."""
    listed = _listed_files(folder) or []
    return {path for path in folder.glob("test_data_set_*/*.pb") if path.relative_to(folder).as_posix() in listed}


def _tensor_files(stem: str, ports: Mapping[str, Port], arrays: Mapping[str, Array]) -> dict[str, bytes]:
    from onnx import numpy_helper

    contents = {}
    for number, (name, port) in enumerate(ports.items()):
        with np.errstate(over="ignore"):
            array = arrays[name].astype(NUMPY[port.type.dtype])
        contents[f"{stem}_{number}.pb"] = numpy_helper.from_array(array, name).SerializeToString()
    return contents


def _limit_files(verdict: Verdict, cases: Sequence[Case], files: list[str]) -> dict[str, bytes]:
    # Test runners compare element by element, with one pair of tolerances for all outputs.
    floats = [array for _, outputs in cases for array in outputs.values() if holds_floats(array) and array.size]
    largest_rms = max((norm(array) / math.sqrt(array.size) for array in floats), default=0)
    rtol, atol = verdict.limit, verdict.limit * largest_rms
    relative_l2 = {row.name: row.limit for row in verdict.outputs if row.against == "reference"}
    limits = {"rtol": rtol, "atol": atol, "relative_l2": relative_l2, "files": files}
    config = f"per_sample_tolerance:{atol:g}\nrelative_per_sample_tolerance:{rtol:g}\n"
    return {"data.json": (json.dumps(limits, indent=1) + "\n").encode(), "config.txt": config.encode()}
