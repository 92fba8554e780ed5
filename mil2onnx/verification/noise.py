"""What rounding alone can do to a result: the reference is run again with noise of that size in every inexact op."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..mil.program import Op
from ..mil.types import Array, is_float
from .compare import gaps, norm, ratio

# These move or pick elements, and so give the same bits in any engine.
_EXACT = frozenset(
    """identity cast shape reshape reshape_like expand_dims squeeze flatten2d transpose reverse reverse_sequence tile
    concat stack split slice_by_index slice_by_size slice_update sliding_windows pad crop band_part fill fill_like
    batch_to_space space_to_batch depth_to_space space_to_depth pixel_shuffle pixel_unshuffle select one_hot non_zero
    gather gather_along_axis gather_nd equal not_equal greater greater_equal less less_equal abs sign floor ceil round
    round_fp16 maximum minimum clip threshold relu relu6 thresholded_relu reduce_max reduce_min max_pool range_1d
    reduce_argmax reduce_argmin argsort topk classify cond while_loop read_state write_state make_list list_read
    list_write list_gather list_scatter list_length""".split()
)
# Runtimes approximate these to an absolute error, which is a large relative one where the result is nearly zero.
_APPROXIMATED = frozenset(
    """sigmoid tanh scaled_tanh erf gelu silu elu softplus softplus_parametric sigmoid_hard sin cos log atanh
    reduce_log_sum reduce_log_sum_exp lstm gru rnn""".split()
)
_MARGIN = 4


class Noise:
    """A `Tap`. With the opposite `size` it pushes every element the other way, so a pair crosses any near tie."""

    def __init__(self, size: float, seed: int) -> None:
        self._size, self._random = np.float32(size), np.random.default_rng(seed)

    def _draw(self, array: Array) -> Array:
        noise = self._random.random(array.shape, np.float32) - np.float32(0.5)
        return np.asarray((noise + np.copysign(np.float32(0.25), noise)) * (2 * self._size))

    def operand(self, op: Op, array: Array) -> Array:
        if op.kind in _EXACT or array.dtype.kind != "f":
            return array
        if op.kind == "pow" and not array.ndim:  # a negative base needs its whole exponent
            return array
        return np.asarray(np.where(np.isfinite(array), array + array * self._draw(array), array))

    def result(self, op: Op, array: Array) -> Array:
        if op.kind in _APPROXIMATED and is_float(op.output.dtype):
            return np.asarray(array + self._draw(array) / 4)
        return array


def noises(size: float, pairs: int) -> Iterator[Noise]:
    for seed in range(pairs):
        yield Noise(size, seed)
        yield Noise(-size, seed)


def unexplained(got: Array, want: Array, noisy: Sequence[Array]) -> float:
    """The share of the error, from 0 to 1, that is beyond what the noise did to the same elements."""
    if any(other.shape != want.shape for other in noisy):
        return 0.0
    if got.shape != want.shape:
        return 1.0
    gap, reach = gaps(got, want), np.zeros(want.shape)
    for other in noisy:
        reach = np.maximum(reach, gaps(other, want))
    with np.errstate(invalid="ignore"):
        beyond = np.where(np.isinf(reach), 0, np.maximum(gap - _MARGIN * reach, 0))
    return 1.0 if math.isinf(beyond.sum()) else ratio(norm(beyond), norm(gap))
