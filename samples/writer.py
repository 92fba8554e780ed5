"""Writes MIL text and a weight file the way Apple's compiler lays them out. The samples and the tests use it."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mil2onnx.mil.bind import bind
from mil2onnx.mil.constants import Immediate
from mil2onnx.mil.infer import infer
from mil2onnx.mil.ir import Op, Value
from mil2onnx.mil.ops import SCHEMAS
from mil2onnx.mil.types import BITS, NUMPY, StateType, TensorType, dtype_of

_BLOB_CODES = {"fp16": 1, "fp32": 2, "uint8": 3, "int8": 4, "int4": 8, "uint1": 9, "uint2": 10, "uint4": 11}
_BLOB_CODES |= {"uint3": 12, "uint6": 13}
_INLINE = 10  # elements
_PREDICATES = {"equal", "greater", "greater_equal", "less", "less_equal", "not_equal"}


@dataclass(frozen=True)
class Typed:
    """Numbers with an element type that NumPy lacks, such as int4."""

    values: np.ndarray
    dtype: str


def packed(values, bits):
    """Fields of `bits` bits, low bit first."""
    fields = np.unpackbits(np.asarray(values).astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(fields.ravel(), bitorder="little")


class Writer:
    """Any MIL op is a method that takes its arguments by name; a first unnamed one is `x`.

    Result types are inferred. `result=` states the shape, and `like=` the element type, where that is not enough.
    """

    def __init__(self, opset=18, dtype="fp16", seed=0):
        self.opset, self.dtype, self.random = opset, dtype, np.random.default_rng(seed)
        self.inputs, self.lines, self.attributes = [], [], ""
        self.blob, self._records, self._count = bytearray(64), 0, 0

    def input(self, name, shape, dtype=None, state=False):
        type = TensorType.of(dtype or self.dtype, shape)
        self.inputs.append(Value(name, StateType(type) if state else type))
        return self.inputs[-1]

    def normal(self, *shape, scale=None):
        """Scaled by default so that a layer with this weight keeps its activations near 1."""
        scale = scale or (np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1)
        return (self.random.standard_normal(shape) * scale).astype(NUMPY[self.dtype])

    def _name(self, stem):
        self._count += 1
        return f"{stem}_{self._count}"

    def _constant(self, given):
        if isinstance(given, Typed):
            return Immediate(given.values, given.dtype)
        values = np.asarray(given)
        plain = {"float64": self.dtype, "int64": "int32"}.get(values.dtype.name)
        return Immediate(values, plain or dtype_of(values))

    def _literal(self, constant):
        type = constant.type
        if type.size <= _INLINE or type.dtype not in _BLOB_CODES:
            return f"{type}({json.dumps(constant.values.tolist()).replace('Infinity', 'inf').replace('NaN', 'nan')})"
        bits = BITS[type.dtype]
        data = (packed(constant.values, bits) if bits < 8 else constant.values).tobytes()
        offset = len(self.blob)
        header = struct.pack(
            "<IIQQQ", 0xDEADBEEF, _BLOB_CODES[type.dtype], len(data), offset + 64, -type.size * bits % 8
        )
        self.blob += header.ljust(64, b"\0") + data + bytes(-len(data) % 64)
        self._records += 1
        path = 'tensor<string, []>("@model_path/weights/weight.bin")'
        return f"{type}(BLOBFILE(path = {path}, offset = tensor<uint64, []>({offset})))"

    def const(self, given, stem="const"):
        if isinstance(given, Value):
            return given
        constant = self._constant(given)
        value = Value(self._name(stem), constant.type, constant)
        self.lines.append(f"{value.type} {value.name} = const()[val = {self._literal(constant)}];")
        return value

    def __getattr__(self, kind):
        if kind not in SCHEMAS:
            raise AttributeError(kind)
        return lambda *x, **arguments: self.op(kind, **dict(zip(("x", "y"), x, strict=False)), **arguments)

    def op(self, kind, name=None, result=None, like=None, results=1, **arguments):
        bound, listed = {}, []
        for key, given in sorted(arguments.items()):
            if given is None:
                continue
            if SCHEMAS[kind].parameters[key].is_variadic:
                bound[key] = tuple(self.const(one, key) for one in given)
                listed.append(f"{key} = ({', '.join(value.name for value in bound[key])})")
            elif kind.startswith("constexpr") and not isinstance(given, Value):
                constant = self._constant(given)
                bound[key] = (Value(key, constant.type, constant),)
                listed.append(f"{key} = {self._literal(constant)}")
            else:
                bound[key] = (self.const(given, key),)
                listed.append(f"{key} = {bound[key][0].name}")
        first = next(bound[key][0] for key in SCHEMAS[kind].parameters if key in bound and key != "cond")
        dtype = like or arguments.get("dtype") or ("bool" if kind in _PREDICATES else first.dtype)
        dtype = self.dtype if kind.startswith("constexpr") and not like else dtype
        outputs = [Value(name or self._name(kind), TensorType(dtype, ())) for _ in range(results)]
        op = Op(kind, *bind(SCHEMAS[kind], bound, self.opset), outputs, self.opset)
        for value, shape in zip(outputs, [result] * results if result is not None else infer(op), strict=True):
            value.type = TensorType.of(dtype, shape)
        declared = ", ".join(f"{value.type} {value.name}" for value in outputs) + " = " * bool(outputs)
        as_attributes = kind.startswith("constexpr") and self.opset < 18
        call = f"()[{', '.join(listed)}]" if as_attributes else f"({', '.join(listed)})"
        self.lines.append(f"{declared}{kind}{call};")
        return outputs[0] if results == 1 else outputs

    def palette(self, *shape, bits=4, groups=1):
        table = np.sort(self.normal(groups, 2**bits, scale=np.prod(shape[1:]) ** -0.5))
        table -= table.mean(axis=1, keepdims=True)
        indices = self.random.integers(0, 2**bits, shape)
        if self.opset < 18:
            sizes = np.array(shape, np.uint32)
            return self.constexpr_lut_to_dense(indices=packed(indices, bits), lut=table[0], shape=sizes, result=shape)
        lut = table.reshape(groups, *(1,) * (len(shape) - 1), -1, 1)
        return self.constexpr_lut_to_dense(indices=Typed(indices, f"uint{bits}"), lut=lut, result=shape)

    def sparse(self, *shape, density=0.25):
        mask = self.random.random(shape) < density
        values = self.normal(int(mask.sum()), scale=(np.prod(shape[1:]) * max(density, 0.25)) ** -0.5)
        if self.opset < 18:
            sizes = np.array(shape, np.uint32)
            return self.constexpr_sparse_to_dense(mask=packed(mask, 1), nonzero_data=values, shape=sizes, result=shape)
        return self.constexpr_sparse_to_dense(mask=Typed(mask, "uint1"), nonzero_data=values, result=shape)

    def quantized(self, *shape, dtype="int8", block=None, offset=False):
        """With a scale for each row, or for each `block` of a row."""
        half = 2 ** (BITS[dtype] - 1)
        middle = 0 if dtype.startswith("int") else half
        data = Typed(self.random.integers(middle - half + 1, middle + half, shape), dtype)
        blocks = (shape[0], shape[1] // (block or shape[1]), *(1,) * (len(shape) - 2))
        scale = (self.random.uniform(1.4, 2, blocks) / half / np.prod(shape[1:]) ** 0.5).astype(NUMPY[self.dtype])
        zero = middle + self.random.integers(-1, 2, blocks) * offset
        if self.opset < 18:
            operands = {"quantized_data": data, "scale": scale.ravel(), "zero_point": Typed(zero.ravel(), dtype)}
            return self.constexpr_affine_dequantize(**operands, axis=0, result=shape)
        zero = Typed(zero, dtype) if zero.any() else None
        return self.constexpr_blockwise_shift_scale(data=data, scale=scale, offset=zero, result=shape)

    def text(self, *outputs):
        inputs = ", ".join(f"{value.type} {value.name}" for value in sorted(self.inputs, key=lambda value: value.name))
        return "\n".join(
            [
                f"program({'1.3' if self.opset >= 18 else '1.0'})",
                "{",
                f"    func main<ios{self.opset}>({inputs}) {self.attributes}{{",
                *(f"        {line}" for line in self.lines),
                f"    }} -> ({', '.join(value.name for value in outputs)});",
                "}",
            ]
        )

    def save(self, folder, *outputs):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.mil").write_bytes(self.text(*outputs).encode())
        if self._records:
            self.blob[:8] = struct.pack("<II", self._records, 2)
            (folder / "weights").mkdir(exist_ok=True)
            (folder / "weights" / "weight.bin").write_bytes(self.blob)
        return folder
