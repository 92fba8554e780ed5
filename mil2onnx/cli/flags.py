"""Messages name an option as a Python keyword, in backticks. The command line shows the flag in its place."""

import re

# The keywords that have a flag. A test compares them with the parser's.
FLAGS = {
    keyword: "--" + keyword.replace("_", "-")
    for keyword in """against batch expected fit format function image_io inputs io keep opset optimize outputs
    precision provider random_weights report reproducer runs seed shape single_file split_data target test_data threads
    tokenizer tolerance verify weights weights_file""".split()
} | {"provider_options": "--provider-option"}

_KEYWORD = re.compile(r"`(?P<keyword>\w+)(?:=(?P<value>[^`]+))?`")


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
        return "--no-" + flag.removeprefix("--")
    unquoted = value.strip('"')
    return f"{flag} {unquoted}"
