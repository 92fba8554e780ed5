"""Calls a folder's model as onnxruntime-genai does, with its KV cache updated in place."""

from collections.abc import Sequence

import numpy as np

from ..mil.signature import Signature
from ..mil.types import NUMPY, Array
from ..runtime.conversation import WIDEST_CALL, Conversation
from ..runtime.session import Session
from . import LOGITS, MASK, PAST, PRESENT, TOKENS


class GenaiConversation(Conversation):
    """`texts` is for `call` alone. The other methods take one text."""

    predicts_every_position = False

    def __init__(self, session: Session, signature: Signature, context: int, texts: int = 1) -> None:
        pasts = [port for port in signature.inputs if port.name not in (TOKENS, MASK)]
        caches = {
            port.name: np.zeros((texts, *(size or context for size in port.type.shape[1:])), NUMPY[port.type.dtype])
            for port in pasts
        }
        (logits,) = (port for port in signature.outputs if port.name == LOGITS)
        super().__init__(logits.type.shape[-1] or 0, context, caches)
        self._session = session
        self._in_place = {
            PAST[role] % layer: PRESENT[role] % layer for layer in range(len(pasts) // 2) for role in PAST
        }
        self.mask_width = 0  # the least. For graph capture, genai makes the mask as wide as the cache

    def call(self, tokens: Array, totals: Sequence[int]) -> Array:
        """The logits of each text's last token. `totals` counts their tokens, old and new, without any padding."""
        mask = np.arange(max(*totals, self.mask_width)) < np.array(totals)[:, None]
        feeds = {TOKENS: tokens.astype(np.int64), MASK: mask.astype(np.int64)}
        outputs = self._session.step(feeds | self._caches, list(self._in_place.values()), self._in_place)
        return np.asarray(outputs[LOGITS][:, -1])

    def _call(self, tokens: Sequence[int]) -> tuple[int, Array]:
        count = min(len(tokens), WIDEST_CALL)
        return count, self.call(np.array([tokens[:count]]), [len(self.text) + count])
