"""Runs a function one op at a time, holding only the values that are still needed."""

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..errors import Error, InvalidModelError, RunError, UnsupportedError
from ..mil.ir import Block, Function, Op, Value
from ..mil.traits import Trait
from ..mil.types import NUMPY, Array, StateType, TensorType
from .registry import evaluators
from .values import NARROW_TYPES, State, carried, nearest

Watch: TypeAlias = Callable[[Value, Array], Array | None]


class Arithmetic(enum.Enum):
    """How floats are held between ops."""

    FP32 = enum.auto()  # what a program means
    FP64 = enum.auto()  # shows how much of a result is fp32's own rounding
    DECLARED = enum.auto()  # each result is rounded to its declared type, as on a device that computes in fp16

    @property
    def floats(self) -> type:
        return np.float64 if self is Arithmetic.FP64 else np.float32


class Tap(Protocol):
    """Stands around every op, nested ones too. What it returns is used in place of what it was given."""

    def operand(self, op: Op, parameter: str, array: Array) -> Array: ...

    def result(self, op: Op, array: Array) -> Array: ...


# Inside a loop, weights stay decoded up to this many bytes: a recurrent layer uses them on every trip.
_LOOP_CACHE_BYTES = 256 << 20


def run(
    function: Function,
    inputs: Mapping[str, Array],
    *,
    watch: Watch | None = None,
    tap: Tap | None = None,
    seed: int = 0,
    rounded: bool = True,
    arithmetic: Arithmetic = Arithmetic.FP32,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The outputs, and the states after the call, rounded to their declared types unless `rounded` is false.

    `inputs` has every input and state, of the declared type and shape. `watch` sees each tensor result of each
    top-level op, and may return a replacement; a compressed weight is shown when it is first used. `seed` decides
    what the random ops draw.
    """
    body = function.body
    given: list[Any] = []
    states: dict[Value, State] = {}
    with np.errstate(all="ignore"):
        for value in body.inputs:
            given.append(carried(inputs[value.name], value.dtype, arithmetic.floats))
            if isinstance(value.type, StateType):
                given[-1] = states[value] = State(given[-1])
        results = Machine(body, watch, tap, seed, arithmetic).block(body, given)
        named = zip(function.output_names, body.outputs, results, strict=True)
        outputs = {name: _returned(result, value, rounded) for name, value, result in named}
        return outputs, {value.name: _returned(state.value, value, rounded) for value, state in states.items()}


def _returned(result: Any, value: Value, rounded: bool) -> Array:
    if not isinstance(result, np.ndarray):
        raise UnsupportedError(f"the output '{value.name}' is a {value.type}, and only tensors can be returned")
    # Always a copy: the caller may write to it.
    return result.astype(NUMPY[value.dtype] if rounded else result.dtype, order="C")


class Machine:
    """One prediction in progress."""

    def __init__(self, body: Block, watch: Watch | None, tap: Tap | None, seed: int, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._watch, self._tap, self._seed = watch, tap, seed
        self._unwatched = {value for op in body.ops for value in op.outputs} if watch else set()
        self._live: dict[Value, Any] = {}
        self._deferred = _constant_ops(body)
        self._dying: dict[Block, dict[Op | None, list[Value]]] = {}
        self._generators: dict[Op, np.random.Generator] = {}
        self._loop_cache: dict[Value, Array] | None = None
        self._loop_cache_bytes = 0

    def block(self, block: Block, inputs: Sequence[Any]) -> list[Any]:
        if len(inputs) != len(block.inputs):
            raise InvalidModelError(f"passes {len(inputs)} values to a block that takes {len(block.inputs)}")
        if block not in self._dying:
            self._dying[block] = _last_uses(block)
        dying = self._dying[block]
        self._live.update(zip(block.inputs, inputs, strict=True))
        for op in block.ops:
            if op not in self._deferred:
                self._live.update(self._evaluate(op))
                for value in dying.get(op, ()):
                    self._live.pop(value, None)
        decoded: dict[Value, Array] = {}
        results = [self._fetch(value, decoded) for value in block.outputs]
        for value in dying.get(None, ()):
            self._live.pop(value, None)
        return results

    @contextmanager
    def looping(self) -> Iterator[None]:
        outermost = self._loop_cache is None
        if outermost:
            self._loop_cache, self._loop_cache_bytes = {}, 0
        yield
        if outermost:
            self._loop_cache = None

    def generator(self, op: Op) -> np.random.Generator:
        """Ops with one `seed` setting draw the same numbers. Any other op has a stream of its own."""
        if op not in self._generators:
            own = op.settings["seed"]
            stream = [0, own] if own >= 0 else [1, len(self._generators)]
            self._generators[op] = np.random.default_rng([self._seed % 2**64, *stream])
        return self._generators[op]

    def _fetch(self, value: Value, decoded: dict[Value, Array]) -> Any:
        """`decoded` lasts for one op, so that both results of a constexpr op come from one decompression."""
        if value in self._live:
            return self._live[value]
        if self._loop_cache is not None and value in self._loop_cache:
            return self._loop_cache[value]
        if value.constant is not None:
            decoded[value] = carried(value.constant.array(), value.dtype, self._arithmetic.floats)
        elif value not in decoded:
            assert value.op in self._deferred, value
            decoded.update(self._evaluate(value.op))
        array = decoded[value]
        if self._loop_cache is not None and self._loop_cache_bytes + array.nbytes <= _LOOP_CACHE_BYTES:
            self._loop_cache[value] = array
            self._loop_cache_bytes += array.nbytes
        return array

    def _evaluate(self, op: Op) -> dict[Value, Any]:
        try:
            results = self._call(op)
        except Error as error:
            error.where = error.where or _place(op)
            raise
        except MemoryError as error:
            raise RunError("needs more memory than there is", where=_place(op)) from error
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # NumPy's way of saying that sizes, axes or positions do not fit together.
            raise RunError(f"cannot run on these values: {error}", where=_place(op)) from error
        for value, result in results.items():
            if self._watch and value in self._unwatched and isinstance(value.type, TensorType):
                self._unwatched.remove(value)
                replacement = self._watch(value, result)
                if replacement is not None:
                    results[value] = carried(replacement, value.dtype, self._arithmetic.floats)
        return results

    def _call(self, op: Op) -> dict[Value, Any]:
        evaluator = evaluators().get(op.kind)
        if evaluator is None:
            raise UnsupportedError("has no reference implementation")
        decoded: dict[Value, Array] = {}
        tap = None if op in self._deferred else self._tap

        def operand(parameter: str, value: Value) -> Any:
            fetched = self._fetch(value, decoded)
            return tap.operand(op, parameter, fetched) if tap and isinstance(fetched, np.ndarray) else fetched

        arguments = {**op.settings, "op": op, "machine": self}
        for name, given in op.inputs.items():
            arguments[name] = (
                tuple(operand(name, v) for v in given) if isinstance(given, tuple) else operand(name, given)
            )
        returned = evaluator.function(**{name: arguments.get(name) for name in evaluator.parameters})
        results = _listed(returned)
        if len(results) != len(op.outputs):
            raise InvalidModelError(f"has {len(results)} results, but declares {len(op.outputs)}")
        declared = {
            value: _declared(result, value, self._arithmetic) for value, result in zip(op.outputs, results, strict=True)
        }
        if tap:
            declared.update(
                {v: tap.result(op, fetched) for v, fetched in declared.items() if isinstance(fetched, np.ndarray)}
            )
        return declared


def _listed(returned: Any) -> Sequence[Any]:
    if returned is None:
        return []
    return returned if isinstance(returned, tuple | list) else [returned]


def _place(op: Op) -> str:
    return f"{op.where}: {op!r}" if op.where else repr(op)


def _declared(result: Any, value: Value, arithmetic: Arithmetic) -> Any:
    if not isinstance(value.type, TensorType):
        return result
    array = carried(result, value.dtype, arithmetic.floats)
    if arithmetic is Arithmetic.DECLARED and value.dtype in NARROW_TYPES:
        array = nearest(array, value.dtype)
    if not value.type.admits(array.shape):
        raise RunError(f"gives the shape {list(array.shape)}, but '{value.name}' is declared {value.type}")
    return array


def _constant_ops(body: Block) -> set[Op]:
    """The decompressions that can wait until their result is used."""
    deferred: set[Op] = set()
    for op in body.walk():
        if op.has(Trait.DECOMPRESSES) and all(v.constant is not None or v.op in deferred for v in op.operands()):
            deferred.add(op)
    return deferred


def _last_uses(block: Block) -> dict[Op | None, list[Value]]:
    """For each op, the block's own values that nothing after it reads. None stands for the block's end."""
    last: dict[Value, Op | None] = dict.fromkeys(block.inputs)
    for op in block.ops:
        last.update((value, op) for value in op.reads() if value in last)
        last.update(dict.fromkeys(op.outputs, op))
    last.update((value, None) for value in block.outputs if value in last)
    dying: dict[Op | None, list[Value]] = {}
    for value, reader in last.items():
        dying.setdefault(reader, []).append(value)
    return dying
