"""Rewrites of a MIL function that keep its results and make it cheaper to run."""

from ..mil.program import Function
from ..options import Options


def optimize(function: Function, options: Options) -> Function:
    return function
