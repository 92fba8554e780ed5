import json

import pytest

from tests.llama import Llama


@pytest.fixture
def tokenizer(tmp_path):
    """A checkpoint's folder, with a token for each of 96 characters."""
    folder = tmp_path / "checkpoint"
    folder.mkdir()
    letters = [chr(33 + number) for number in range(Llama.vocabulary - 2)]
    vocabulary = {piece: number for number, piece in enumerate(["<s>", "</s>", *letters])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    bytewise = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    files = {
        "tokenizer.json": {
            "added_tokens": [{"id": vocabulary[piece], "content": piece, **flags} for piece in ("<s>", "</s>")],
            "pre_tokenizer": bytewise,
            "decoder": bytewise,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        },
        "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer", "bos_token": "<s>", "eos_token": "</s>"},
    }
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
    return folder
