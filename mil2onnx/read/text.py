"""MIL text to syntax. Importing this module imports lark."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from ..errors import Error, InvalidModelError, UnsupportedError
from ..mil.types import ListType, StateType, TensorType, Type
from .literals import immediate, read_literal, read_number, read_string, read_type
from .syntax import Argument, Body, Declaration, Definition, Statement, takes_attribute

T = TypeVar("T")

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|(?://|#)[^\n]*+|/\*.*?(?:\*/|\Z)', re.DOTALL)
_DEBUG_FORM = re.compile(r"%[\w.]++(?:: \(| = \w++\()|\bblock\d++\(\) \{")
_EXPECTED = {
    **dict.fromkeys(("CONST_LINE", "PLAIN_LINE", "CALL"), "an op"),
    **dict.fromkeys(("LITERAL", "ATOM", "STRING"), "a value"),
    **{"TYPE": "a type", "NAME": "a name", "KEY": "'parameter ='", "LENGTH": "a length", "$END": "the end of the file"},
}


def read_text(text: str, name: str) -> list[Definition]:
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "//" in text or "/*" in text or "#" in text:
        text = _STRING_OR_COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    try:
        return _parser().parse(text)  # type: ignore[return-value]
    except UnexpectedInput as error:
        raise _explain(error, text, name) from None
    except Error as error:
        error.where = f"{name}:{error.where}"
        raise


@functools.cache
def _parser() -> Lark:
    grammar = Path(__file__).with_name("mil.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="contextual", transformer=_Syntax())


def _explain(error: UnexpectedInput, text: str, name: str) -> Error:
    if _DEBUG_FORM.search(text):
        return UnsupportedError(
            "this is the debug form that coremltools prints (%x = relu(...)), which leaves out the weights",
            where=name,
            hint="save the model with ct.convert(...).save('model.mlpackage') and convert that, "
            "or use the model.mil inside a compiled .mlmodelc",
        )
    if not text.lstrip().startswith("program"):
        return InvalidModelError(
            "this is not a Core ML model: MIL text starts with 'program'" if text.strip() else "the file is empty",
            where=name,
            hint="give MIL text, a .mlmodelc or .mlpackage folder, a .mlmodel, or a .zip that holds one",
        )
    at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    start = len(text) if at_end else error.pos_in_stream or 0
    if at_end or (";" not in text[start:] and not text.rstrip().endswith("}")):
        where = f"{name}:{text.rstrip().count(chr(10)) + 1}"
        hint = "the file looks cut short; copy or download it again"
        return InvalidModelError("syntax error: the text ends in the middle of the program", where=where, hint=hint)
    patterns = {terminal.name: f"'{terminal.pattern.value}'" for terminal in _parser().terminals}
    allowed = getattr(error, "expected", None) or getattr(error, "allowed", None) or ()
    expected = sorted({_EXPECTED.get(kind) or patterns[kind] for kind in allowed if kind != "COMPOSITE"})
    found = text[start : start + 40].partition("\n")[0]
    return InvalidModelError(
        f"syntax error at column {error.column}: expected {' or '.join(expected)}, found {found!r}",
        where=f"{name}:{error.line}",
        hint="correct this line or the one before it, or copy the file again",
    )


def _at(token: Token, decode: Callable[..., T], *arguments: Any) -> T:
    try:
        return decode(*arguments)
    except Error as error:
        error.where = str(token.line)
        raise


def _keyed(pairs: list[tuple[Token, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for key, value in pairs:
        name = key[:-1].rstrip()
        if name in found:
            raise InvalidModelError(f"'{name}' is given twice", where=str(key.line), hint="remove one of them")
        found[name] = value
    return found


def _list_of_scalars(type: ListType, items: list[str]) -> Argument:
    dtype = type.element.dtype
    values = items if dtype == "string" else [read_number(item, dtype) for item in items]
    return immediate(TensorType(dtype, (len(items),)), values)


def _operand(key: Token, given: Any) -> Argument:
    if isinstance(given, Token):
        return str(given)
    if isinstance(given, list | str):
        raise UnsupportedError(
            "a dictionary, a tuple or a list of tensors cannot be an operand", where=str(key.line), hint="use a tensor"
        )
    return given  # type: ignore[no-any-return]


class _Syntax(Transformer[Token, Any]):
    """Runs inside the parser, so no tree is built. Its errors have only a line number as their place."""

    def start(self, children: list[Any]) -> list[Definition]:
        return children[2:]

    def function(self, children: list[Any]) -> Definition:
        name, opset, inputs, attributes, body = children
        return Definition(
            str(name), str(opset), body._replace(place=name.line, inputs=inputs), _keyed(attributes or [])
        )

    def body(self, children: list[Any]) -> Body:
        close = len(children) - 1
        while not (isinstance(children[close], Token) and children[close].type == "CLOSE"):
            close -= 1
        outputs = [str(name) for name in children[close + 1 :]]
        return Body(children[0].line, [], children[1:close], outputs, children[close].line)

    def block(self, children: list[Any]) -> Any:
        return children[1]._replace(inputs=children[0] or [])

    def declaration(self, children: list[Any]) -> Declaration:
        return str(children[1]), children[0]

    def statement(self, children: list[Any]) -> Statement:
        results, call, arguments, attributes, *blocks = children
        kind = call[:-1].rstrip()
        for key, value in attributes or ():
            if takes_attribute(kind, key[:-1].rstrip()):
                arguments.append((key, (_operand(key, value),)))
        return Statement(call.line, kind, results or [], _keyed(arguments), blocks)

    def argument(self, children: list[Any]) -> tuple[Token, tuple[Argument, ...]]:
        return children[0], tuple(_operand(children[0], given) for given in children[1:])

    def composite(self, children: list[Any]) -> Type | None:
        head, element, *rest = children
        if isinstance(element, TensorType):
            if head.startswith("state") and not rest:
                return StateType(element)
            if head.startswith("list") and len(rest) == 1 and isinstance(rest[0], Token):
                return ListType(element, int(rest[0]) if rest[0] != "?" and len(rest[0]) < 11 else None)
        return None

    def structure(self, children: list[Any]) -> Any:
        type, items = children
        # Class labels: the one list that an op takes as a constant.
        if isinstance(type, ListType) and not type.element.rank and items and all(isinstance(i, Token) for i in items):
            return _at(items[0], _list_of_scalars, type, [str(item) for item in items])
        return items if isinstance(items, list) else str(items)

    def items(self, children: list[Any]) -> list[Any]:
        return children

    parameters = results = arguments = attributes = attribute = items

    def STRING(self, token: Token) -> Token:
        return token.update(value=read_string(token))

    def TYPE(self, token: Token) -> TensorType:
        return _at(token, read_type, str(token))

    def LITERAL(self, token: Token) -> Argument:
        return _at(token, read_literal, str(token))

    def CONST_LINE(self, token: Token) -> Statement:
        declaration, _, _, literal = token.split(" = ", 3)
        type, _, name = declaration.rpartition(" ")
        value = _at(token, read_literal, literal[:-2])
        return Statement(token.line or 0, "const", [(name, _at(token, read_type, type))], {"val": (value,)}, [])

    def PLAIN_LINE(self, token: Token) -> Statement:
        declaration, _, call = token.partition(" = ")
        type, _, name = declaration.rpartition(" ")
        kind, _, listed = call[: call.index(")")].partition("(")
        arguments: dict[str, tuple[Argument, ...]] = {}
        for pair in listed.split(", "):
            parameter, _, operand = pair.partition(" = ")
            if parameter in arguments:
                raise InvalidModelError(
                    f"'{parameter}' is given twice", where=str(token.line), hint="remove one of them"
                )
            arguments[parameter] = (operand,)
        return Statement(token.line or 0, kind, [(name, _at(token, read_type, type))], arguments, [])
