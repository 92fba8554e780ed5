"""Turns the parser's failures into refusals that say what is wrong with the text."""

import re

from lark import Lark, UnexpectedInput, UnexpectedToken

from ...errors import Error, InvalidModelError, UnsupportedError
from ..containers.files import SOURCES

_DEBUG_FORM = re.compile(r"%[\w.]++(?:: \(| = \w++\()|\bblock\d++\(\) \{")
# Any other terminal of the grammar is shown as its own text.
_TERMINAL_NAMES = {
    "CONST_LINE": "an op",
    "PLAIN_LINE": "an op",
    "CALL": "an op",
    "LITERAL": "a value",
    "ATOM": "a value",
    "STRING": "a value",
    "TYPE": "a type",
    "NAME": "a name",
    "KEY": "'parameter ='",
    "LENGTH": "a length",
    "$END": "the end of the file",
}


def explain(error: UnexpectedInput, parser: Lark, text: str, file_name: str) -> Error:
    if _DEBUG_FORM.search(text):
        return UnsupportedError(
            "this is the debug form that coremltools prints (%x = relu(...)), which leaves out the weights",
            where=file_name,
            hint="save the model with ct.convert(...).save('model.mlpackage') and convert that, "
            "or use the model.mil inside a compiled .mlmodelc",
        )
    if not text.strip():
        return InvalidModelError("the file is empty", where=file_name, hint=SOURCES)
    if not text.lstrip().startswith("program"):
        problem = "this is not a Core ML model: MIL text starts with 'program'"
        return InvalidModelError(problem, where=file_name, hint=SOURCES)
    rest = text[error.pos_in_stream or 0 :]
    is_at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    if is_at_end or (";" not in rest and not text.rstrip().endswith("}")):
        last_line = text.rstrip().count("\n") + 1
        return InvalidModelError(
            "syntax error: the text ends in the middle of the program",
            where=f"{file_name}:{last_line}",
            hint="the file looks cut short; copy or download it again",
        )
    excerpt, _, _ = rest[:40].partition("\n")
    return InvalidModelError(
        f"syntax error at column {error.column}: expected {_expected(error, parser)}, found {excerpt!r}",
        where=f"{file_name}:{error.line}",
        hint="correct this line or the one before it, or copy the file again",
    )


def _expected(error: UnexpectedInput, parser: Lark) -> str:
    names = {terminal.name: f"'{terminal.pattern.value}'" for terminal in parser.terminals} | _TERMINAL_NAMES
    # The parser's errors have `expected`, and the lexer's `allowed`.
    terminals = getattr(error, "expected", None) or getattr(error, "allowed", None) or ()
    return " or ".join(sorted({names[terminal] for terminal in terminals if terminal != "COMPOSITE"}))
