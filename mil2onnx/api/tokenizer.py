"""A checkpoint's tokeniser and chat template. Hugging Face's `tokenizers` is an optional extra."""

import datetime
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from .. import genai
from ..errors import UsageError
from ..genai.checkpoint import HINT, Checkpoint
from ..genai.tokenizer import CONFIG, TOKENIZER, chat_template, token_text


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        try:
            import tokenizers
        except ImportError as error:
            raise UsageError("a prompt needs the package tokenizers", hint="pip install tokenizers") from error
        self._checkpoint = checkpoint = Checkpoint(folder)
        described = checkpoint.json(TOKENIZER) | {"truncation": None, "padding": None}
        try:
            loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(described))
            # Version 1 has this step. transformers still asks for an earlier one, so users will have either.
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # it has no class of its own
            raise UsageError(f"cannot read {folder / TOKENIZER}: {error}", hint=HINT) from error
        self._config = checkpoint.settings(CONFIG)

    def encode(self, text: str, *, adds_special_tokens: bool = True) -> list[int]:
        try:
            return list(self._tokenizer.encode(text, add_special_tokens=adds_special_tokens).ids)
        except Exception as error:  # such as for bytes that are no text, or a letter that it has no token for
            raise UsageError(f"the tokeniser cannot encode the prompt: {error}", hint="give other text") from error

    def encode_question(self, question: str) -> list[int]:
        """As a user's turn in a chat. Without a chat template, as a text to go on from."""
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        template = chat_template(self._checkpoint, self._config)
        if template is None:
            return self.encode(question)
        # The settings and the names that Hugging Face's library gives a template.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **style: json.dumps(value, **{"ensure_ascii": False} | style)
        names = {f"{role}_token": self._special(role) or "" for role in ("bos", "eos", "pad", "unk")}
        try:
            text = environment.from_string(template).render(
                messages=[{"role": "user", "content": question}],
                add_generation_prompt=True,
                raise_exception=_raise,
                strftime_now=datetime.datetime.now().strftime,
                **names,
            )
        except Exception as error:  # a template is a program
            problem = f"the chat template in {self._checkpoint.folder} fails: {error}"
            raise UsageError(problem, hint="correct it there, or download it again") from error
        return self.encode(text, adds_special_tokens=False)

    def end_tokens(self) -> set[int]:
        """All that the checkpoint names. Its files often differ on whether a turn or only a document ends a text."""
        named: list[Any] = [self._tokenizer.token_to_id(self._special("eos") or "")]
        files = [self._checkpoint.settings(name) for name in ("generation_config.json", "config.json")]
        for settings in (*files, self._checkpoint.settings(genai.CONFIG).get("model", {})):
            given = settings.get("eos_token_id")
            named += given if isinstance(given, list) else [given]
        return {number for number in named if type(number) is int}

    def pieces(self, tokens: Iterable[int]) -> Iterator[str]:
        """The text as it grows. A letter may take several tokens, and a token's spaces depend on the one before."""
        shown, pending = list[int](), list[int]()
        for token in tokens:
            pending.append(token)
            piece = self._added_text(shown, pending)
            if piece and not piece.endswith("\N{REPLACEMENT CHARACTER}"):
                yield piece
                shown, pending = pending, []
        yield self._added_text(shown, pending)

    def _added_text(self, shown: list[int], pending: list[int]) -> str:
        return str(self._tokenizer.decode(shown + pending)[len(self._tokenizer.decode(shown)) :])

    def _special(self, role: str) -> str | None:
        return token_text(self._checkpoint, self._config, f"{role}_token")


def _raise(message: str) -> NoReturn:
    raise ValueError(message)
