"""The command line: the only package that prints."""

import contextlib
import os
import sys
from collections.abc import Sequence

from ..errors import Error
from . import console
from .arguments import parser
from .commands import Outcome
from .flags import as_flags


def main(argv: Sequence[str] | None = None) -> int:
    console.prepare()
    arguments = vars(parser().parse_args(argv))
    command, as_json = arguments.pop("command"), arguments.pop("json", False)
    try:
        with console.progress_line() as progress:
            outcome: Outcome = command(progress=progress, **arguments)
        console.show(outcome.data if as_json else outcome.text)
        if outcome.problem:
            console.complain(as_flags(outcome.problem))
        return outcome.status
    except Error as error:
        console.complain(as_flags(str(error)))
        if as_json:
            hint = error.hint and as_flags(error.hint)
            console.show({"error": as_flags(error.message), "where": error.where, "hint": hint})
        return error.exit_code
    except MemoryError:
        console.complain("out of memory\n hint: close other programs, or try --no-verify or --weights int8")
        return 2
    except KeyboardInterrupt:
        console.complain("interrupted; no earlier output was damaged")
        return 130
    except BrokenPipeError:
        with contextlib.suppress(OSError):  # or Python would report the same error again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
