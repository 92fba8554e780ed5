"""MIL text to syntax, by the grammar in mil.lark. Importing this module imports lark."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lark import Lark, Token, Transformer, UnexpectedInput

from ...errors import Error, InvalidModelError, UnsupportedError
from ...mil.types import ListType, StateType, TensorType, Type
from .literals import LiteralReader, immediate, read_number, read_string
from .syntax import Argument, Body, Declaration, Definition, Statement, is_argument
from .syntax_errors import explain

T = TypeVar("T")

_STRING_OR_COMMENT = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+"?)|(?://|#)[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)
_BYTE_ORDER_MARK, _DOS_END_OF_FILE = "\ufeff", "\x1a"
_MAX_LENGTH_DIGITS = 10


def read_text(text: str, file_name: str) -> list[Definition]:
    text = _normalized(text)
    try:
        return _parse(text)
    except UnexpectedInput as error:
        raise explain(error, _parser(), text, file_name) from None
    except Error as error:
        error.where = f"{file_name}:{error.where}"  # it has only a line number so far
        raise


def _normalized(text: str) -> str:
    """With plain line endings and no comments. Every statement stays on its line."""
    text = text.removeprefix(_BYTE_ORDER_MARK).removesuffix(_DOS_END_OF_FILE)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "//" in text or "/*" in text or "#" in text:
        text = _STRING_OR_COMMENT.sub(_blank_comment, text)
    return text


def _blank_comment(match: re.Match[str]) -> str:
    return match["string"] or " " + "\n" * match[0].count("\n")


@functools.cache
def _parser() -> Lark:
    """Slow to build. It keeps nothing of the texts that it reads, so all of them share it."""
    grammar = Path(__file__).with_name("mil.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="contextual", transformer=_SyntaxBuilder())


def _parse(text: str) -> list[Definition]:
    """Long tokens are decoded on their way to the parser, so that what the decoders remember goes with this call."""
    literals = LiteralReader()
    decoders: dict[str, Callable[[Token], Any]] = {
        "TYPE": lambda token: literals.type(token.value),
        "LITERAL": lambda token: literals.literal(token.value),
        "CONST_LINE": functools.partial(_const_line, literals),
        "PLAIN_LINE": functools.partial(_plain_line, literals),
    }
    parser = _parser().parse_interactive(text)
    token = None
    for token in parser.iter_parse():
        if decode := decoders.get(token.type):
            token.value = _on_line_of(token, decode, token)
    definitions: list[Definition] = parser.feed_eof(token)  # type: ignore[no-untyped-call]
    return definitions


def _on_line_of(token: Token, decode: Callable[..., T], *arguments: Any) -> T:
    """Call `decode`, and place any refusal on the token's line."""
    try:
        return decode(*arguments)
    except Error as error:
        error.where = str(token.line)
        raise


def _const_line(literals: LiteralReader, token: Token) -> Statement:
    """TYPE NAME = const()[name = LABEL, val = LITERAL];"""
    declaration, _, _, literal = token.split(" = ", 3)
    arguments: dict[str, tuple[Argument, ...]] = {"val": (literals.literal(literal.removesuffix("];")),)}
    return Statement(token.line or 0, "const", [_declaration(literals, declaration)], arguments, [])


def _plain_line(literals: LiteralReader, token: Token) -> Statement:
    """TYPE NAME = KIND(PARAMETER = NAME, ...)[name = LABEL];"""
    declaration, _, call = token.partition(" = ")
    kind, _, argument_list = call[: call.index(")")].partition("(")
    arguments: dict[str, tuple[Argument, ...]] = {}
    for argument in argument_list.split(", "):
        parameter, _, name = argument.partition(" = ")
        if parameter in arguments:
            raise _given_twice(parameter, token)
        arguments[parameter] = (name,)
    return Statement(token.line or 0, kind, [_declaration(literals, declaration)], arguments, [])


def _declaration(literals: LiteralReader, text: str) -> Declaration:
    type, _, name = text.rpartition(" ")
    return Declaration(name, literals.type(type))


