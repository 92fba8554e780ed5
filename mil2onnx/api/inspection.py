"""`inspect`: what a model is, with or without its weights."""

import collections
import functools
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

from .. import compiler, read
from ..errors import Error, InvalidModelError
from ..mil.check import unsupported
from ..mil.cost import compression, multiplications
from ..mil.ir import Function, Op
from ..mil.signature import Signature
from ..options import Target
from ..options.types import PathLike, Shapes
from ..random_weights import fill_missing_weights
from ..report.repairs import repairs_json
from ..report.summary import Failure, Summary, UnsupportedOp
from ..runtime.record import KEY, model_files, open_model
from ..sniff import is_onnx
from .arguments import checked_path
from .memory import count_parameters, estimate_memory
from .outputs import total_bytes


def inspect(
    path: PathLike, *, function: str | None = None, shape: Shapes | None = None, target: Target = "portable"
) -> Summary:
    """Describe a source or a converted model. No weight file is needed.

    A source that cannot be converted is not an error: see the summary's `unsupported`. Nor is a model that cannot be
    read among several in a folder: see `failed`.

    Args:
        path: A source, in any form that `convert` takes, or a converted model. Or a folder of either.
        function: One function of a multifunction source. Otherwise its default.
        shape: Fixes flexible inputs for the FLOPs and the memory, such as {"audio": (1, 80, 3000)}.
        target: The runtime that the memory is estimated for, as `convert` takes it.

    Raises:
        Error: The file or an argument cannot be used.
    """
    path = checked_path(path)
    if is_onnx(path):
        return _inspect_converted(path)
    try:
        sources = read.find_sources(path)
    except InvalidModelError:
        if converted := sorted(filter(is_onnx, path.glob("*.onnx"))):
            return _inspect_each(path, {model: functools.partial(_inspect_converted, model) for model in converted})
        raise
    if len(sources) == 1:
        return _inspect_source(path, sources[0], function, shape, target)
    jobs = {s.path: functools.partial(_inspect_source, s.path, s, function, shape, target) for s in sources}
    return _inspect_each(path, jobs)


def _inspect_each(folder: Path, jobs: Mapping[Path, Callable[[], Summary]]) -> Summary:
    """One model that is refused does not stop the others."""
    summaries, failures = [], []
    for path, job in jobs.items():
        try:
            summaries.append(job())
        except Error as error:
            failures.append(Failure(path=str(path), error=error.message, where=error.where, hint=error.hint))
    refused = [entry for summary in summaries for entry in summary.unsupported]
    refused += [UnsupportedOp(op="the whole model", count=1, where=failure["path"]) for failure in failures]
    models = [summary.to_json() for summary in summaries]
    return Summary(path=str(folder), models=models, failed=failures, unsupported=refused)


def _inspect_source(
    path: Path, source: read.Source, function_name: str | None, shapes: Shapes | None, target: Target
) -> Summary:
    program = read.load(source, allow_missing_weights=True, check_weights=False)
    fill_missing_weights(program)  # the passes read small constants
    function = compiler.find_function(program, function_name)
    unsupported_ops = _unsupported_ops(function)
    sized = function
    if shapes and not unsupported_ops:
        from ..passes.canonical.shapes import propagated

        sized = propagated(compiler.select(program, function_name, shapes))
    bytes_by_scheme = compression(function)
    return Summary(
        path=str(path),
        kind=program.format or f"ML Program, ios{function.opset}",
        function=function.name,
        functions=list(program.functions),
        metadata=asdict(program.metadata),
        signature=Signature.of(sized).to_json(),
        ops=dict(collections.Counter(op.kind for op in function.body.walk()).most_common()),
        parameters=count_parameters(function),
        compression=bytes_by_scheme,
        bytes=sum(bytes_by_scheme.values()),
        flops=2 * sum(map(multiplications, sized.body.walk())),
        static=all(value.tensor.is_static for value in sized.body.inputs),
        memory=estimate_memory(sized, target),
        repairs=repairs_json(function.repairs),
        unproven=program.unproven or None,
        unsupported=unsupported_ops,
    )


def _unsupported_ops(function: Function) -> list[UnsupportedOp]:
    by_kind: dict[str, list[Op]] = {}
    for op in unsupported(function):
        by_kind.setdefault(op.kind, []).append(op)
    return [UnsupportedOp(op=kind, count=len(ops), where=ops[0].where) for kind, ops in by_kind.items()]


def _inspect_converted(path: Path) -> Summary:
    proto, record = open_model(path)
    files = model_files(path, proto)
    return Summary(
        path=str(path),
        kind=f"ONNX model, from {proto.producer_name or 'an unknown tool'} {proto.producer_version}".rstrip(),
        function=record.function,
        metadata={entry.key: entry.value for entry in proto.metadata_props if entry.key != KEY},
        signature=record.signature.to_json(),
        ops=dict(collections.Counter(node.op_type for node in proto.graph.node).most_common()),
        bytes=total_bytes(files),
        files=list(map(str, files)),
        options=asdict(record.options),
        random_weights=record.random_weights,
        tolerance=record.tolerance,
        repairs=repairs_json(record.repairs),
    )
