"""What a converted model records about itself, and reading that back."""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidModelError, UnsupportedError, UsageError
from ..mil.description import Metadata, Repair
from ..mil.ir import Origin
from ..mil.signature import Port, Signature
from ..mil.sizes import Outline
from ..mil.types import PortType, dtype_of
from ..options import Options
from .decoder import Decoder
from .fingerprint import Fingerprint, extents
from .providers import CPU

if TYPE_CHECKING:
    import onnx

KEY = "mil2onnx"
FORMAT = 3
# The record's first key: the CRC-32 of the model's file, with zeros in place of these eight digits.
_SEAL = '{"checksum": "%08x"'


@dataclass(frozen=True)
class Record:
    signature: Signature
    options: Options
    function: str | None = None
    random_weights: bool = False
    # The tensors that hold a value of the source with its axes in another order.
    transposed: Mapping[str, Origin] = field(default_factory=dict)
    repairs: tuple[Repair, ...] = ()
    data: Fingerprint | None = None  # of the external tensors
    tolerance: float | None = None  # the user's own limit for an output
    in_place: tuple[str, ...] = ()  # the states whose input and output may share a buffer
    splits_activations: bool = False  # only in format 2
    # Those of `transposed` that are then reshaped, with the shape before and after. The source may declare less.
    reshaped: Mapping[str, tuple[Outline, Outline]] = field(default_factory=dict)
    decoder: Decoder | None = None  # of a language model that has its source's inputs
    format: int = FORMAT
    checksum: int | None = None  # of the model's file, in a record that was read

    @property
    def can_bind_buffers(self) -> bool:
        """ONNX Runtime binds none for strings."""
        return all(port.type.dtype != "string" for port in self.signature.inputs + self.signature.outputs)

    @property
    def takes_padded_mask(self) -> bool:
        """Of a model for genai. Before format 3, it took the length of the text from the width of its mask."""
        return self.format >= 3

    def source_values(self, tensors: Iterable[str], source_names: Collection[str]) -> dict[str, Origin]:
        """The tensors that hold one of the named values. An origin's `order` is None unless the tensor is transposed.

        A tensor with the name of a source's value is that value. `transposed` lists those that hold one transposed.
        """
        if self.format == 1:
            return _from_format_1(tensors, source_names)
        origins = {tensor: self.transposed.get(tensor, Origin(tensor)) for tensor in tensors}
        return {tensor: origin for tensor, origin in origins.items() if origin.name in source_names}

    def overwritten(self, provider: str) -> dict[str, str]:
        """The output that takes the buffer of each state that is updated in place."""
        # Another provider may compile the graph whole, and write in an order of its own.
        shared = self.in_place if provider == CPU and self.can_bind_buffers else ()
        return {port.name: port.result for port in self.signature.states if port.name in shared}


def stamp(model: onnx.ModelProto, record: Record, metadata: Metadata) -> None:
    """Put the record, and what the source says about itself, into the model's metadata. Nothing may change after."""
    ours = {
        "checksum": 8 * "0",
        "format": FORMAT,
        "function": record.function,
        "options": asdict(record.options),
        "random_weights": record.random_weights,
        **record.signature.to_json(),
        "transposed": {tensor: [origin.name, origin.order] for tensor, origin in record.transposed.items()},
        "reshaped": record.reshaped,
        "in_place": record.in_place,
        "repairs": [asdict(repair) for repair in record.repairs],
        "data": record.data and asdict(record.data),
        "tolerance": record.tolerance,
        "decoder": record.decoder and record.decoder.to_json(),
    }
    about = {key: value for key, value in asdict(metadata).items() if key != "user" and value}
    properties = {**about, KEY: json.dumps(ours, ensure_ascii=False)}
    for key, value in sorted(metadata.user.items()):
        while key in properties:
            key = f"user.{key}"
        properties[key] = value
    model.doc_string = metadata.description
    for key, value in properties.items():
        model.metadata_props.add(key=key, value=value)
    (entry,) = (entry for entry in model.metadata_props if entry.key == KEY)
    checksum = zlib.crc32(model.SerializeToString(deterministic=True))
    entry.value = entry.value.replace(_SEAL % 0, _SEAL % checksum, 1)


