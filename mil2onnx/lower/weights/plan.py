"""Chooses the form of each weight, from its encoding, the tokens that it multiplies and the options."""

import collections
import enum
from collections.abc import Iterable, Set
from dataclasses import dataclass

from ...mil.constants import Constant
from ...mil.cost import elements
from ...mil.ir import Function, Op, Value
from ...mil.trace import producer, source_of
from ...mil.traits import Trait
from ...mil.types import BITS, is_float
from ...options import Options
from ...weights import algebra, blocks
from ...weights.constexpr import decoded_weights
from ...weights.recipes import Affine, Palette, RowRange, Summed
from ...weights.shared_indices import share_indices

# The limits below were measured on two cores with AVX2. docs/weights.md describes the forms.
MANY_TOKENS = 512  # from which expanding a weight on each run adds less than a sixth to its product
# A larger weight is expanded a part at a time, which then stays in the processor's cache. For many tokens, joining the
# parts' results would cost more than that saves.
_MOST_ON_EACH_RUN, _MOST_FOR_MANY_TOKENS = 1 << 21, 1 << 23
# ONNX Runtime holds a weight twice while it packs it. And glibc reuses no memory for a tensor past 32 MiB: touching
# new pages for each step takes longer than the steps do.
_MOST_AT_LOAD = 15 << 19
_MOST_HELD_TWICE = 1 << 24
_LEAST_KEPT = 1 << 12  # elements. A smaller weight costs less than the nodes that would keep it compressed


class Form(enum.Enum):
    AT_LOAD = enum.auto()  # fp32, from constant nodes that the runtime folds
    ON_EACH_RUN = enum.auto()  # fp32, made just before its layer and dropped after
    BLOCKS = enum.auto()  # MatMulNBits with fp32 activations, which is exact
    # The rest may round activations, each platform in its own way. No exact mode has them.
    COLUMNS = enum.auto()  # DequantizeLinear and MatMul, which providers fuse as they see fit
    ROUNDED_BLOCKS = enum.auto()  # MatMulNBits with 8-bit activations
    ROUNDED_ROWS = enum.auto()  # MatMulInteger, with a scale for each row of both operands


_ROUNDED_FORMS = {"dequantize_linear": Form.COLUMNS, "blocks": Form.ROUNDED_BLOCKS, "rows": Form.ROUNDED_ROWS}


@dataclass(frozen=True)
class Uses:
    tokens: tuple[int | None, ...]  # for each linear layer that multiplies by the weight; None is flexible
    is_looked_up: bool  # by an embedding
    has_others: bool


@dataclass(frozen=True)
class Care:
    """What a mode that multiplies integers does to stay within its limit."""

    exact: Set[Constant] = frozenset()  # the weights that it treats as the default mode would
    longest_block: int = 64  # a kernel rounds the activations in the weight's blocks, so a shorter one is more accurate


NO_CARE = Care()


def token_count(x_shape: Iterable[int | None]) -> int | None:
    leading = tuple(x_shape)[:-1]
    return None if None in leading else elements(leading)


