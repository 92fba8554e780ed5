"""What goes beside the model: the tokeniser's files, and genai_config.json."""

import json
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from . import CONFIG, LOGITS, MASK, MODEL, PAST, PRESENT, TOKENS
from .checkpoint import Checkpoint
from .generation import search_settings, special_tokens
from .matching import Match
from .tokenizer import read_tokenizer


@dataclass(frozen=True)
class FromCheckpoint:
    files: dict[str, bytes]
    special_tokens: dict[str, int | list[int]]
    search: dict[str, float]

    @staticmethod
    def read(folder: Path, vocabulary: int) -> "FromCheckpoint":
        """`vocabulary` is the model's."""
        checkpoint = Checkpoint(folder)
        tokenizer = read_tokenizer(checkpoint, vocabulary)
        tokens = special_tokens(checkpoint, tokenizer, vocabulary)
        return FromCheckpoint(tokenizer.files, tokens, search_settings(checkpoint, vocabulary))


def context_length(folder: Path) -> int:
    """As the folder's configuration has it."""
    match Checkpoint(folder).settings(CONFIG):
        case {"model": {"context_length": int(length)}} if length > 1:
            return length
    raise UsageError(f"{folder / CONFIG} is missing, or gives no context length", hint="convert the model again")


def write_beside_model(folder: Path, found: Match, taken: FromCheckpoint) -> list[str]:
    """Returns the names of the files. The last is the one that genai starts from."""
    decoder = {
        "filename": MODEL,
        # ONNX Runtime plans memory for each set of input shapes, and the mask has a new one on every step.
        "session_options": {"provider_options": [], "enable_mem_pattern": False},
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
        "model": model | taken.special_tokens | {"decoder": decoder},
        "search": {"max_length": found.context, "past_present_share_buffer": True} | taken.search,
    }
    files = taken.files | {CONFIG: (json.dumps(config, indent=2) + "\n").encode()}
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    return list(files)
