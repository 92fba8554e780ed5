"""Which list values are versions of one list."""

from ..mil.dataflow import passed_between_blocks
from ..mil.ir import Block, Value
from ..mil.types import ListType


def is_list(value: Value) -> bool:
    return isinstance(value.type, ListType)


def list_versions(body: Block) -> dict[Value, set[Value]]:
    """For each list, all those that it is made from or goes into, and itself."""
    links = [[receiver, *sent] for receiver, sent in passed_between_blocks(body).items()]
    links += [op.operands() + op.outputs for op in body.walk() if not op.blocks]
    versions: dict[Value, set[Value]] = {}
    for linked in links:
        joined = {version for value in filter(is_list, linked) for version in versions.get(value, {value})}
        versions.update(dict.fromkeys(joined, joined))
    return versions
