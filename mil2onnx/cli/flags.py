"""An option as the command line spells it. Messages name one as a Python keyword, in backticks."""

import re

from ..options import OPTIONS

FLAGS = {keyword: "--" + (row.flag or keyword.replace("_", "-")) for keyword, row in OPTIONS.items()}

_KEYWORD = re.compile(r"`(?P<keyword>\w+)(?:=(?P<value>[^`]+))?`")


def flag_of(keyword: str) -> str:
    """A switch that is on by default has a flag to turn it off."""
    return _negated(FLAGS[keyword]) if OPTIONS[keyword].default is True else FLAGS[keyword]


def as_flags(text: str) -> str:
    """`weights="int8"` becomes --weights int8, `single_file=True` --single-file, and `verify=False` --no-verify."""
    return _KEYWORD.sub(_as_flag, text)


def _as_flag(match: re.Match[str]) -> str:
    flag, value = FLAGS.get(match["keyword"]), match["value"]
    if flag is None:
        return match.group()
    if value in (None, "True"):
        return flag
    if value == "False":
        return _negated(flag)
    unquoted = value.strip('"')
    return f"{flag} {unquoted}"


def _negated(flag: str) -> str:
    return "--no-" + flag.removeprefix("--")
