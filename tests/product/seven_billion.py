"""A decoder of 7 billion 4-bit weights. They go straight to the disk, so writing it takes little memory."""

import struct

import numpy as np

from mil2onnx.mil.ir import Value
from mil2onnx.mil.types import TensorType
from samples.writer import Writer
from tests.llama import Llama, Network

LLAMA = Llama(heads=32, groups=32, head_width=128, layers=42, vocabulary=32000)


class _File:
    """Stands in for the writer's array of bytes."""

    def __init__(self, file):
        self.file = file

    def __len__(self):
        return self.file.tell()

    def __iadd__(self, data):
        self.file.write(data)
        return self


class _StreamingWriter(Writer):
    def __init__(self, file):
        super().__init__()
        file.write(self.blob)
        self.blob = _File(file)
        low, high = self.random.integers(-7, 8, (2, 1 << 25), np.int8).view(np.uint8) & 15
        self.pool = (low | high << 4).tobytes()

    def quantized(self, rows, columns, dtype, block):
        """Each weight is another stretch of one pool of random bytes."""
        size, offset = rows * columns // 2, len(self.blob)
        start = self.random.integers(len(self.pool) - size)
        self.blob += struct.pack("<IIQQQ", 0xDEADBEEF, 8, size, offset + 64, 0).ljust(64, b"\0")
        self.blob += self.pool[start : start + size]
        self._records += 1
        scales = self.random.uniform(1.4, 2, (rows, columns // block)) / 8 / columns**0.5
        path = 'tensor<string, []>("@model_path/weights/weight.bin")'
        data = f"tensor<int4, [{rows}, {columns}]>(BLOBFILE(path = {path}, offset = tensor<uint64, []>({offset})))"
        weight = Value(self._name("weight"), TensorType("fp16", (rows, columns)))
        scale = self._literal(self._constant(scales))
        self.lines.append(
            f"{weight.type} {weight.name} = constexpr_blockwise_shift_scale(data = {data}, scale = {scale});"
        )
        return weight


def save(folder):
    (folder / "weights").mkdir(parents=True)
    with (folder / "weights/weight.bin").open("wb") as file:
        w = _StreamingWriter(file)
        (folder / "model.mil").write_text(w.text(Network(LLAMA, w).logits()))
        file.seek(0)
        file.write(struct.pack("<II", w._records, 2))
    return folder
