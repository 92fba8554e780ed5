"""The driver of every pass: it walks the blocks, tries the rules, rewires, shares repeated work and drops dead ops."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from ..mil.ir import Block, Function, Op, Value
from ..mil.types import TensorType
from ..options import Options
from .builder import RESHAPES, Builder
from .sizes import Sizes

# A replacement for each of the op's results, or None. A rule that declines may leave ops behind: they are dropped.
Rule: TypeAlias = Callable[["Editor", Op], Value | Sequence[Value] | None]


class Rules:
    """One pass. With `revisit`, the ops that a rule makes are themselves rewritten."""

    def __init__(self, *, revisit: bool = True, needs_sizes: bool = False) -> None:
        self.revisit, self.needs_sizes = revisit, needs_sizes
        self.by_kind: dict[str, list[Rule]] = {}

    def __call__(self, *kinds: str) -> Callable[[Rule], Rule]:
        """Register a rule for these kinds of op, or for every kind."""

        def register(rule: Rule) -> Rule:
            for kind in kinds or ("",):
                self.by_kind.setdefault(kind, []).append(rule)
            return rule

        return register

    def apply(self, function: Function, options: Options) -> None:
        Editor(self, function, options).run()


def has_effect(op: Op) -> bool:
    return op.kind == "write_state" or any(has_effect(inner) for block in op.blocks for inner in block.ops)


def remove_dead(block: Block, needed: set[Value] | None = None) -> None:
    needed = set() if needed is None else needed
    needed.update(block.outputs)
    kept = []
    for op in reversed(block.ops):
        if not needed.isdisjoint(op.outputs) or has_effect(op):
            kept.append(op)
            for inner in op.blocks:
                remove_dead(inner, needed)
            needed.update(op.operands())
    block.ops = kept[::-1]


def _key(op: Op) -> Hashable | None:
    """Equal for two ops that are sure to give equal results."""
    if op.blocks or op.kind.startswith("random_") or op.kind in ("read_state", "write_state", "make_list"):
        return None
    settings = [repr(value) if isinstance(value, float) else value for value in op.settings.values()]
    return (op.kind, *op.inputs.items(), *settings, *(value.dtype for value in op.outputs))


class Editor(Builder):
    def __init__(self, rules: Rules, function: Function, options: Options) -> None:
        super().__init__(options)
        body = function.body
        self._rules, self._body, self.sizes = rules, body, Sizes(function)
        self._replaced: dict[Value, Value] = {}
        # An op counts as a user of its operands only while it is live. One that a rule has made starts out dead.
        self._live = set(body.walk())
        self.uses = collections.Counter(value for op in self._live for value in op.operands())
        self.uses.update(value for op in self._live for block in op.blocks for value in block.outputs)
        self.uses.update(body.outputs)
        self._seen: dict[Hashable, Op] = {}
        self._kept: dict[Op, None] = {}  # the current block's ops so far
        self.notes: dict[Hashable, Any] = {}  # for a pass to remember things during its sweep

    def run(self) -> None:
        self._sweep(self._body)
        remove_dead(self._body)

    def local(self, value: Value, *kinds: str) -> Op | None:
        """The op that makes a value, if it is of these kinds and in the current block."""
        op = value.op
        return op if op is not None and op.kind in kinds and (op in self._kept or op not in self._live) else None

    def is_in_block(self, op: Op) -> bool:
        """Whether an op stands earlier in the current block."""
        return op in self._kept

    def sole(self, value: Value, *kinds: str) -> Op | None:
        """As `local`, if nothing else uses the value: a rewrite can absorb it without repeating work."""
        return self.local(value, *kinds) if self.uses[value] <= 1 else None

    def unreshaped(self, value: Value) -> Value:
        """What a value was before the reshapes that nothing else uses."""
        while (op := self.sole(value, *RESHAPES)) is not None:
            value = op["x"]
        return value

    def _sweep(self, block: Block) -> None:
        outer = self._seen, self._kept
        self._seen, self._kept = dict(self._seen), {}
        for op in block.ops:
            self._visit(op, rewrite=True)
        block.ops, block.outputs = list(self._kept), [self._current(value) for value in block.outputs]
        self._seen, self._kept = outer

    def _current(self, value: Value) -> Value:
        while value in self._replaced:
            value = self._replaced[value]
        return value

    def _visit(self, op: Op, rewrite: bool) -> None:
        if op not in self._live:
            return
        for name, given in op.inputs.items():
            op.inputs[name] = tuple(map(self._current, given)) if isinstance(given, tuple) else self._current(given)
        for block in op.blocks:
            self._sweep(block)
        key = _key(op)
        if key in self._seen and self._replace(op, self._seen[key].outputs, []):
            return
        if self._rules.needs_sizes:
            self.sizes.note(op)
        by_kind = self._rules.by_kind
        for rule in (*by_kind.get("", ()), *by_kind.get(op.kind, ())) if rewrite else ():
            self.at, self.made = op, []
            result = rule(self, op)
            if result is not None and self._replace(op, [result] if isinstance(result, Value) else result, self.made):
                return
        self._kept[op] = None
        if key is not None:
            self._seen[key] = op

    def _replace(self, op: Op, results: Sequence[Value], made: list[Op]) -> bool:
        pairs = list(zip(op.outputs, results, strict=True))
        for old, new in pairs:
            # An input's flexible shape is part of the signature, so it cannot take on what is known of the result.
            if new.op is None and any(a is not None and b is None for a, b in zip(old.shape, new.shape, strict=True)):
                return False
        for old, new in pairs:
            if isinstance(new.type, TensorType) and new.shape != old.shape and new.constant is None:
                sizes = (a if b is None else b for a, b in zip(old.shape, new.shape, strict=True))
                new.type = TensorType(new.dtype, tuple(sizes))
            if new.op in made and new.is_step:
                new.name, new.origin = old.name, old.origin
            self._replaced[old] = new
            self._retain([new] * self.uses[old])
        for old, _ in pairs:
            self.uses[old] = 0
        for new_op in made:
            if has_effect(new_op):
                self._live.add(new_op)
                self._retain(new_op.operands())
        self._release(op)
        for new_op in made:
            self._visit(new_op, self._rules.revisit)
        return True

    def _retain(self, values: Iterable[Value]) -> None:
        pending = list(values)
        while pending:
            value = self._current(pending.pop())
            self.uses[value] += 1
            if value.op is not None and value.op not in self._live:
                self._live.add(value.op)
                pending += value.op.reads()

    def _release(self, op: Op) -> None:
        pending = [op]
        while pending:
            op = pending.pop()
            self._live.discard(op)
            for value in map(self._current, op.operands()):
                self.uses[value] -= 1
                maker = value.op
                unused = maker in self._kept and not any(self.uses[output] for output in maker.outputs)
                if unused and maker in self._live and not maker.blocks and maker not in pending:
                    pending.append(maker)
