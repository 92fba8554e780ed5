"""How a language model is called on some tokens. A converted one carries this as JSON."""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import UsageError
from ..mil.cost import elements
from ..mil.signature import Port, Signature
from ..mil.types import NUMPY, Array, is_float
from .feeds import check_shape


class Part(enum.Enum):
    """What an input of a language model holds."""

    TOKENS = "tokens"
    POSITIONS = "positions"  # of each token, or of the first
    ATTENTION_MASK = "attention_mask"  # for each query and key: added to the scores, or true where they count
    PADDING_MASK = "padding_mask"  # ones for the keys that count
    UPDATE_MASK = "update_mask"  # a one at the position of the KV cache that the token takes


@dataclass(frozen=True)
class Decoder:
    signature: Signature
    parts: Mapping[str, Part]  # of every input that is no KV cache
    pasts: Mapping[str, str]  # the inputs that are, each with the output that has its next value
    logits: str  # the output's name
    logits_axis: int
    vocabulary: int
    context: int | None  # how many positions it has, if that shows

    @property
    def caches(self) -> list[Port]:
        """The states and the inputs that a call takes from the one before."""
        inputs = (port for port in self.signature.inputs if port.name in self.pasts)
        return [*self.signature.states, *(replace(port, result=self.pasts[port.name]) for port in inputs)]

    @property
    def remembers(self) -> bool:
        return bool(self.signature.states or self.pasts)

    @property
    def gives_only_logits(self) -> bool:
        """Besides its KV cache."""
        return all(port.name in (self.logits, *self.pasts.values()) for port in self.signature.outputs)

    @property
    def writes_text(self) -> bool:
        """Whether it writes on from an empty KV cache, and does nothing else. A lossy mode is judged by that task."""
        takes_first_call = any(self.takes(count) for count in (1, self.tokens.default_shape[-1]))
        return self.remembers and self.gives_only_logits and takes_first_call

    @property
    def predicts_every_position(self) -> bool:
        (port,) = (port for port in self.signature.outputs if port.name == self.logits)
        return elements(port.type.shape, unknown=2) > self.vocabulary

    @property
    def tokens(self) -> Port:
        return next(port for port in self._ports if self.parts[port.name] is Part.TOKENS)

    @property
    def _ports(self) -> list[Port]:
        return [port for port in self.signature.inputs if port.name in self.parts]

    def takes(self, count: int, start: int = 0) -> bool:
        """Whether the declared shapes allow a call with `count` tokens, after `start` earlier ones."""
        if count < 1 or (start and not self.remembers) or start + count > (self.context or math.inf):
            return False
        if self._shape(self.tokens, count, start)[-1] != count:
            return False
        if count > 1 and Part.UPDATE_MASK in self.parts.values():
            return False
        try:
            for port in self.signature.inputs:
                check_shape(port, self._shape(port, count, start))
        except UsageError:
            return False
        return True

    def inputs(
        self, tokens: Sequence[int] | Array, start: int = 0, unpadded: int | None = None, *, is_causal: bool = True
    ) -> dict[str, Array]:
        """Every input but the KV cache. A padding mask hides the positions from `unpadded` on."""
        positions = np.arange(start, start + len(tokens))
        inputs = {}
        for port in self._ports:
            shape, dtype = self._shape(port, len(tokens), start), NUMPY[port.type.dtype]
            match self.parts[port.name]:
                case Part.TOKENS:
                    values = np.asarray(tokens)
                case Part.POSITIONS:
                    values = positions if math.prod(shape) > 1 else positions[0]
                case Part.PADDING_MASK:
                    values = np.arange(shape[-1]) < min(positions[-1] + 1, unpadded or math.inf)
                case Part.UPDATE_MASK:
                    values = np.arange(math.prod(shape)).reshape(shape) == start
                case Part.ATTENTION_MASK:
                    is_by_token = is_causal and shape[-2:-1] == (len(tokens),)
                    queries = positions[:, None] if is_by_token else positions[-1]
                    is_seen = np.arange(shape[-1]) <= queries
                    values = np.where(is_seen, 0, -np.inf) if is_float(port.type.dtype) else is_seen
            inputs[port.name] = np.broadcast_to(values, shape).astype(dtype, order="C")
        return inputs

    def zero_caches(self, start: int = 0) -> dict[str, Array]:
        """Of the shapes that they have after so many tokens."""
        return {port.name: np.zeros(self._shape(port, 0, start), NUMPY[port.type.dtype]) for port in self.caches}

    def token_logits(self, outputs: Mapping[str, Array]) -> Array:
        """[tokens, vocabulary]"""
        return np.moveaxis(outputs[self.logits], self.logits_axis, -1).reshape(-1, self.vocabulary)

    def _shape(self, port: Port, count: int, start: int) -> tuple[int, ...]:
        part, wanted = self.parts.get(port.name), list(port.default_shape)
        if port.name in self.pasts:
            wanted = [start] * len(wanted)
        elif part and wanted:
            wanted[-1] = count if part in (Part.TOKENS, Part.POSITIONS) else start + count
        if part is Part.ATTENTION_MASK and len(wanted) > 1:
            wanted[-2] = count
        return tuple(size if fixed is None else fixed for size, fixed in zip(wanted, port.type.shape, strict=True))

    def to_json(self) -> dict[str, Any]:
        described = {name: value for name, value in vars(self).items() if name != "signature"}
        return described | {"parts": {name: part.value for name, part in self.parts.items()}}

    @staticmethod
    def from_json(data: dict[str, Any], signature: Signature) -> "Decoder":
        decoder = Decoder(signature, **data)
        return replace(decoder, parts={name: Part(part) for name, part in data["parts"].items()})
