"""Recognises a language model by what it does with its inputs, and says how to call it on some tokens."""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import UsageError
from ..mil.cost import elements
from ..mil.ir import Function
from ..mil.signature import Port, Signature
from ..mil.traits import Trait
from ..mil.types import NUMPY, Array, is_float, is_integer
from ..runtime.feeds import check_shape
from .paths import find_readers, trace
from .tasks import Task, find_tasks, looked_up_table
from .uses import Purpose, Use


class Part(enum.Enum):
    """What an input of a language model holds."""

    TOKENS = enum.auto()
    POSITIONS = enum.auto()  # of each token, or of the first
    ATTENTION_MASK = enum.auto()  # for each query and key: added to the scores, or true where they count
    PADDING_MASK = enum.auto()  # ones for the keys that count


@dataclass(frozen=True)
class Decoder:
    parts: Mapping[str, Part]
    signature: Signature
    logits: str  # the output's name
    logits_axis: int
    vocabulary: int
    context: int | None  # how many positions it has, if that shows
    weights: int  # the elements that each token is multiplied by
    ops: int

    @property
    def remembers(self) -> bool:
        return bool(self.signature.states)

    @property
    def predicts_every_position(self) -> bool:
        (port,) = (port for port in self.signature.outputs if port.name == self.logits)
        return elements(port.type.shape, unknown=2) > self.vocabulary

    @property
    def default_width(self) -> int:
        """How many tokens a call takes by default."""
        return next(port.default_shape[-1] for port in self.signature.inputs if self.parts[port.name] is Part.TOKENS)

    def takes(self, count: int, start: int = 0) -> bool:
        """Whether the declared shapes allow a call with `count` tokens, after `start` earlier ones."""
        if count < 1 or (start and not self.remembers) or start + count > (self.context or math.inf):
            return False
        for port in self.signature.inputs:
            shape = self._shape(port, count, start)
            try:
                check_shape(port, shape)
            except UsageError:
                return False
            if self.parts[port.name] is Part.TOKENS and shape[-1] != count:
                return False
        return True

    def inputs(
        self, tokens: Sequence[int] | Array, start: int = 0, unpadded: int | None = None, *, is_causal: bool = True
    ) -> dict[str, Array]:
        """Every input but the states. A padding mask hides the positions from `unpadded` on."""
        positions = np.arange(start, start + len(tokens))
        inputs = {}
        for port in self.signature.inputs:
            shape, dtype = self._shape(port, len(tokens), start), NUMPY[port.type.dtype]
            match self.parts[port.name]:
                case Part.TOKENS:
                    values = np.asarray(tokens)
                case Part.POSITIONS:
                    values = positions if math.prod(shape) > 1 else positions[0]
                case Part.PADDING_MASK:
                    values = np.arange(shape[-1]) < min(positions[-1] + 1, unpadded or math.inf)
                case Part.ATTENTION_MASK:
                    is_by_token = is_causal and shape[-2:-1] == (len(tokens),)
                    queries = positions[:, None] if is_by_token else positions[-1]
                    is_seen = np.arange(shape[-1]) <= queries
                    values = np.where(is_seen, 0, -np.inf) if is_float(port.type.dtype) else is_seen
            inputs[port.name] = np.broadcast_to(values, shape).astype(dtype, order="C")
        return inputs

    def token_logits(self, outputs: Mapping[str, Array]) -> Array:
        """[tokens, vocabulary]"""
        return np.moveaxis(outputs[self.logits], self.logits_axis, -1).reshape(-1, self.vocabulary).astype(np.float32)

    def _shape(self, port: Port, count: int, start: int) -> tuple[int, ...]:
        part, declared = self.parts[port.name], port.type.shape
        wanted = list(port.default_shape)
        if wanted:
            wanted[-1] = count if part in (Part.TOKENS, Part.POSITIONS) else start + count
        if part is Part.ATTENTION_MASK and len(wanted) > 1:
            wanted[-2] = count
        return tuple(size if fixed is None else fixed for size, fixed in zip(wanted, declared, strict=True))


def find_decoder(function: Function, signature: Signature, uses: Mapping[str, Use]) -> Decoder | None:
    """A function that looks tokens up in a table, scores each of its entries, and needs only masks and positions."""
    outputs = {port.name: port for port in signature.outputs}
    tasks = find_tasks(function)
    scored = {
        outputs[name].type.shape[vectors.axis]: name
        for name, vectors in tasks.items()
        if vectors.task is Task.LOGITS and name in outputs
    }
    if not scored:
        return None
    readers = find_readers(function)
    vocabularies = {
        value.name: table.tensor.dims[0]
        for value in function.body.inputs
        for op, parameter, _ in trace(value, readers)
        if parameter == "indices" and (table := looked_up_table(op)) and table.outline[0] in scored
    }
    parts = {port.name: _part(port, uses[port.name], port.name in vocabularies) for port in signature.inputs}
    known = {name: part for name, part in parts.items() if part is not None}
    kinds = list(known.values())
    # Beside an attention mask, a second mask may say where to write, which cannot be told from padding.
    has_two_masks = Part.ATTENTION_MASK in kinds and Part.PADDING_MASK in kinds
    if len(known) < len(parts) or kinds.count(Part.TOKENS) != 1 or has_two_masks:
        return None

    vocabulary = next(vocabularies[name] for name, part in known.items() if part is Part.TOKENS)
    limits = [_position_limit(port, known[port.name], uses[port.name]) for port in signature.inputs]
    products = [op for op in function.body.ops if op.has(Trait.MULTIPLIES)]
    return Decoder(
        parts=known,
        signature=signature,
        logits=scored[vocabulary],
        logits_axis=tasks[scored[vocabulary]].axis,
        vocabulary=vocabulary,
        context=min(filter(None, limits), default=None),
        weights=sum(elements(weight.shape) for op in products if (weight := op.get("weight"))),
        ops=len(function.body.ops),
    )


def _part(port: Port, use: Use, looks_up: bool) -> Part | None:
    rank, dtype = port.type.rank, port.type.dtype
    if looks_up:
        return Part.TOKENS if rank and math.prod(port.default_shape[:-1]) == 1 else None
    if rank and Purpose.BIAS in use.purposes and not is_integer(dtype) and Purpose.MASK not in use.purposes:
        return Part.ATTENTION_MASK
    if rank and Purpose.MASK in use.purposes:
        return Part.ATTENTION_MASK if rank > 2 and not is_float(dtype) else Part.PADDING_MASK
    return Part.POSITIONS if is_integer(dtype) and math.prod(port.default_shape[:-1]) == 1 else None


def _position_limit(port: Port, part: Part, use: Use) -> int | None:
    if part is Part.TOKENS:
        return None
    if part is Part.POSITIONS:
        return math.floor(use.bound) + 1 if math.isfinite(use.bound) else None
    if port.feature.enumerated:
        return max(shape[-1] for shape in port.feature.enumerated)
    return port.feature.ranges[-1][1] if port.feature.ranges else port.type.shape[-1]
