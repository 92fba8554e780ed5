"""Text from a model as identifiers, strings and comments of source code. Whatever it holds, it stays text."""

import html
import re
import unicodedata
from collections.abc import Iterable

_BASIC_PLANE = 0xFFFF  # compilers disagree about letters beyond it


def words(name: str) -> list[str]:
    """Its runs of letters and digits."""
    kept = "".join(char if _is_letter_or_digit(char) else " " for char in unicodedata.normalize("NFKC", name))
    return kept.split()


def _is_letter_or_digit(char: str) -> bool:
    if char.isascii():
        return char.isalnum()
    return unicodedata.category(char) in ("Lu", "Ll", "Lo") and ord(char) <= _BASIC_PLANE


def pascal_case(name: str, fallback: str) -> str:
    joined = "".join(word[0].upper() + word[1:] for word in words(name))
    return joined if joined[:1].isalpha() else fallback + joined


def camel_case(name: str, fallback: str) -> str:
    joined = pascal_case(name, fallback)
    capitals = re.match(r"[A-Z]+?(?=[A-Z][a-z]|[^A-Z]|$)|.", joined)  # as in URLPath
    assert capitals is not None
    return capitals[0].lower() + joined[capitals.end() :]


def distinct(wanted: Iterable[str], taken: Iterable[str]) -> list[str]:
    """With a number after each that is taken, or a repeat."""
    used, names = set(taken), []
    for name in wanted:
        unique, number = name, 1
        while unique in used:
            number += 1
            unique = f"{name}{number}"
        used.add(unique)
        names.append(unique)
    return names


def string(text: str, also_escaped: str = "") -> str:
    """A literal that TypeScript, Kotlin and C# read alike."""

    def escaped(char: str) -> str:
        if char in '"\\' + also_escaped:
            return f"\\{char}"
        units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        return char if char.isprintable() else "".join(f"\\u{unit}" for unit in units)

    return f'"{"".join(map(escaped, text))}"'


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def block_comment(text: str) -> str:
    """It can neither end a comment nor, as Kotlin allows, start one inside it."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)", " ", _one_line(text))


def xml_comment(text: str) -> str:
    return html.escape(_one_line(text), quote=False)
