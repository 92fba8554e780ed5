"""Tensors that keep their value between predictions."""

from ..schema import Family, like, state
from ..traits import EXACT, KEEPS_RANGE, STATEFUL
from ..types import IOS18

op = Family("state")

op("read_state", [state("input")], STATEFUL | KEEPS_RANGE, EXACT, results=[like("input")], since=IOS18)
op("write_state", [state("input"), "data"], STATEFUL, EXACT, results=[], since=IOS18)
