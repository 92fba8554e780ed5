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
        with console.stdout_reserved(), console.progress_line() as progress:
            outcome: Outcome = command(progress=progress, **arguments)
        if as_json:
            console.show_json(outcome.data)
        else:
            console.show(outcome.text)
        if outcome.problem:
            console.complain(outcome.problem)
        return outcome.status
    except Error as error:
        console.complain(as_flags(str(error)))
        if as_json:
            hint = as_flags(error.hint) if error.hint else None
            console.show_json({"error": as_flags(error.message), "where": error.where, "hint": hint})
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
