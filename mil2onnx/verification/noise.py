"""What rounding alone can do to a result: the reference is run again with noise of that size in every inexact op."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..mil.ir import Op
from ..mil.types import Array
from .compare import FP32_ROUNDING, gaps, norm, ratio
from .undefined import DETECTORS

# These move or pick elements, and so give the same bits in any engine.
_EXACT = frozenset(
    """identity cast shape reshape reshape_like expand_dims squeeze flatten2d transpose reverse reverse_sequence tile
    concat stack split slice_by_index slice_by_size slice_update sliding_windows pad crop band_part fill fill_like
    batch_to_space space_to_batch depth_to_space space_to_depth pixel_shuffle pixel_unshuffle select one_hot non_zero
    gather gather_along_axis gather_nd equal not_equal greater greater_equal less less_equal abs sign floor ceil round
    round_fp16 maximum minimum clip threshold relu relu6 thresholded_relu reduce_max reduce_min max_pool
    reduce_argmax reduce_argmin argsort topk classify cond while_loop read_state write_state make_list list_read
    list_write list_gather list_scatter list_length""".split()
)
# Runtimes approximate these to an absolute error, which is a large relative one where the result is nearly zero.
_APPROXIMATED = frozenset(
    """sigmoid tanh scaled_tanh erf gelu silu elu softplus softplus_parametric sigmoid_hard sin cos log atanh
    reduce_log_sum reduce_log_sum_exp lstm gru rnn""".split()
)
_RESAMPLING = frozenset({"resize", "resize_bilinear", "upsample_bilinear", "crop_resize", "affine", "resample"})
_UNIT = 2.0**-24
_TINY = np.float32(1e-37)
_SHORT_SUM = 256
_MARGIN = 4


class Noise:
    """A `Tap`. With the opposite `size` it pushes every element the other way, so a pair crosses any near tie."""

    def __init__(self, size: float, seed: int) -> None:
        self._size, self._random = size, np.random.default_rng(seed)
        self._x: Array = np.empty(0)  # of the op that is running

    def _draw(self, array: Array, size: float) -> Array:
        noise = np.asarray(self._random.random(array.shape, np.float32)) - np.float32(0.5)
        return np.asarray((noise + np.copysign(np.float32(0.25), noise)) * np.float32(2 * size))

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        if parameter == "x":
            self._x = array
        if op.kind in _EXACT or array.dtype.kind != "f":
            return array
        if op.kind == "pow" and parameter == "y" and (array % 1 == 0).all():  # a negative base needs a whole exponent
            return array
        # Scores are only sorted. On the CPU, both engines put equal ones in the same order.
        if op.kind in DETECTORS and parameter not in ("boxes", "coordinates") and abs(self._size) <= FP32_ROUNDING:
            return array
        return np.asarray(array * (1 + self._draw(array, self._size)))

    def result(self, op: Op, array: Array) -> Array:
        if array.dtype.kind != "f" or not array.size:
            return array
        sign = math.copysign(1, self._size)
        if op.kind in _APPROXIMATED:
            return np.asarray(array + self._draw(array, self._size / 4))
        if op.kind in ("softmax", "exp", "exp2"):  # runtimes stop short of the smallest numbers
            array = array + _TINY
        # In fp32, whatever the mode: a long sum drifts, and a position far along an axis is inexact.
        if op.kind in _RESAMPLING:
            extent = max(array.shape[-2:] + self._x.shape[-2:])
            return np.asarray(array + self._draw(array, sign * _UNIT * extent * norm(array) / math.sqrt(array.size)))
        if (terms := _terms(op, self._x, array)) > _SHORT_SUM:
            drift = self._draw(array, sign * _UNIT * terms / 8)
            offset = abs(self._x.mean()) / max(self._x.std(), _TINY) if op.kind.endswith("_norm") else 0
            return np.asarray(array + drift * (np.abs(array) + min(offset, 1e3)))
        return np.asarray(array)


def _terms(op: Op, x: Array, result: Array) -> int:
    """How many numbers go into each of an op's sums, for an op that a runtime may add up one by one."""
    if op.kind in _EXACT or not x.ndim:
        return 0
    if op.kind.startswith("reduce_") or op.kind in ("avg_pool", "l2_pool"):
        return x.size // result.size
    if op.kind in ("softmax", "cumsum"):
        return int(x.shape[op.settings["axis"]])
    if op.kind in ("layer_norm", "instance_norm", "l2_norm"):
        axes = {"instance_norm": range(2, x.ndim), "l2_norm": range(x.ndim)[-3:]}.get(op.kind) or op.settings.get(
            "axes"
        )
        return math.prod(x.shape[axis] for axis in np.atleast_1d(axes)) if axes is not None else x.size
    return 0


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
