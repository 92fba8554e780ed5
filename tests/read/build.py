"""Writes Core ML files byte by byte. The field numbers are Apple's, and are not taken from the reader under test."""

import io
import json
import struct
import zipfile

import numpy as np

_DATA_TYPES = {"bool": 1, "string": 2, "fp16": 10, "fp32": 11, "int32": 23, "int64": 24, "uint8": 31, "uint4": 35}
_RECORD_TYPES = {"fp16": 1, "fp32": 2, "uint8": 3, "int8": 4, "int4": 8, "uint1": 9, "uint4": 11, "int32": 14}
WEIGHTS = "@model_path/weights/weight.bin"


def _varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def message(*fields):
    """Pairs of a field number and an int, a float (as a double), a string, bytes, or a list of those."""
    data = b""
    for number, given in fields:
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, int):
                data += _varint(number << 3) + _varint(value)
            elif isinstance(value, float):
                data += _varint(number << 3 | 1) + struct.pack("<d", value)
            else:
                value = value.encode() if isinstance(value, str) else value
                data += _varint(number << 3 | 2) + _varint(len(value)) + value
    return data


def _pairs(mapping):
    return [message((1, key), (2, value)) for key, value in mapping.items()]


def tensor(dtype, *shape):
    sizes = [message((2, b"") if size is None else (1, message((1, size)))) for size in shape]
    return message((1, message((1, _DATA_TYPES[dtype]), (2, len(shape)), (3, sizes))))


def state(type):
    return message((5, message((1, type))))


DICTIONARY = message((4, message((1, tensor("string")), (2, tensor("fp32")))))


def value(values, dtype="fp32"):
    values = np.asarray(values)
    if dtype in ("fp16", "fp32"):
        held = (7 if dtype == "fp16" else 1, values.astype("<f2" if dtype == "fp16" else "<f4").tobytes())
    else:
        held = ({"int32": 2, "bool": 3, "string": 4, "int64": 5}[dtype], values.ravel().tolist())
    return message((2, tensor(dtype, *values.shape)), (3, message((1, message((held[0], message((1, held[1]))))))))


def stored(type, offset):
    return message((2, type), (5, message((1, WEIGHTS), (2, offset))))


def labels(classes):
    dtype = "string" if isinstance(classes[0], str) else "int64"
    type = message((2, message((1, tensor(dtype)), (2, message((1, message((1, len(classes)))))))))
    return message((2, type), (3, message((3, message((1, [value(label, dtype) for label in classes]))))))


def op(kind, outputs, blocks=(), **arguments):
    """An argument is a name, a `value`, or a list of those."""
    bound = {
        name: message((1, [message((1 if isinstance(each, str) else 2, each)) for each in listed]))
        for name, given in arguments.items()
        for listed in [given if isinstance(given, list) else [given]]
    }
    return message((1, kind), (2, _pairs(bound)), (3, _pairs(outputs)), (4, list(blocks)))


def const(name, type, val):
    return message((1, "const"), (3, _pairs({name: type})), (5, _pairs({"val": val})))


def block(ops, outputs, inputs=None):
    return message((1, _pairs(inputs or {})), (2, outputs), (3, ops))


def function(inputs, ops, outputs, opset="CoreML8"):
    return message((1, _pairs(inputs)), (2, opset), (3, _pairs({opset: block(ops, outputs)})))


def array(*shape, ranges=None, enumerated=None, default=None):
    fields = [(1, list(shape)), (2, 65568)]
    if ranges:
        fields.append((31, message((1, [message((1, low), (2, high)) for low, high in ranges]))))
    if enumerated:
        fields.append((21, message((1, [message((1, list(each))) for each in enumerated]))))
    if default is None:
        return message((5, message(*fields)))
    return message((5, message(*fields, (61, default))), (1000, 1))


def image(height, width, colorspace=20):
    return message((4, message((1, width), (2, height), (3, colorspace))))


DOUBLE, STRING, SCORES = (message((number, b"")) for number in (2, 3, 6))


def features(types):
    return [message((1, name), (2, f"about {name}"), (3, type)) for name, type in types.items()]


def description(inputs, outputs, *more):
    return message((1, features(inputs)), (10, features(outputs)), *more)


def model(described, kind, body):
    return message((1, 9), (2, described), (kind, body))


def program(described, **functions):
    return model(described, 502, message((1, 1), (2, _pairs(functions))))


def pipeline(described, *stages):
    return model(described, 202, message((1, list(stages))))


def weight_file(*records):
    """Pairs of an element type and its bytes. Returns the file, and each record's offset."""
    data, offsets = struct.pack("<II56x", len(records), 2), []
    for dtype, payload in records:
        offsets.append(len(data))
        data += struct.pack("<IIQQ40x", 0xDEADBEEF, _RECORD_TYPES[dtype], len(payload), len(data) + 64)
        data += payload + bytes(-len(payload) % 64)
    return data, offsets


def blob(type, offset=64, path=WEIGHTS):
    return f'{type}(BLOBFILE(path = string("{path}"), offset = uint64({offset})))'


def _chunk(data):
    return struct.pack("<Q", len(data)) + data


def coremldata(kind, described=None, spec=None, classes=None, source=""):
    tag = b"spec" if spec else b"generic"
    start = struct.pack("<II20x", kind, 1) + _chunk(tag) + struct.pack("<I28x", 9)
    if spec or not classes:
        return start + (spec or _chunk(described) + struct.pack("<I12x", kind))
    listed = [_chunk(each.encode()) if isinstance(each, str) else struct.pack("<q", each) for each in classes]
    form = struct.pack("<QQQ", 403, 100 if isinstance(classes[0], str) else 101, len(classes))
    return start + _chunk(described) + form + b"".join(listed) + _chunk(source.encode()) + bytes(8)


def package(protobuf, weights=None, folder="com.apple.CoreML", name="model.mlmodel"):
    """The files of a .mlpackage, by path."""
    manifest = {"rootModelIdentifier": "A", "itemInfoEntries": {"A": {"path": f"{folder}/{name}"}}}
    files = {"Manifest.json": json.dumps(manifest), f"Data/{folder}/{name}": protobuf}
    return files | ({f"Data/{folder}/weights/weight.bin": weights} if weights else {})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def zipped(files, prefix="", method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(prefix + name), content, method)
    return buffer.getvalue()
