"""Runs a function one op at a time, holding only the values that are still needed."""

import itertools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..errors import Error, InvalidModelError, RunError, UnsupportedError
from ..mil.ir import Block, Function, Op, Value
from ..mil.traits import Trait
from ..mil.types import NUMPY, Array, StateType, TensorType
from .buffers import Buffers
from .registry import evaluators
from .rows import read_rows
from .streaming import streamed, streamed_parameter
from .values import Arithmetic, State, carried

Watch: TypeAlias = Callable[[Value, Array], Array | None]


class Tap(Protocol):
    """Stands around every op, nested ones too. What it returns is used in place of what it was given.

    A large weight comes in several parts. An array may be overwritten once its op is done.
    """

    def operand(self, op: Op, parameter: str, array: Array) -> Array: ...

    def result(self, op: Op, array: Array) -> Array: ...


# Inside a loop, weights stay decoded up to this many bytes: a recurrent layer uses them on every trip.
_LOOP_CACHE_BYTES = 256 << 20


def run(
    function: Function,
    inputs: Mapping[str, Array],
    *,
    watch: Watch | None = None,
    watched: Container[Value] | None = None,
    tap: Tap | None = None,
    seed: int = 0,
    rounded: bool = True,
    arithmetic: Arithmetic = Arithmetic.FP32,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The outputs, and the states after the call, rounded to their declared types.

    `inputs` has every input and state, of the declared type and shape. `watch` sees each tensor result of each
    top-level op, or only those among `watched`, and may return a replacement. A compressed weight is shown when it is
    first used whole. `seed` decides what the random ops draw. If `rounded` is false, the results are neither rounded
    nor copied, so they must not be written to.
    """
    body = function.body
    with np.errstate(all="ignore"):
        machine = Machine(body, watch, watched, tap, seed, arithmetic)
        results = machine.block(body, [machine.admit(value, inputs[value.name]) for value in body.inputs])
        named = zip(function.output_names, body.outputs, results, strict=True)
        outputs = {name: _returned(result, value, rounded) for name, value, result in named}
        return outputs, {value.name: _returned(state.value, value, rounded) for value, state in machine.states.items()}


def _returned(result: Any, value: Value, rounded: bool) -> Array:
    if not isinstance(result, np.ndarray):
        raise UnsupportedError(f"the output '{value.name}' is a {value.type}, and only tensors can be returned")
    return result.astype(NUMPY[value.dtype], order="C") if rounded else np.asarray(result, order="C")


class Machine:
    """One prediction in progress."""

    def __init__(
        self,
        body: Block,
        watch: Watch | None,
        watched: Container[Value] | None,
        tap: Tap | None,
        seed: int,
        arithmetic: Arithmetic,
    ) -> None:
        self._body, self._arithmetic = body, arithmetic
        self._watch, self._tap, self._seed = watch, tap, seed
        shown = [value for op in body.ops for value in op.outputs] if watch else []
        self._unwatched = {value for value in shown if watched is None or value in watched}
        self.states: dict[Value, State] = {}
        self._buffers = Buffers()
        self._following = dict(itertools.pairwise(body.ops))
        self._live: dict[Value, Any] = {}
        self._deferred = _constant_ops(body)
        self._dying: dict[Block, dict[Op | None, list[Value]]] = {}
        self._generators: dict[Op, np.random.Generator] = {}
        self._loop_cache: dict[Value, Array] | None = None
        self._loop_cache_bytes = 0

    def admit(self, value: Value, array: Array) -> Any:
        """An input or a state of the function, as the machine holds it."""
        held = carried(array, value.dtype, self._arithmetic.floats)
        if not np.may_share_memory(held, array):
            self._buffers.adopt(held)
        if isinstance(value.type, StateType):
            self.states[value] = State(held)
            return self.states[value]
        return held

    def writable(self, op: Op, parameter: str, array: Array) -> Array:
        """The operand itself if nothing will read it again, and otherwise a copy."""
        value = op[parameter]
        is_last_use = value in self._dying[self._body].get(op, ()) and op.operands().count(value) == 1
        if is_last_use and self._buffers.is_free(array, self._needed_after(op, value)):
            return array
        return self._buffers.adopt(array.copy())

    def _needed_after(self, op: Op, operand: Value) -> Iterator[Any]:
        """All else that is live, but for the old contents of a state that the next op replaces."""
        following = self._following.get(op)
        replaced = following["input"] if following and following.kind == "write_state" else None
        yield from (held for value, held in self._live.items() if value is not operand)
        yield from (state.value for value, state in self.states.items() if value is not replaced)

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
                replacement = self._watch(value, self._buffers.lend(result))
                if replacement is not None:
                    results[value] = carried(replacement, value.dtype, self._arithmetic.floats)
        return results

    def _call(self, op: Op) -> dict[Value, Any]:
        evaluator = evaluators().get(op.kind)
        if evaluator is None:
            raise UnsupportedError("has no reference implementation")
        decoded: dict[Value, Array] = {}
        tap = None if op in self._deferred else self._tap

        def tapped(parameter: str, fetched: Any) -> Any:
            return tap.operand(op, parameter, fetched) if tap and isinstance(fetched, np.ndarray) else fetched

        def operand(parameter: str, value: Value) -> Any:
            return tapped(parameter, self._fetch(value, decoded))

        def evaluate(arguments: Mapping[str, Any]) -> Any:
            return evaluator.function(**{name: arguments.get(name) for name in evaluator.parameters})

        weight = streamed_parameter(op) if self._loop_cache is None else None
        arguments = {**op.settings, "op": op, "machine": self}
        for name, given in op.inputs.items():
            if isinstance(given, tuple):
                arguments[name] = tuple(operand(name, value) for value in given)
            elif name != weight:
                arguments[name] = operand(name, given)
        if weight is None:
            results = _listed(evaluate(arguments))
        else:

            def read(start: int, stop: int) -> Any:
                return tapped(weight, read_rows(op[weight], start, stop, self._arithmetic))

            results = [streamed(op, weight, arguments, read, evaluate)]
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
    array = arithmetic.result(result, value)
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
