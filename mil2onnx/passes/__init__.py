"""Rewrites on MIL."""

from collections.abc import Iterator

from ..mil.program import Function
from ..options import Options


def optimize(function: Function, options: Options) -> Function:
    return function


def stages(function: Function, options: Options) -> Iterator[tuple[str, Function]]:
    yield from ()
