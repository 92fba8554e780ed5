"""`run` on a table, and the rows that a caller gives to a classical model."""

import contextlib
import functools
import os
from dataclasses import replace
from pathlib import Path

from ..errors import UsageError
from ..mil.signature import Port, Signature
from ..mil.types import PortType
from ..options import Request
from ..options.types import Arrays
from ..report.running import TableReport
from ..runtime.arrays import write_arrays
from ..runtime.feeds import prepare
from ..runtime.rows import Rows, as_rows, row_count, run_rows
from ..runtime.tables import output_columns, read_table, write_table
from ..write.folder import OutputFolder
from . import outputs
from .arguments import by_name, checked_path, files_in
from .model import Model

_ARRAYS = (".npz", ".npy")


def _table_in(inputs: Arrays | None) -> Path | None:
    """A single file that is not NumPy's."""
    given = inputs[0] if isinstance(inputs, list | tuple) and len(inputs) == 1 else inputs
    if not isinstance(given, str | os.PathLike) or Path(given).suffix.lower() in _ARRAYS:
        return None
    return checked_path(given)


def _takes_columns(signature: Signature) -> bool:
    return any(port.feature.column for port in signature.inputs)


def is_for_a_table(request: Request, signature: Signature) -> bool:
    is_to_a_table = Path(request.outputs or "").suffix.lower() == ".csv"
    return _takes_columns(signature) and (is_to_a_table or _table_in(request.inputs) is not None)


def given_rows(inputs: Arrays | None, signature: Signature) -> Rows:
    """Any number of them, whatever the model takes in one call."""
    if not _takes_columns(signature):
        feeds = prepare(signature.inputs, by_name(inputs, signature.inputs))
        return {name: as_rows(signature, array) for name, array in feeds.items()}
    table, ports = _table_in(inputs), list(map(_for_any_rows, signature.inputs))
    return prepare(ports, read_table(table, ports) if table else by_name(inputs, ports))


def _for_any_rows(port: Port) -> Port:
    type = PortType(port.type.dtype, (None, *port.type.shape[1:]))
    return replace(port, type=type, feature=replace(port.feature, batch_axis=0)) if port.feature.column else port


def run_table(request: Request, model: Model) -> TableReport:
    path = checked_path(request.outputs) if request.outputs else None
    if path and path.suffix.lower() not in (".csv", ".npz"):
        raise UsageError(f"the results of a table cannot go into {path}", hint="name a .csv or an .npz file")
    outputs.refuse_overwriting([path] if path else [], model.files + files_in(request.inputs))
    rows = given_rows(request.inputs, model.signature)
    request.announce(f"running {row_count(rows):,} rows")
    results = run_rows(model.predict_arrays, model.signature, rows)
    columns = output_columns(model.signature, results)
    if path:
        is_table = path.suffix.lower() == ".csv"
        write = (
            functools.partial(write_table, columns=columns)
            if is_table
            else functools.partial(write_arrays, arrays=results)
        )
        with contextlib.closing(OutputFolder(path.parent, named=[path.name])) as folder:
            folder.write(path.name, write)
    return TableReport(columns, request.outputs)
