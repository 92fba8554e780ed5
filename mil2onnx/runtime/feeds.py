"""Turns what a caller gives into a model's inputs, and says which one is wrong."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ..errors import UsageError
from ..mil.signature import Port
from ..mil.types import NUMPY, Array
from ..options.types import Fit
from .arrays import read_array, reporting_damage
from .casting import cast_input
from .columns import refuse_other_categories, with_dictionaries_apart, with_row_axis
from .images import is_picture, open_picture, pixels
from .shapes import ranges_text, shape_text


def prepare(ports: Iterable[Port], inputs: Mapping[str, Any], fit: Fit = "stretch") -> dict[str, Array]:
    """Every input, of its declared type and of a shape that it allows."""
    if fit not in get_args(Fit):
        raise UsageError(f"fit cannot be {fit!r}", hint=f"use one of {', '.join(get_args(Fit))}")
    by_name = {port.name: port for port in ports}
    if not isinstance(inputs, Mapping):
        problem = f"inputs must be a dictionary from name to array, not {type(inputs).__name__}"
        raise UsageError(problem, hint=_what_it_takes(by_name))
    inputs = with_dictionaries_apart(list(by_name.values()), inputs)
    refuse_unknown_inputs(by_name, inputs)
    feeds = {}
    for name, port in by_name.items():
        if name in inputs:
            feeds[name] = as_input(port, inputs[name], fit)
        elif port.feature.default_value is not None:
            feeds[name] = default_input(port)
        else:
            raise UsageError(f"the input '{name}' is missing", hint=_what_it_takes(by_name))
    return _with_equal_examples(by_name, feeds, inputs.keys())


def _with_equal_examples(
    ports: Mapping[str, Port], feeds: dict[str, Array], given: Collection[str]
) -> dict[str, Array]:
    """An input that was left out gets as many examples as the others."""
    batched = [name for name, port in ports.items() if port.takes_any_examples]
    counts = {name: len(feeds[name]) for name in batched if name in given}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count} in '{name}'" for name, count in counts.items())
        raise UsageError(f"the inputs have different numbers of examples: {listed}", hint="give each as many")
    examples = max(counts.values(), default=1)
    return feeds | {name: default_input(ports[name].with_examples(examples)) for name in batched if name not in given}


def refuse_unknown_inputs(ports: Mapping[str, Port], names: Iterable[str]) -> None:
    for name in names:
        if name not in ports:
            raise UsageError(f"there is no input '{name}'", hint=_what_it_takes(ports))


def _what_it_takes(ports: Mapping[str, Port]) -> str:
    listed = ", ".join(f"{name}: {port.type}" for name, port in ports.items())
    return f"the model takes {listed or 'no inputs'}"


def default_input(port: Port) -> Array:
    """What an optional input is when it is left out."""
    return np.full(port.default_shape, port.feature.default_value, NUMPY[port.type.dtype])


def as_input(port: Port, value: Any, fit: Fit = "stretch") -> Array:
    """`value` may be numbers, a PIL image, or the path of a .npy file or a picture. A list of pictures is a batch."""
    dtype = port.type.dtype
    value = opened(port, value)
    if is_picture(value):
        value = pixels([value], port, fit)
    elif port.feature.image and isinstance(value, list | tuple):
        examples = [opened(port, example) for example in value]
        if examples and all(map(is_picture, examples)):
            value = pixels(examples, port, fit)
    try:
        array = np.asarray(value)
    except ValueError:  # ragged lists
        array = np.asarray(None)
    if array.dtype.kind not in "biuf" and dtype != "string":
        raise UsageError(f"the input '{port.name}' is not an array of numbers", hint=f"give a {port.type}")
    if port.feature.column:
        array = with_row_axis(port, array)
    if array.size == 1 and array.ndim <= 1 and port.type.is_static and port.type.size == 1:
        array = array.reshape(port.type.dims)
    if port.feature.declared_rank is not None and array.ndim != port.type.rank:
        array = _with_unit_axes(port, array)
    if port.feature.image and port.feature.image.channels_last and array.ndim in (2, 3):  # one frame
        array = np.atleast_3d(array)[np.newaxis]
    check_shape(port, array.shape)
    array = cast_input(array, dtype, port.name)
    refuse_other_categories(port, array)
    return array


def _with_unit_axes(port: Port, array: Array) -> Array:
    """A NeuralNetwork takes [sequence, batch, channels, height, width], with or without its axes of size 1."""
    shape, rank = port.type.shape, port.type.rank
    last_axes = ((1,) * rank + array.shape)[-rank:]
    if port.type.admits(last_axes) and math.prod(last_axes) == array.size:
        return array.reshape(last_axes)
    longer_sizes = [size for size in array.shape if size != 1]
    for flexible_size in (*longer_sizes[:1], 1):
        filled = [flexible_size if size is None else size for size in shape]
        if [size for size in filled if size != 1] == longer_sizes:
            return array.reshape(filled)
    return array


def check_shape(port: Port, shape: tuple[int, ...]) -> None:
    if len(shape) == port.type.rank > 0:
        port = port.with_examples(max(shape[0], 1))
    feature = port.feature
    if feature.enumerated and shape not in feature.enumerated:
        allowed = f"one of {', '.join(map(shape_text, feature.enumerated))}"
    elif feature.ranges and not _is_in_ranges(shape, feature.ranges):
        allowed = ranges_text(feature.ranges)
    elif not port.type.admits(shape):
        allowed = shape_text(port.type.shape)
    else:
        return
    raise UsageError(f"the input '{port.name}' cannot have shape {list(shape)}", hint=f"it must be {allowed}")


def _is_in_ranges(shape: tuple[int, ...], ranges: tuple[tuple[int, int | None], ...]) -> bool:
    if len(shape) != len(ranges):
        return False
    return all(low <= size and (high is None or size <= high) for size, (low, high) in zip(shape, ranges, strict=True))


def opened(port: Port, value: Any) -> Any:
    """For a path, the array or the picture in that file. Any other value as it is."""
    is_path = isinstance(value, str | os.PathLike) and port.type.dtype != "string"
    return _read_file(Path(value), port) if is_path else value


def _read_file(path: Path, port: Port) -> Any:
    magic = np.lib.format.MAGIC_PREFIX
    subject = f"{path} for the input '{port.name}'"
    with reporting_damage(subject, "give a .npy file or an image"), path.open("rb") as file:
        if file.read(len(magic)) != magic:
            return open_picture(path)
        file.seek(0)
        return read_array(file)
