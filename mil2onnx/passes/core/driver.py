"""The driver of every pass: it walks the blocks, tries the rules, rewires, shares repeated work and drops dead ops."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from ...mil.dataflow import has_effect, remove_dead
from ...mil.infer.rules import compatible
from ...mil.ir import Block, Function, Op, Value
from ...mil.match import Matcher, Pattern, root_kinds
from ...mil.ops import SCHEMAS, kinds_with
from ...mil.sizes import merged
from ...mil.trace import Kind, producer
from ...mil.traits import Trait
from ...mil.types import TensorType
from ...options import Options
from .builder import PassBuilder

# A replacement for each of the op's results, or None. A rule that declines may leave ops behind: they are dropped.
Rule: TypeAlias = Callable[["Rewriter", Op], Value | Sequence[Value] | None]
# The same, which also takes its pattern's bindings as keywords.
PatternRule: TypeAlias = Callable[..., Value | None]


class Rules:
    """The rules of one pass, which are tried in the order of their definition.

    With `revisit`, the ops that a rule makes are themselves rewritten.
    """

    def __init__(self, *, revisit: bool = True) -> None:
        self.revisit = revisit
        self.by_kind: dict[str, list[Rule]] = {}

    def __call__(self, *kinds: Kind) -> Callable[[Rule], Rule]:
        """Register a rule for these kinds of op, or for every kind."""
        names = [name for kind in kinds for name in ([kind] if isinstance(kind, str) else kinds_with(kind))]

        def register(rule: Rule) -> Rule:
            for name in dict.fromkeys(names or SCHEMAS):
                self.by_kind.setdefault(name, []).append(rule)
            return rule

        return register

    def on(self, pattern: Pattern) -> Callable[[PatternRule], PatternRule]:
        """Register a rule for a pattern. It is offered each match in turn, until it takes one."""

        def register(rule: PatternRule) -> PatternRule:
            def on_matches(b: Rewriter, op: Op) -> Value | None:
                results = (rule(b, op, **bindings) for bindings in Matcher(b, op).matches(pattern, op.output))
                return next(filter(None, results), None)

            self(*root_kinds(pattern))(on_matches)
            return rule

        return register

    def apply(self, function: Function, options: Options) -> None:
        Rewriter(self, function, options).run()


def _identity_of(op: Op) -> Hashable | None:
    """Equal for two ops that are sure to give equal results."""
    if op.has(Trait.BRANCHES | Trait.RANDOM | Trait.STATEFUL) or op.kind == "make_list":
        return None
    settings = [repr(value) if isinstance(value, float) else value for value in op.settings.values()]
    return (op.kind, op.opset, *op.inputs.items(), *settings, *(value.dtype for value in op.outputs))


class Rewriter(PassBuilder):
    """One sweep over a function. Rules get it as `b`, to ask about values and to build their replacements."""

    def __init__(self, rules: Rules, function: Function, options: Options) -> None:
        super().__init__(options)
        body = function.body
        self._rules, self._body = rules, body
        self._replaced: dict[Value, Value] = {}
        # An op counts as a user of its operands only while it is live. One that a rule has made starts out dead.
        self._live = set(body.walk())
        self.uses = collections.Counter(value for op in self._live for value in op.operands())
        self.uses.update(value for op in self._live for block in op.blocks for value in block.outputs)
        self.uses.update(body.outputs)
        self._seen: dict[Hashable, Op] = {}
        self._kept: dict[Op, None] = {}  # the current block's ops so far
        self.memo: dict[Hashable, Any] = {}  # for a pass to remember things during its sweep

    def run(self) -> None:
        self._sweep(self._body)
        remove_dead(self._body)

    def is_in_block(self, op: Op) -> bool:
        """Whether an op stands earlier in the current block."""
        return op in self._kept

    def is_local(self, op: Op) -> bool:
        """Whether it stands there, or a rule has just made it."""
        return op not in self._live or self.is_in_block(op)

    def local(self, value: Value, *kinds: Kind) -> Op | None:
        """The op that makes a value, if it is of these kinds and in the current block."""
        op = producer(value, *kinds)
        return op if op is not None and self.is_local(op) else None

    def sole(self, value: Value, *kinds: Kind) -> Op | None:
        """As `local`, if nothing else uses the value: a rewrite can absorb it without repeating work."""
        return self.local(value, *kinds) if self.uses[value] <= 1 else None

    def match(self, pattern: Pattern, operand: Value) -> dict[str, Any] | None:
        """The first match of a pattern that makes an operand of the op at hand."""
        return next(Matcher(self).matches(pattern, operand), None)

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
        op.substitute({value: self._current(value) for value in op.operands() if value in self._replaced})
        for block in op.blocks:
            self._sweep(block)
        identity = _identity_of(op)
        if identity in self._seen and self._replace(op, self._seen[identity].outputs, []):
            return
        if rewrite and self._rewrite(op):
            return
        self._kept[op] = None
        if identity is not None:
            self._seen[identity] = op

    def _rewrite(self, op: Op) -> bool:
        for rule in self._rules.by_kind.get(op.kind, ()):
            self.start(op)
            replacement = rule(self, op)
            results = [replacement] if isinstance(replacement, Value) else replacement
            if results is not None and self._replace(op, results, self.ops):
                return True
        return False

    def _replace(self, op: Op, results: Sequence[Value], new_ops: list[Op]) -> bool:
        pairs = list(zip(op.outputs, results, strict=True))
        if not all(compatible(old.shape, new.shape) for old, new in pairs):
            return False  # some ops, such as squeeze, go by the shape that is declared
        if any(_knows_more(old, new) and not self._may_refine(new, new_ops) for old, new in pairs):
            return False
        for old, new in pairs:
            if isinstance(new.type, TensorType) and new.op in new_ops:  # later ops know the old one's symbols
                new.type = TensorType(new.dtype, merged(old.shape, new.shape))
            elif isinstance(new.type, TensorType) and _knows_more(old, new):
                new.type = TensorType(new.dtype, merged(new.shape, old.shape))
            if new.op in new_ops and new.is_step:
                new.name, new.origin = old.name, old.origin
            self._replaced[old] = new
            self._retain([new] * self.uses[old])
        for old, _ in pairs:
            self.uses[old] = 0
        for new_op in new_ops:
            if has_effect(new_op):
                self._live.add(new_op)
                self._retain(new_op.operands())
        self._release(op)
        for new_op in new_ops:
            self._visit(new_op, self._rules.revisit)
        return True

    def _may_refine(self, value: Value, new_ops: list[Op]) -> bool:
        """Whether a value may take on the sizes that are declared for one that it replaces.

        An input's flexible shape is part of the signature. And what a nested block declares holds only when it runs.
        """
        return value.op is not None and (value.op in new_ops or self.is_in_block(value.op))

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
                producer = value.op
                is_unused = producer in self._kept and not any(self.uses[output] for output in producer.outputs)
                if is_unused and producer in self._live and not producer.blocks and producer not in pending:
                    pending.append(producer)


def _knows_more(old: Value, new: Value) -> bool:
    return any(known is not None and size is None for known, size in zip(old.outline, new.outline, strict=True))