def _given_twice(name: str, token: Token) -> InvalidModelError:
    return InvalidModelError(f"'{name}' is given twice", where=str(token.line), hint="remove one of them")


def _name_in(token: Token) -> str:
    """The name in a KEY, which ends in '=', or in a CALL, which ends in '('."""
    return token[:-1].rstrip()


def _by_key(pairs: list[tuple[Token, T]]) -> dict[str, T]:
    values: dict[str, T] = {}
    for key, value in pairs:
        name = _name_in(key)
        if name in values:
            raise _given_twice(name, key)
        values[name] = value
    return values


def _list_of_scalars(dtype: str, items: list[str]) -> Argument:
    values = items if dtype == "string" else [read_number(item, dtype) for item in items]
    return immediate(TensorType(dtype, (len(items),)), values)


def _argument(key: Token, child: Any) -> Argument:
    if isinstance(child, Token):
        return str(child)
    if isinstance(child, list | str):
        problem = "a dictionary, a tuple or a list of tensors cannot be an operand"
        raise UnsupportedError(problem, where=str(key.line), hint="use a tensor")
    literal: Argument = child
    return literal


class _SyntaxBuilder(Transformer[Token, Any]):
    """A method for each rule of the grammar. It runs inside the parser, so no tree is built."""

    def start(self, children: list[Any]) -> list[Definition]:
        _version, _attributes, *functions = children
        return functions

    def function(self, children: list[Any]) -> Definition:
        name, opset, inputs, attributes, body = children
        body = body._replace(place=name.line, inputs=inputs)
        return Definition(str(name), str(opset), body, _by_key(attributes or []))

    def body(self, children: list[Any]) -> Body:
        statements = [child for child in children if isinstance(child, Statement)]
        opening, closing, *outputs = (child for child in children if not isinstance(child, Statement))
        return Body(opening.line, [], statements, [str(name) for name in outputs], closing.line)

    def block(self, children: list[Any]) -> Any:
        inputs, body = children
        return body._replace(inputs=inputs or [])

    def declaration(self, children: list[Any]) -> Declaration:
        type, name = children
        return Declaration(str(name), type)

    def statement(self, children: list[Any]) -> Statement:
        results, call, arguments, attributes, *blocks = children
        kind, _, opset = (part.strip() for part in _name_in(call).removesuffix(">").partition("<"))
        for key, value in attributes or ():
            if is_argument(kind, _name_in(key)):
                arguments.append((key, (_argument(key, value),)))
        return Statement(call.line, kind, results or [], _by_key(arguments), blocks, opset)

    def argument(self, children: list[Any]) -> tuple[Token, tuple[Argument, ...]]:
        key, *values = children
        return key, tuple(_argument(key, value) for value in values)

    def composite(self, children: list[Any]) -> Type | None:
        """None for any type but a state or a list of tensors."""
        match children:
            case [keyword, TensorType() as element] if keyword.startswith("state"):
                return StateType(element)
            case [keyword, TensorType() as element, Token() as length] if keyword.startswith("list"):
                is_known = length != "?" and len(length) <= _MAX_LENGTH_DIGITS
                return ListType(element, int(length) if is_known else None)
        return None

    def structure(self, children: list[Any]) -> Any:
        type, items = children
        # Class labels: the one list that an op takes as a constant.
        is_list_of_scalars = isinstance(type, ListType) and type.element.rank == 0
        if is_list_of_scalars and items and all(isinstance(item, Token) for item in items):
            return _on_line_of(items[0], _list_of_scalars, type.element.dtype, [str(item) for item in items])
        return items if isinstance(items, list) else str(items)

    def items(self, children: list[Any]) -> list[Any]:
        return children

    parameters = results = arguments = attributes = attribute = items

    def STRING(self, token: Token) -> Token:
        return token.update(value=read_string(token))

    def _decoded(self, token: Token) -> Any:
        """What `_parse` made of the token."""
        return token.value

    TYPE = LITERAL = CONST_LINE = PLAIN_LINE = _decoded
