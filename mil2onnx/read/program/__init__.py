"""ML Programs. Text and protobuf are both read into `syntax`, which `assemble` turns into the IR."""

from collections.abc import Callable
from typing import Any

from ...mil.ir import Program
from ..context import Context
from ..metadata import described_program
from ..metadata.description import ModelDescription
from .assemble import assemble
from .protobuf import read_protobuf
from .repairs import repair
from .syntax import Definition


def program_from_text(text: str, description: ModelDescription, context: Context) -> Program:
    from .text import read_text  # lark is slow to import

    return _program(read_text(text, context.where), description, context, lambda line: f"{context.where}:{line}")


def program_from_protobuf(message: Any, description: ModelDescription, context: Context) -> Program:
    def locate(op_number: int) -> str:
        return f"{context.where}: op {op_number}"

    return _program(read_protobuf(message, locate), description, context, locate)


def _program(
    definitions: list[Definition], description: ModelDescription, context: Context, locate: Callable[[int], str]
) -> Program:
    program = described_program(assemble(definitions, context, locate), description, context.where)
    for function in program.functions.values():
        repair(function)
    return program
