"""A checkpoint's tokeniser, as files that onnxruntime-genai can load."""

import json
import warnings
from dataclasses import dataclass
from typing import Any

from ..errors import UsageError
from . import TOKENIZER_FILES
from .checkpoint import HINT, Checkpoint

TOKENIZER, CONFIG, _TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
# Those that onnxruntime-genai 0.18 loads, each also with "Fast" at its end. A test holds the list to it.
CLASSES = (
    "PreTrainedTokenizer TokenizersBackend BaichuanTokenizer ChatGLMTokenizer CLIPTokenizer CodeGenTokenizer "
    "CodeLlamaTokenizer DebertaV2Tokenizer GemmaTokenizer GPT2Tokenizer GPTNeoXTokenizer InternLM2Tokenizer "
    "LlamaTokenizer Phi3Tokenizer Qwen2Tokenizer T5Tokenizer WhisperTokenizer XLMRobertaTokenizer"
).split()
# genai stops at another type under one of these keys, and also at null.
_TYPES = {
    "clean_up_tokenization_spaces": ((bool,), "true or false"),
    "model_max_length": ((int, float), "a number"),
}


@dataclass(frozen=True)
class Tokenizer:
    files: dict[str, bytes]  # by name
    named: dict[str, int]  # the tokens that it names as "bos", "eos", "pad" or "unk"


def read_tokenizer(checkpoint: Checkpoint, vocabulary: int) -> Tokenizer:
    """`vocabulary` is the model's."""
    ordinary, added = _token_numbers(checkpoint)
    _check_fits(set(ordinary.values()) - set(added.values()), added, vocabulary)
    numbers, config = ordinary | added, checkpoint.json(CONFIG)
    files = {name: checkpoint.contents(name) for name in TOKENIZER_FILES if checkpoint.has(name)}
    usable = _usable_config(checkpoint, config)
    if usable != config:
        files[CONFIG] = (json.dumps(usable, indent=2) + "\n").encode()
    texts = {role: token_text(checkpoint, config, f"{role}_token") for role in ("bos", "eos", "pad", "unk")}
    return Tokenizer(files, {role: numbers[text] for role, text in texts.items() if text in numbers})


def _token_numbers(checkpoint: Checkpoint) -> tuple[dict[str, int], dict[str, int]]:
    """Of the tokeniser's own vocabulary, and of the tokens that were added to it."""
    tokenizer = checkpoint.json(TOKENIZER)
    try:
        ordinary = tokenizer["model"]["vocab"]
        if isinstance(ordinary, list):  # of a unigram model: pieces and their scores
            ordinary = {piece: number for number, (piece, _) in enumerate(ordinary)}
        added = {token["content"]: token["id"] for token in tokenizer.get("added_tokens") or ()}
        tokens, merges = [*ordinary.items(), *added.items()], list(tokenizer["model"].get("merges") or ())
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"{checkpoint.folder / TOKENIZER} is not in Hugging Face's format", hint=HINT) from error
    for text, number in tokens:
        if not isinstance(text, str) or type(number) is not int or number < 0:
            raise checkpoint.misfit(TOKENIZER, "a token", [text, number], "a string with a whole number from 0")
    for merge in merges:
        pieces = merge.split(" ", 1) if isinstance(merge, str) else merge
        if not isinstance(pieces, list) or [type(piece) for piece in pieces] != [str, str]:
            raise checkpoint.misfit(TOKENIZER, "a merge", merge, "two pieces")
    return ordinary, added


def _check_fits(ordinary: set[int], added: dict[str, int], vocabulary: int) -> None:
    """A model may have spare tokens, to make its size a round number. A tokeniser may have them for other models."""
    size = max([*ordinary, *added.values()], default=-1) + 1
    if size <= vocabulary / 2 or max(ordinary, default=0) >= vocabulary:
        raise UsageError(f"the tokeniser has {size:,} tokens, and the model {vocabulary:,}", hint=HINT)
    if spare := [text for text, number in added.items() if number >= vocabulary]:
        message = f"the model cannot take {len(spare):,} of the tokeniser's added tokens, such as {spare[0]!r}"
        warnings.warn(message, stacklevel=2)


def _usable_config(checkpoint: Checkpoint, config: dict[str, Any]) -> dict[str, Any]:
    """One that means to genai what the checkpoint's means to Hugging Face's library."""
    usable = {key: value for key, value in config.items() if value is not None or key not in (*_TYPES, "chat_template")}
    template = chat_template(checkpoint, usable)
    if "chat_template" in usable:  # genai would pass a file of its own over
        usable["chat_template"] = template
    for key, (types, wanted) in _TYPES.items():
        if key in usable and type(usable[key]) not in types:
            raise checkpoint.misfit(CONFIG, key, usable[key], wanted)
    if usable.get("tokenizer_class") is None and _is_plain_bytewise(checkpoint.json(TOKENIZER)):
        usable["tokenizer_class"] = "PreTrainedTokenizerFast"
    name = usable.get("tokenizer_class")
    if not isinstance(name, str) or name.removesuffix("Fast") not in CLASSES:
        raise checkpoint.misfit(CONFIG, "tokenizer_class", name, f"one of {', '.join(CLASSES)}")
    listed = usable.get("added_tokens_decoder") or {}
    if not isinstance(listed, dict) or not all(map(str.isdecimal, listed)):
        raise checkpoint.misfit(CONFIG, "added_tokens_decoder", listed, "tokens by their numbers")
    for number in listed:
        token_text(checkpoint, listed, number)
    return usable


def _is_plain_bytewise(tokenizer: dict[str, Any]) -> bool:
    """Whether it needs no class of its own, as in checkpoints that name none. genai adds no token by itself."""
    match tokenizer.get("decoder"), tokenizer.get("post_processor"):
        case {"type": "ByteLevel"}, None | {"type": "ByteLevel"}:
            return True
    return False


def chat_template(checkpoint: Checkpoint, config: dict[str, Any]) -> str | None:
    """A file of its own comes before the one in the tokeniser's settings."""
    if checkpoint.has(_TEMPLATE):
        return checkpoint.text(_TEMPLATE)
    template = config.get("chat_template")
    if isinstance(template, list):
        defaults = (entry for entry in template if isinstance(entry, dict) and entry.get("name") == "default")
        template = next((entry.get("template") for entry in defaults), template)
    if template is not None and not isinstance(template, str):
        raise checkpoint.misfit(CONFIG, "chat_template", template, "a string, or a list with a template called default")
    return template


def token_text(checkpoint: Checkpoint, config: dict[str, Any], key: str) -> str | None:
    match config.get(key):
        case None:
            return None
        case str(text) | {"content": str(text)}:
            return text
    raise checkpoint.misfit(CONFIG, f"the token '{key}'", config[key], "a string")
