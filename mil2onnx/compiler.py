"""From a source to files on disk: select the function, optimise, lower, write."""

import contextlib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .adapt import adapt
from .adapt.fitting import fitting
from .adapt.images import shape_for
from .adapt.outputs import kept
from .analysis.decoder import find_decoder
from .errors import InvalidModelError, UnsupportedError, UsageError
from .lower.footprint import Footprint, copied_caches, footprint
from .lower.memory import SMALL_MODEL
from .lower.weights.plan import NO_CARE, Care, Plan
from .mil.check import unsupported
from .mil.ir import Function, Program
from .mil.rounding import keep_deciding_roundings
from .mil.signature import Port, Signature
from .mil.trace import source_of
from .mil.types import NARROW_FLOATS, StateType, TensorType
from .options import Options, Request
from .runtime.decoder import Decoder
from .runtime.feeds import check_shape
from .runtime.fingerprint import take_fingerprint
from .runtime.record import Record, stamp
from .write.data import DataFiles

_PROTOBUF_LIMIT = (2 << 30) - (32 << 20)
_DEFAULTS = Options()


def find_function(program: Program, name: str | None) -> Function:
    function = program.functions.get(name or program.default_function)
    if function is None:
        raise UsageError(f"{program.name} has no function '{name}'", hint=f"it has {', '.join(program.functions)}")
    return function


def select(
    program: Program, name: str | None, shapes: Mapping[str, Sequence[int]] | None = None, options: Options = _DEFAULTS
) -> Function:
    """One function, as both engines run it."""
    function = find_function(program, name)
    if options.keep:  # first, since what it leaves out need not convert
        function = kept(function, options.keep)
    refused = unsupported(function)
    if refused:
        kinds = {op.kind: op for op in reversed(refused)}
        listed = "".join(f"\n  {kind}, first at {op.where}" for kind, op in sorted(kinds.items()))
        raise UnsupportedError(
            f"{program.name} uses ops that cannot be converted:{listed}",
            hint="docs/ops.md lists the supported ops; a custom layer must be rebuilt from those before export",
        )
    _refuse_unheld_types(function)
    _refuse_shared_names(function)
    function = adapt(keep_deciding_roundings(function), options)
    if options.place.fixes_shapes:
        shapes = {**_default_shapes(function, shapes or {}), **(shapes or {})}
    function = _with_shapes(function, shapes) if shapes else function
    if options.fit is not None:
        function = fitting(_with_one_flexible_input(function), options.fit)
    if options.batch is None:
        return function
    from .batching import batched

    return batched(function, options)


def _refuse_unheld_types(function: Function) -> None:
    for value in function.body.inputs + function.body.outputs:
        if value.dtype in NARROW_FLOATS and value.dtype != "fp16":
            problem = f"'{value.name}' is {value.dtype}, which ONNX Runtime cannot take from or give to NumPy"
            raise UnsupportedError(problem, hint="export the model with fp16 or fp32 inputs and outputs")


def _refuse_shared_names(function: Function) -> None:
    """A pipeline's stage may write over an input. ONNX has one value for a name."""
    inputs = {value.name: value for value in function.body.inputs}
    for name, value in zip(function.output_names, function.body.outputs, strict=True):
        if name in inputs and source_of(value, "cast", "identity") is not inputs[name]:
            problem = f"'{name}' is an input, and also an output with other values; in ONNX they need different names"
            raise UnsupportedError(problem, hint="export the model again with another name for the output")


def _default_shapes(function: Function, given: Container[str]) -> dict[str, tuple[int, ...]]:
    """Where an author gives none, coremltools writes the least of each range, which is seldom what is wanted."""
    signature = Signature.of(function)
    ports = [port for port in signature.inputs + signature.states if not port.type.is_static and port.name not in given]
    for port in ports:
        least = tuple(max(low, 1) for low, _ in port.feature.ranges or ())
        if port.feature.default_shape in (None, least):
            problem = (
                f"this destination needs fixed shapes, and the source suggests none for '{port.name}', {port.type}"
            )
            raise UsageError(problem, hint="give one with `shape`")
    return {port.name: port.default_shape for port in ports}


def _with_one_flexible_input(function: Function) -> Function:
    """Listed shapes of several inputs go together, so a picture could not choose its own."""
    listed = [port for port in Signature.of(function).inputs if port.feature.enumerated]
    if len(listed) > 1 and any(port.feature.image for port in listed):
        return _fixed(function, [(port, port.default_shape) for port in listed])
    return function


def _with_shapes(function: Function, shapes: Mapping[str, Sequence[int]]) -> Function:
    signature = Signature.of(function)
    ports = {port.name: port for port in (*signature.inputs, *signature.states)}
    for name in shapes:
        if name not in ports:
            raise UsageError(f"there is no input '{name}' to give a shape", hint=f"the inputs are {', '.join(ports)}")
    fitted = [(ports[name], shape_for(ports[name], tuple(shape))) for name, shape in shapes.items()]
    for port, shape in fitted:
        check_shape(_without_upper_bounds(port) if port.type.admits(shape) else port, shape)
    return _fixed(function, fitted)


