"""How an op case is written down, and how it becomes MIL text, inputs and expected values."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mil2onnx.mil.types import NUMPY, dtype_of

from ..support import literal, program_text


@dataclass(frozen=True)
class Operand:
    """An input of the program, or a constant. Without `values`, it is drawn from the case's own seed."""

    dtype: str
    is_input: bool
    values: object = None
    shape: tuple = ()
    bounds: tuple = (-2, 2)
    can_vary: bool = True

    def array(self, random):
        values = self.values
        if values is None:
            draw = random.uniform if self.dtype.startswith("fp") else random.integers
            values = draw(*self.bounds, self.shape)
        return np.asarray(values).astype(NUMPY[self.dtype])


def given(values, dtype="fp32"):
    """An input."""
    return Operand(dtype, True, values)


def ints(values, dtype="int32"):
    """An input of integers."""
    return Operand(dtype, True, values)


def sized(values, dtype="int32"):
    """An input whose own shape MIL needs to know, such as the `shape` of a reshape."""
    return Operand(dtype, True, values, can_vary=False)


def const(values, dtype="fp32"):
    return Operand(dtype, False, values)


def rand(*shape, dtype="fp32", bounds=(-2, 2)):
    """A seeded input."""
    return Operand(dtype, True, None, shape, bounds)


def weight(*shape, dtype="fp32", bounds=(-1, 1)):
    """A seeded constant."""
    return Operand(dtype, False, None, shape, bounds)


@dataclass(frozen=True)
class Result:
    dtype: str | None  # None is the type of the first operand
    shape: tuple
    values: object = None


def want(values, dtype=None):
    """A result worked out by hand."""
    return Result(dtype, np.shape(values), values)


def shaped(*shape, dtype=None):
    """A result whose values only the other engine judges. None is a size that depends on the values."""
    return Result(dtype, shape)


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    inputs: dict
    expected: dict = field(default_factory=dict)  # the outputs that were worked out by hand
    is_random: bool = False  # its outputs differ from run to run, except those that are expected

    def write(self, folder):
        path = Path(folder) / "model.mil"
        path.write_text(self.text, encoding="utf-8")
        return path


def tensor(dtype, shape):
    return f"tensor<{dtype}, [{', '.join('?' if size is None else str(size) for size in shape)}]>"


def constant(value):
    """A Python value as MIL text."""
    if isinstance(value, str):
        return f'string("{value}")'
    array = np.asarray(value)
    return literal(array, {"b": "bool", "i": "int32", "f": "fp32"}[array.dtype.kind] if array.size else "int32")


def _statement(name, kind, results, arguments, opset, flexible):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    inputs, declared, dtypes = {}, [], []

    def spelled(parameter, argument):
        if isinstance(argument, tuple):
            return f"({', '.join(spelled(f'{parameter}{n}', part) for n, part in enumerate(argument))})"
        if not isinstance(argument, Operand):
            return constant(argument)
        array = argument.array(random)
        dtypes.append(argument.dtype)
        if not argument.is_input:
            return literal(array, argument.dtype)
        inputs[parameter] = array
        shape = [None] * array.ndim if flexible and argument.can_vary else array.shape
        declared.append(f"{tensor(argument.dtype, shape)} {parameter}")
        return parameter

    call = f"{kind}({', '.join(f'{key} = {spelled(key, value)}' for key, value in arguments.items())})"
    names, made, expected = [f"out{n}" for n in range(len(results))], [], {}
    for output, result in zip(names, results, strict=True):
        dtype = result.dtype or next(iter(dtypes), "fp32")
        made.append(f"{tensor(dtype, [None] * len(result.shape) if flexible else result.shape)} {output}")
        if result.values is not None:
            expected[output] = np.asarray(result.values).astype(NUMPY[dtype])
    text = program_text(", ".join(declared), f"{', '.join(made)} = {call};", ", ".join(names), f"ios{opset}")
    return Case(name + "-flexible" * flexible, text, inputs, expected, kind.startswith("random_"))


def op(name, results, *, opset=18, flexible=True, **arguments):
    """Cases of one op: with known sizes, and with none. `name` is the op, then anything after a dash.

    A tuple is a variadic argument. Anything else that is not an `Operand` is a constant.
    """
    results = results if isinstance(results, tuple) else (results,)
    fixed = _statement(name, name.split("-")[0], results, arguments, opset, False)
    if not flexible or not any(array.ndim for array in fixed.inputs.values()):
        return [fixed]
    return [fixed, _statement(name, name.split("-")[0], results, arguments, opset, True)]


def program(name, inputs, body, expected, *, signature=None, opset=18):
    """A case of several statements. Its inputs and expected outputs are arrays, or lists of fp32."""
    inputs, expected = (
        {key: value if isinstance(value, np.ndarray | np.generic) else np.float32(value) for key, value in d.items()}
        for d in (inputs, expected)
    )
    signature = signature or ", ".join(f"{tensor(dtype_of(v), v.shape)} {key}" for key, v in inputs.items())
    return [Case(name, program_text(signature, body, ", ".join(expected), f"ios{opset}"), inputs, expected)]