def is_as_written(path: Path, record: Record) -> bool:
    """Whether the model's own file is sure to be unchanged. Formats 1 and 2 cannot tell."""
    if record.checksum is None:
        return False
    before, _, after = path.read_bytes().rpartition((_SEAL % record.checksum).encode())
    return zlib.crc32(before + (_SEAL % 0).encode() + after) == record.checksum


def open_model(path: Path) -> tuple[onnx.ModelProto, Record]:
    """The graph without its external data, and its record. One from another tool is described by its graph."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", hint="give the path of a converted model") from error
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise InvalidModelError("this is not an ONNX model, or it is cut short", where=str(path), hint="convert again")
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    try:
        record = _from_graph(model.graph) if text is None else _from_json(text, path)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        problem = f"cannot read the model's signature ({error!r})"
        raise InvalidModelError(problem, where=str(path), hint="convert it again") from error
    return model, record


def _from_json(text: str, path: Path) -> Record:
    data = json.loads(text)
    if data["format"] > FORMAT:
        problem = f"the model's metadata has format {data['format']}, and this version reads up to {FORMAT}"
        raise UnsupportedError(problem, where=str(path), hint="upgrade mil2onnx")
    signature, options = Signature.from_json(data), _options_from_json(data["options"])
    transposed = {tensor: Origin(name, tuple(order)) for tensor, (name, order) in data.get("transposed", {}).items()}
    repairs = tuple(Repair(entry["kind"], entry["name"], entry["where"]) for entry in data.get("repairs", ()))
    fingerprint = Fingerprint(data["data"]["layout"], data["data"]["whole"]) if data.get("data") else None
    tolerance = data.get("tolerance")
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise ValueError(f"a tolerance of {tolerance}")
    return Record(
        signature,
        options,
        data["function"],
        data["random_weights"],
        transposed,
        repairs,
        fingerprint,
        tolerance,
        in_place=tuple(data.get("in_place", ())),
        splits_activations=bool(data.get("splits_activations")),
        reshaped={tensor: (tuple(old), tuple(new)) for tensor, (old, new) in data.get("reshaped", {}).items()},
        decoder=Decoder.from_json(data["decoder"], signature) if data.get("decoder") else None,
        format=data["format"],
        checksum=int(data["checksum"], 16) if "checksum" in data else None,
    )


def _options_from_json(stored: dict[str, Any]) -> Options:
    """Format 1 did not clip images. Formats 1 and 2 have "cpu" as another name for the target "ort"."""
    migrated = {"clip_images": False, **stored}
    if migrated.get("target") == "cpu":
        migrated["target"] = "ort"
    return Options(**migrated)


def _from_format_1(tensors: Iterable[str], source_names: Collection[str]) -> dict[str, Origin]:
    """Format 1 named a transposed value `x@021`, and a step towards one `x/Add`. An ambiguous name is left out."""
    origins = {}
    for tensor in tensors:
        name, _, digits = tensor.rpartition("@")
        may_be_transposed = name in source_names and sorted(digits) == [str(axis) for axis in range(len(digits))]
        if "/" in tensor or may_be_transposed == (tensor in source_names):
            continue
        origins[tensor] = Origin(name, tuple(map(int, digits))) if may_be_transposed else Origin(tensor)
    return origins


def _from_graph(graph: onnx.GraphProto) -> Record:
    import numpy as np
    from onnx.helper import tensor_dtype_to_np_dtype

    def port(info: onnx.ValueInfoProto) -> Port:
        tensor = info.type.tensor_type
        shape = tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim)
        example = np.empty(0, tensor_dtype_to_np_dtype(tensor.elem_type))
        return Port(info.name, PortType(dtype_of(example), shape))

    stored = {tensor.name for tensor in graph.initializer}
    inputs = tuple(port(info) for info in graph.input if info.name not in stored)
    return Record(Signature(inputs, tuple(map(port, graph.output))), Options(clip_images=False))


def data_files(model: onnx.ModelProto) -> list[str]:
    """Their names, relative to the model's folder."""
    return list(dict.fromkeys(extent.file for extent in extents(model)))


def model_files(path: Path, model: onnx.ModelProto) -> list[Path]:
    """The model's own file, and then its data files."""
    return [path, *(path.parent / name for name in data_files(model))]
