"""Verifies a language model on a whole text: one that it writes, or the user's prompt."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .. import reference
from ..errors import RunError
from ..inputs.patterns import NamedArrays
from ..mil.ir import Function
from ..mil.types import NUMPY, Array
from ..runtime.conversation import DecoderConversation, Run
from ..runtime.decoder import Decoder
from ..runtime.engine import RuntimeEngine
from ..runtime.session import Session
from . import budgets
from .judge.passages import with_passages
from .limits import Tolerance
from .probe.passages import PROMPT, Passage, end_of_context, in_pieces, read_for_task, text_count
from .probe.subgraphs import Subgraph
from .probe.subject import Subject
from .probe.trial import Trial
from .result import CrashFailure, Result


def with_text(
    result: Result, subject: Subject, source: Function, tolerance: Tolerance, prompt: Sequence[int], seed: int
) -> Result:
    """For a model that has passed its trials, and has its source's inputs. `tolerance` is its mode's, or the user's."""
    decoder = subject.decoder
    assert decoder is not None
    subject.progress("comparing on a whole text")
    is_widened = subject.model.record.options.io == "fp32"
    converted = replace(decoder, signature=decoder.signature.widened()) if is_widened else decoder
    new_model = functools.partial(DecoderConversation, converted, _in_runtime(subject, converted))
    new_source = functools.partial(DecoderConversation, decoder, _rounding_caches(source, converted))
    try:
        if tolerance.is_lossy and decoder.writes_text:
            reading = read_for_task(new_model, new_source, prompt, seed, text_count(source, decoder))
            passages = [reading.whole, in_pieces(reading, new_model())]
            passages += end_of_context(reading, budgets.LOSSY_FAR_PIECES)
        else:  # in the same calls, since a KV cache is rounded between them
            passages = [Passage(PROMPT, new_model().logits(prompt), new_source().logits(prompt))]
    except RunError as error:
        return replace(result, failure=CrashFailure("a whole text", error.message), coverage=None)
    return with_passages(result, decoder.logits, passages, tolerance)


def _in_runtime(subject: Subject, decoder: Decoder) -> Run:
    """As `predict` would run it. In fp16, with each result rounded as on a GPU."""
    model, provider = subject.model, subject.provider
    if not model.needs_rounding(provider):
        return RuntimeEngine(Session(model.path, provider), replace(model.record, signature=decoder.signature)).run
    subgraph = Subgraph(model, model.outputs.values(), {}, provider)

    def run(feeds: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        outputs = model.by_output_name(subgraph.read(Trial(inputs=NamedArrays(dict(feeds))), {}))
        return outputs, {port.name: outputs[port.result] for port in decoder.signature.states}

    return run


def _rounding_caches(source: Function, decoder: Decoder) -> Run:
    types = {port.name: NUMPY[port.type.dtype] for port in decoder.caches}

    def run(feeds: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        rounded = {name: array.astype(types.get(name, array.dtype), copy=False) for name, array in feeds.items()}
        return reference.run(source, rounded, rounded=False)

    return run