class Plan:
    """With `shares_data`, other functions must find the same bytes for a weight, so tokens decide nothing on them."""

    def __init__(
        self, function: Function, options: Options, *, shares_data: bool = False, care: Care = NO_CARE
    ) -> None:
        self.options, self._shares_data, self.care = options, shares_data, care
        self.decoded = decoded_weights(function.body)
        self.uses = self._find_uses(function)
        saturating = self._may_saturate(function)
        self._unsigned: dict[Constant, Constant] = {weight: blocks.unsigned(weight) for weight in saturating}
        self.forms = {weight: self._choose(weight, uses) for weight, uses in self.uses.items()}
        self._parts: dict[Constant, list[Constant]] = {}
        folded = (weight for weight, form in self.forms.items() if form is Form.AT_LOAD)
        self.at_load = [weight for weight in folded if self.is_used_whole(weight) and not self.is_dequantized(weight)]
        expanded = [part for weight in self.at_load for part in self.parts(weight)]
        self._alone = set() if shares_data else algebra.used_once(function.body)
        self.shared_indices = share_indices(expanded, self._alone) if options.mode.keeps_encoding else {}

    def constant(self, value: Value) -> Constant | None:
        return self.decoded.get(value) or value.constant

    def stored(self, weight: Constant) -> Constant:
        """The same numbers, as the file is to hold them."""
        return self._unsigned.get(weight, weight)

    def form(self, weight: Constant) -> Form:
        return self.forms.get(weight, Form.AT_LOAD)

    def rounds(self, weight: Constant) -> bool:
        """Whether the mode gave it a kernel that rounds its activations."""
        return self.options.mode.multiplies_integers and self.form(weight) in _ROUNDED_FORMS.values()

    def is_cut_on_each_run(self, part: RowRange) -> bool:
        """Whether the file must hold the whole tensor, which something else may read too."""
        return not self._alone.issuperset(algebra.leaves(part))

    def is_dequantized(self, weight: Constant) -> bool:
        """Whether a DequantizeLinear may take it, which no runtime folds."""
        return self.options.mode.uses_qdq and blocks.has_zero_points(algebra.unmoved(weight))

    def is_one_tensor(self, weight: Constant) -> bool:
        """Whether layers multiply by the very fp32 tensor that the file holds, or that other ops read."""
        uses = self.uses[weight]
        is_shared = uses.is_looked_up or uses.has_others
        return self.form(weight) is Form.AT_LOAD and (is_shared or not self.options.mode.keeps_encoding)

    def is_packed_again(self, weight: Constant) -> bool:
        """Whether the runtime may keep a copy for its layers. A table that is looked up stays in memory as well."""
        is_tied = self.uses[weight].is_looked_up and self.options.mode.keeps_encoding
        return not is_tied or weight.type.size <= _MOST_HELD_TWICE

    def parts(self, weight: Constant) -> list[Constant]:
        """The runs of output channels that are expanded and multiplied one after another."""
        if weight not in self._parts:
            on_each_run = _MOST_FOR_MANY_TOKENS if self._has_many_tokens(self.uses[weight]) else _MOST_ON_EACH_RUN
            most = _MOST_AT_LOAD if self.form(weight) is Form.AT_LOAD else on_each_run
            is_cut = self.uses[weight].tokens and not self.is_one_tensor(weight)
            self._parts[weight] = algebra.in_row_ranges(weight, most) if is_cut else [weight]
        return self._parts[weight]

    def scales_results(self, weight: Constant) -> bool:
        """Whether a scale for each output channel may go on the layer's result, which saves a copy of the weight."""
        if not isinstance(weight, Affine) or weight.offset or not self.uses[weight].tokens:
            return False
        has_row_scales = weight.scale.type.dims in ((1, 1), (weight.type.dims[0], 1))
        is_worthwhile = weight.type.size >= algebra.LARGE and self.options.precision == "fp32"
        return has_row_scales and is_worthwhile and not self.is_one_tensor(weight)

    def spare_rows(self, summed: Summed) -> int:
        """Those of its first term, once that is expanded."""
        place = self.shared_indices.get(summed.left.indices) if isinstance(summed.left, Palette) else None
        return place[0].spare if place else 0

    def is_used_whole(self, weight: Constant) -> bool:
        """Whether some op needs the whole weight, and not just rows of it."""
        return weight in self.uses and (bool(self.uses[weight].tokens) or self.uses[weight].has_others)

    def _may_saturate(self, function: Function) -> list[Affine]:
        """The int8 weights that a fused kernel would multiply by activations above 127.

        Without VNNI, x86 adds two such products in 16 bits. Its kernel for unsigned weights is slower, but right.
        """
        layers = (op for op in function.body.walk() if op.has(Trait.MULTIPLIES) and "weight" in op.inputs)
        weights = (
            self.constant(op["weight"]) for op in layers if self.options.mode.uses_qdq and _has_all_levels(op["x"])
        )
        return [
            w for w in weights if isinstance(w, Affine) and blocks.has_zero_points(w) and w.data.type.dtype == "int8"
        ]

    def _find_uses(self, function: Function) -> dict[Constant, Uses]:
        readers: dict[Constant, list[tuple[Op | None, str]]] = collections.defaultdict(list)
        for block in function.body.blocks():
            for op in block.ops:
                for name in () if op.has(Trait.DECOMPRESSES) else op.inputs:
                    for constant in filter(None, map(self.constant, op.many(name))):
                        readers[constant].append((op, name))
            for constant in filter(None, map(self.constant, block.outputs)):
                readers[constant].append((None, ""))
        return {constant: _uses(listed) for constant, listed in readers.items() if constant.type.size >= _LEAST_KEPT}

    def _has_many_tokens(self, uses: Uses) -> bool:
        return not self._shares_data and all(count is not None and count >= MANY_TOKENS for count in uses.tokens)

    def _choose(self, weight: Constant, uses: Uses) -> Form:
        """The first form whose condition holds."""
        mode, runtime = self.options.mode, self.options.runtime
        is_layer = bool(uses.tokens) and is_float(weight.type.dtype)
        rounds = is_layer and mode.multiplies_integers and weight not in self.care.exact
        kernel = _ROUNDED_FORMS[runtime.integer_kernel]
        is_free = is_layer and not uses.has_others and mode.keeps_encoding and not mode.uses_qdq
        may_use_kernels = is_free and runtime.has_block_kernels
        has_kernel = may_use_kernels and blocks.exact_block_size(weight)
        conditions = (
            (kernel, rounds and (kernel is Form.ROUNDED_ROWS or blocks.block_size(weight.type.dims[1]))),
            (Form.COLUMNS, is_layer and mode.uses_qdq and blocks.has_zero_points(weight)),
            # With 8 bits and fp32 activations the kernel is slower than expanding, and ONNX Runtime 1.19 lacks it.
            (Form.BLOCKS, has_kernel and (_bits(weight) == 4 or self.options.precision == "fp16")),
            (Form.ON_EACH_RUN, may_use_kernels and self._has_many_tokens(uses)),
            (Form.ON_EACH_RUN, not mode.expands_at_load),
        )
        return next((form for form, holds in conditions if holds), Form.AT_LOAD)


def _has_all_levels(x: Value) -> bool:
    """Whether activations are quantised, and not just to the 128 levels that follow a relu."""
    x = source_of(x, Trait.MOVES | Trait.POOLS, only=lambda op: "x" in op.inputs)
    if (dequantize := producer(x, "dequantize")) is None:
        return False
    quantize = producer(dequantize["input"], "quantize")
    if quantize is None or quantize.output.dtype != "int8":
        return True
    zero, source = quantize.get("zero_point"), quantize["input"].op
    is_centred = zero is None or (
        zero.constant is not None and zero.tensor.size == 1 and not zero.constant.array().any()
    )
    return not (is_centred and source is not None and source.kind == "relu")


def _bits(weight: Constant) -> int:
    return BITS[algebra.leaves(weight)[0].type.dtype]


def _uses(readers: list[tuple[Op | None, str]]) -> Uses:
    layers = [op for op, name in readers if op and (op.kind, name) == ("linear", "weight") and is_float(op["x"].dtype)]
    lookups = [op for op, name in readers if op and (op.kind, name) == ("embedding", "x")]
    tokens = tuple(token_count(op["x"].outline) for op in layers)
    return Uses(tokens, bool(lookups), len(layers) + len(lookups) < len(readers))
