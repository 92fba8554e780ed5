"""`generate`: a language model's answer to a prompt."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..errors import UsageError
from ..options import Request
from ..report.running import GenerationReport
from .arguments import checked_path
from .loading import is_genai_folder, load_model
from .tokenizer import Tokenizer


def generate(request: Request, path: str, write: Callable[[str], None]) -> GenerationReport:
    """`write` gets each piece of the answer as it comes."""
    model_path = checked_path(path)
    folder = request.tokenizer or (model_path if is_genai_folder(model_path) else None)
    if request.prompt is None or folder is None:
        raise UsageError("generate needs `prompt` and `tokenizer`", hint="the tokeniser is the checkpoint's folder")
    tokenizer = Tokenizer(checked_path(folder))
    prompt, ends = tokenizer.encode_question(request.prompt), tokenizer.end_tokens()
    request.announce(f"loading {path}")
    model = load_model(replace(request, progress=None), model_path)
    request.announce("")

    tokens: list[int] = []
    times = [time.perf_counter()]

    def timed() -> Iterator[int]:
        settings = {"max_tokens": request.max_tokens, "seed": request.seed}
        for token in model.generate(prompt, temperature=request.temperature or 0.0, stop=ends, **settings):
            tokens.append(token)
            times.append(time.perf_counter())
            if token not in ends:
                yield token

    text = ""
    for piece in tokenizer.pieces(timed()):
        write(piece)
        text += piece
    if tokens[-1] in ends:
        return GenerationReport.of(text, prompt, tokens, times, "end token")
    return GenerationReport.of(
        text, prompt, tokens, times, "max tokens" if len(tokens) == request.max_tokens else "context"
    )
