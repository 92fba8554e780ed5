from tests.genai.conftest import tokenizer

__all__ = ["tokenizer"]
