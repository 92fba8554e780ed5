"""What goes beside the model: the tokeniser's files, and genai_config.json."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from . import CONFIG, MODEL
from .matching import Match
from .rewriting import LOGITS, MASK, PAST, PRESENT, TOKENS

_NEEDED = ("tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "tokenizer.model")
_HINT = "give the folder of the checkpoint that the model was exported from"


@dataclass(frozen=True)
class Tokenizer:
    files: list[Path]
    size: int  # one more than its largest token
    special_tokens: dict[str, int | list[int]]  # as genai_config.json names them

    @staticmethod
    def read(folder: Path) -> "Tokenizer":
        for name in _NEEDED:
            if not (folder / name).is_file():
                raise UsageError(f"there is no {name} in {folder}", hint=_HINT)
        try:
            numbers = _token_numbers(_read_json(folder / "tokenizer.json"))
            special_tokens = _special_tokens(folder, numbers)
        except (AttributeError, LookupError, TypeError) as error:
            raise UsageError(f"the tokeniser in {folder} is not in Hugging Face's format", hint=_HINT) from error
        files = [folder / name for name in (*_NEEDED, *_OPTIONAL) if (folder / name).is_file()]
        return Tokenizer(files, max(numbers.values(), default=-1) + 1, special_tokens)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {error}", hint="copy or download it again") from error


def _token_numbers(tokenizer: dict[str, Any]) -> dict[str, int]:
    vocabulary = tokenizer["model"]["vocab"]
    if isinstance(vocabulary, list):  # of a unigram model: pieces and their scores
        vocabulary = {piece: number for number, (piece, _) in enumerate(vocabulary)}
    return {**vocabulary, **{token["content"]: token["id"] for token in tokenizer.get("added_tokens", ())}}


def _special_tokens(folder: Path, numbers: dict[str, int]) -> dict[str, int | list[int]]:
    """As the checkpoint generates with them, or else as its tokeniser names them."""
    named = _read_json(folder / "tokenizer_config.json")
    configs = [
        _read_json(path) for name in ("generation_config.json", "config.json") if (path := folder / name).is_file()
    ]
    tokens: dict[str, Any] = {}
    for role in ("eos", "bos", "pad"):
        text = named.get(f"{role}_token")
        by_name = numbers.get(text["content"] if isinstance(text, dict) else text)
        choices = [*(config.get(f"{role}_token_id") for config in configs), by_name]
        tokens[role] = next((number for number in choices if number is not None), None)
    if tokens["eos"] is None:
        raise UsageError(f"nothing in {folder} names the token that ends a text", hint=_HINT)
    first_end = tokens["eos"][0] if isinstance(tokens["eos"], list) else tokens["eos"]
    return {f"{role}_token_id": first_end if number is None else number for role, number in tokens.items()}


def context_length(folder: Path) -> int:
    """As the folder's configuration has it."""
    try:
        return int(_read_json(folder / CONFIG)["model"]["context_length"])
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(f"{folder / CONFIG} gives no context length", hint="convert the model again") from error


def check_fits(tokenizer: Tokenizer, vocabulary: int) -> None:
    """A table may have spare rows, to make its size a round number."""
    if not vocabulary / 2 < tokenizer.size <= vocabulary:
        raise UsageError(f"the tokeniser has {tokenizer.size:,} tokens, and the model {vocabulary:,}", hint=_HINT)


def write_beside_model(folder: Path, found: Match, tokenizer: Tokenizer) -> list[str]:
    """Returns the names of the files."""
    decoder = {
        "filename": MODEL,
        "session_options": {"provider_options": []},
        "num_hidden_layers": len(found.layers),
        "num_attention_heads": found.heads,
        "num_key_value_heads": found.groups,
        "head_size": found.width,
        "hidden_size": found.heads * found.width,
        "inputs": {TOKENS: TOKENS, MASK: MASK} | {f"past_{role}_names": name for role, name in PAST.items()},
        "outputs": {LOGITS: LOGITS} | {f"present_{role}_names": name for role, name in PRESENT.items()},
    }
    # The type chooses how genai calls a model, and "llama" is a plain decoder of any family.
    model = {"type": "llama", "vocab_size": found.decoder.vocabulary, "context_length": found.context}
    config = {
        "model": model | tokenizer.special_tokens | {"decoder": decoder},
        "search": {"max_length": found.context, "past_present_share_buffer": True, "do_sample": False},
    }
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n", "utf-8")
    for path in tokenizer.files:
        shutil.copyfile(path, folder / path.name)
    return [*(path.name for path in tokenizer.files), CONFIG]
