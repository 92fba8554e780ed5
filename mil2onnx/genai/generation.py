"""How a checkpoint generates, in the words of genai_config.json: its special tokens, and its sampling."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import UsageError
from .checkpoint import HINT, Checkpoint
from .tokenizer import Tokenizer

_GENERATION = "generation_config.json"
# genai passes over padding at the end of a prompt, so no token of a text may stand for it. One text needs none.
_NO_PADDING = -1


class _Setting(NamedTuple):
    default: float  # of Hugging Face's library
    wanted: str
    allows: Callable[[Any], bool]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


def _is_count(value: Any) -> bool:
    return _is_number(value) and value % 1 == 0 and value < 2**31


_SEARCH = {
    "do_sample": _Setting(False, "true or false", lambda value: isinstance(value, bool)),
    "temperature": _Setting(1.0, "a number from 0", _is_number),
    "top_k": _Setting(50, "a whole number from 0", _is_count),
    "top_p": _Setting(1.0, "a number from 0 to 1", lambda value: _is_number(value) and value <= 1),
    "repetition_penalty": _Setting(1.0, "a number above 0", lambda value: _is_number(value) and value > 0),
    "min_length": _Setting(0, "a whole number from 0", _is_count),
    "no_repeat_ngram_size": _Setting(0, "a whole number from 0", _is_count),
}
# The settings that change the choice of tokens and that the folder cannot hold, with the value that turns each off.
_LACKING = dict.fromkeys(("num_beams", "typical_p", "guidance_scale"), 1) | dict.fromkeys(
    """min_p epsilon_cutoff eta_cutoff penalty_alpha min_new_tokens bad_words_ids suppress_tokens begin_suppress_tokens
    sequence_bias forced_bos_token_id forced_eos_token_id exponential_decay_length_penalty stop_strings""".split(),
    0,
)


def search_settings(checkpoint: Checkpoint, vocabulary: int) -> dict[str, float]:
    given, search = checkpoint.settings(_GENERATION), {}
    for key, setting in _SEARCH.items():
        value = given.get(key, setting.default)
        if not setting.allows(value):
            raise checkpoint.misfit(_GENERATION, key, value, setting.wanted)
        search[key] = value
    if lacking := [key for key, off in _LACKING.items() if given.get(key) and given[key] != off]:
        warnings.warn(f"the folder generates without the checkpoint's {', '.join(lacking)}", stacklevel=2)
    return search | {"top_k": min(search["top_k"], vocabulary)}


def special_tokens(checkpoint: Checkpoint, tokenizer: Tokenizer, vocabulary: int) -> dict[str, int | list[int]]:
    """As the checkpoint generates with them, or else as its tokeniser names them."""
    name, given = _token_setting(checkpoint, tokenizer, "eos")
    if given is None:
        raise UsageError(f"nothing in {checkpoint.folder} names the token that ends a text", hint=HINT)
    ends = _known_tokens(checkpoint, name, "eos", given if isinstance(given, list) else [given], vocabulary)
    if not ends:
        raise checkpoint.misfit(name, "eos_token_id", given, f"one of the model's {vocabulary:,} tokens")
    start = _one_token(checkpoint, tokenizer, "bos", vocabulary)
    padding = _one_token(checkpoint, tokenizer, "pad", vocabulary)
    return {
        "eos_token_id": ends if isinstance(given, list) else ends[0],
        "bos_token_id": ends[0] if start is None else start,
        "pad_token_id": _NO_PADDING if padding is None or padding in (start, *ends) else padding,
    }


def _one_token(checkpoint: Checkpoint, tokenizer: Tokenizer, role: str, vocabulary: int) -> int | None:
    name, given = _token_setting(checkpoint, tokenizer, role)
    known = [] if given is None else _known_tokens(checkpoint, name, role, [given], vocabulary)
    return known[0] if known else None


def _token_setting(checkpoint: Checkpoint, tokenizer: Tokenizer, role: str) -> tuple[str, Any]:
    """The file that decides it, and its value or None."""
    for name in (_GENERATION, "config.json"):
        if (value := checkpoint.settings(name).get(f"{role}_token_id")) is not None:
            return name, value
    return "tokenizer_config.json", tokenizer.named.get(role)


def _known_tokens(checkpoint: Checkpoint, name: str, role: str, numbers: list[Any], vocabulary: int) -> list[int]:
    """The model never gives a token beyond its vocabulary, and checkpoints write -1 for none."""
    for number in numbers:
        if type(number) is not int:
            raise checkpoint.misfit(name, f"{role}_token_id", number, "a token's number")
    return [number for number in numbers if 0 <= number < vocabulary]