def _without_upper_bounds(port: Port) -> Port:
    """Exporters declare ranges that are too small even to run, and the graph itself takes any size."""
    ranges = port.feature.ranges and tuple((low, None) for low, _ in port.feature.ranges)
    return replace(port, feature=replace(port.feature, ranges=ranges))


def _fixed(function: Function, shapes: list[tuple[Port, tuple[int, ...]]]) -> Function:
    function = replace(function.copy(), input_features=dict(function.input_features))
    values = {value.name: value for value in function.body.inputs}
    for port, shape in shapes:
        value = values[port.name]
        fixed = TensorType(value.dtype, shape)
        value.type = StateType(fixed) if isinstance(value.type, StateType) else fixed
        function.input_features[port.name] = replace(port.feature, default_shape=None, ranges=None, enumerated=None)
    return function


def with_default_shapes(function: Function) -> Function:
    """With the sizes that follow when each flexible input has its default shape."""
    from .passes.canonical.shapes import propagated

    signature = Signature.of(function)
    flexible = [port for port in (*signature.inputs, *signature.states) if not port.type.is_static]
    if flexible:
        with contextlib.suppress(InvalidModelError):  # a default may be too small for the function to run
            return propagated(_fixed(function, [(port, port.default_shape) for port in flexible]))
    return function


@dataclass(frozen=True)
class Written:
    nodes: dict[str, int]  # by file name
    records: dict[str, Record]
    footprints: dict[str, Footprint]
    data: list[str]
    side_files: Sequence[str] = ()  # what a format needs beside the model


@dataclass(frozen=True)
class Prepared:
    """A function that is ready to be lowered."""

    source: Function
    function: Function
    decoder: Decoder | None  # if it is a language model, and called as its source is
    care: Care = NO_CARE


def prepare(request: Request, source: Function, leave_out: Container[str] = ()) -> Prepared:
    """`leave_out` has names of passes."""
    from .passes import optimize

    function, options, decoder = source, request.options, find_decoder(source)
    if options.optimize:
        request.announce(f"optimising {source.name}")
        function = optimize(source, options, leave_out)
    if not options.mode.multiplies_integers:
        return Prepared(source, function, decoder)
    from .calibration import needed_care

    request.announce(f"finding the sensitive layers of {source.name}")
    return Prepared(source, function, decoder, needed_care(request, source, function, decoder))


def write_models(
    request: Request, program: Program, functions: Mapping[str, Function], folder: Path, data_name: str
) -> Written:
    """Write each function under its file name. They share their data files."""
    # Functions share a weight only if all of them stack it, or none.
    leave_out = () if all(function.has_states for function in functions.values()) else ("stack_layers",)
    prepared = {name: prepare(request, source, leave_out) for name, source in functions.items()}
    return write_prepared(request, program, prepared, folder, data_name)


def write_prepared(
    request: Request, program: Program, functions: Mapping[str, Prepared], folder: Path, data_name: str
) -> Written:
    from .lower.export import export
    from .lower.interface import computed_names, lower
    from .lower.nodes import walk
    from .lower.placement import left_to_cpu

    nodes, records, footprints = {}, {}, {}
    options, shared = request.options, len(functions) > 1
    part_size = request.split_data or options.place.part_size
    with contextlib.closing(DataFiles(folder, data_name, part_size, shared, options.place.data_separator)) as data:
        for name, prepared in functions.items():
            function = prepared.function
            signature = Signature.of(function)
            signature = signature.widened() if options.io == "fp32" else signature
            request.announce(f"lowering {name}")
            plan = Plan(function, options, shares_data=shared, care=prepared.care)
            footprints[name] = footprint(function, with_default_shapes(function), plan)
            lowered = lower(function, signature, options, computed_names(prepared.source), plan)
            footprints[name] = replace(footprints[name], left_to_cpu=left_to_cpu(lowered))
            if options.optimize:
                copied = copied_caches(function, lowered.in_place, prepared.decoder.pasts if prepared.decoder else ())
                footprints[name] = replace(footprints[name], copied_caches=copied)
            size = sum(constant.type.nbytes for constant in lowered.initializers.values())
            if request.single_file and size > _PROTOBUF_LIMIT:
                problem = f"{name} has {size:,} bytes of tensors, and one ONNX file holds at most 2 GiB"
                raise UsageError(problem, hint="leave out `single_file=True`, or use `split_data`")
            inline = request.single_file or (size <= SMALL_MODEL and not shared and not request.split_data)
            request.announce(f"writing {name}")
            model = export(lowered, function.name, None if inline else data)
            data.flush()
            records[name] = Record(
                signature,
                options,
                function.name,
                program.random_weights,
                lowered.transposed,
                prepared.source.repairs,
                take_fingerprint(model, folder),
                request.tolerance,
                reshaped=lowered.reshaped,
                in_place=tuple(lowered.in_place),
                decoder=prepared.decoder and replace(prepared.decoder, signature=signature),
            )
            stamp(model, records[name], program.metadata)
            (folder / name).write_bytes(model.SerializeToString(deterministic=True))
            nodes[name] = sum(1 for _ in walk(lowered.nodes))
    return Written(nodes, records, footprints, data.names)
