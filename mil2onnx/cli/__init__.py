"""The command line: the only package that prints. This module imports little, so that Ctrl-C is caught at once."""

import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        from .interrupts import interruptible

        with interruptible():
            from .dispatch import dispatch

            return dispatch(argv)
    except KeyboardInterrupt:
        print("error: interrupted; no earlier output was damaged", file=sys.stderr)
        return INTERRUPTED
