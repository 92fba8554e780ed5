"""Runs one command, and turns its outcome or its failure into text and an exit status."""

from collections.abc import Sequence

from ..errors import Error
from . import console
from .arguments import parser
from .commands import Outcome
from .flags import as_flags


def dispatch(argv: Sequence[str] | None) -> int:
    console.prepare()
    try:
        return _run(argv)
    except MemoryError:
        console.complain("out of memory\n hint: close other programs, or try --no-verify or --weights int8")
        return Error.exit_code
    except BrokenPipeError:
        console.abandon_stdout()
        return 0
    except OSError as error:  # such as a full disk under the report
        console.abandon_stdout()
        console.complain(f"{error}\n hint: check the free space where the output goes, and in the temporary folder")
        return Error.exit_code


def _run(argv: Sequence[str] | None) -> int:
    arguments = vars(parser().parse_args(argv))
    command, as_json = arguments.pop("command"), arguments.pop("json", False)
    try:
        with console.stdout_reserved() as write, console.plain_warnings(), console.progress_line() as progress:
            if arguments.pop("streams"):
                arguments["write"] = (lambda piece: None) if as_json else write
            outcome: Outcome = command(progress=progress, **arguments)
    except Error as error:
        console.complain(as_flags(str(error)))
        if as_json:
            hint = as_flags(error.hint) if error.hint else None
            console.show_json({"error": as_flags(error.message), "where": error.where, "hint": hint})
        return error.exit_code
    if as_json:
        console.show_json(outcome.data)
    else:
        console.show(outcome.text)
    if outcome.remark:
        console.remark(outcome.remark)
    if outcome.problem:
        console.complain(outcome.problem)
    return outcome.status
