"""Symbols are equal only where the sizes are sure to be."""

import itertools

import numpy as np
import pytest

from mil2onnx import read
from mil2onnx.mil.signature import Signature
from mil2onnx.mil.sizes import broadcast_size, high, low, maximum, minimum, product, remaining_factor, unknown, wrapped
from mil2onnx.passes.canonical.shapes import propagated
from tests.support import check_sizes, write_program

INT32 = (-(2**31), 2**31 - 1)


def test_sums_are_simplified():
    past, length = unknown(0, 100), unknown(1, 8)
    end = past + length
    assert end - length == past != unknown(0, 100)
    assert (length + past) - end == 0
    assert (2 * end + 3) // 2 == end + 1
    assert (low(past - length), high(past - length)) == (-8, 99)


def test_products_cancel():
    batch, frames = unknown(1), unknown(1)
    assert product([batch, 4, frames]) == product([frames, batch, 2, 2]) != product([batch, batch, 4])
    assert remaining_factor([batch, frames, 8], [batch, 2]) == 4 * frames


def test_bounds_decide_a_minimum():
    short, other = unknown(1, 8), unknown(1, 20)
    assert (minimum(short, 8), maximum(short, 8)) == (short, 8)
    assert minimum(short, other) == minimum(other, short)
    assert minimum(short, other) not in (short, other)


def test_a_broadcast_of_two_symbols_is_a_third():
    a, b, several = unknown(), unknown(), unknown(2, 9)
    both = broadcast_size(a, b)
    assert both not in (a, b)
    assert both == broadcast_size(b, a) == broadcast_size(both, a)
    assert (broadcast_size(a, 1), broadcast_size(a, 5), broadcast_size(a, several)) == (a, 5, several)


def test_a_sum_that_may_wrap_around_is_right_again_once_a_term_is_taken_off():
    start, length = unknown(*INT32), unknown(1, 8)
    end = wrapped(start + length, *INT32)
    assert end != start + length
    assert wrapped(end - length, *INT32) == start
    assert wrapped(wrapped(start + length, -128, 127) - length, *INT32) != start


def test_values_that_are_declared_alike_have_their_own_symbols(tmp_path):
    body = "tensor<fp32, [?]> y = relu(x = a);\ntensor<fp32, [?]> z = add(x = a, y = b);"
    function = read.load(write_program(tmp_path, "tensor<fp32, [?]> a, tensor<fp32, [?]> b", body, "y, z"))
    function = function.functions["main"]
    assert len({value.shape for value in function.body.inputs + function.body.outputs}) == 4
    body = propagated(function).body
    (a, b), (y, z) = body.inputs, body.outputs
    assert y.shape == a.shape and len({a.shape, b.shape, z.shape}) == 3
    assert Signature.of(function).outputs[0].type.shape == (None,)


def test_a_loop_has_its_own_symbols(tmp_path):
    statements = """
        tensor<int32, []> n, tensor<fp32, [?]> y = while_loop(loop_vars = (tensor<int32, []>(0), x))
            (tensor<int32, []> i, tensor<fp32, [?]> tested) {
            tensor<bool, []> goes_on = less(x = i, y = int32(2));
        } -> (goes_on) (tensor<int32, []> j, tensor<fp32, [?]> carried) {
            tensor<int32, []> next = add(x = j, y = int32(1));
            tensor<fp32, [?]> longer = concat(values = (carried, x), axis = int32(0));
        } -> (next, longer);"""
    body = propagated(read.load(write_program(tmp_path, "tensor<fp32, [?]> x", statements, "y")).functions["main"]).body
    trip = body.ops[0].blocks[1]
    (x,), (carried,), (longer,), (y,) = (
        v.shape for v in (*body.inputs, trip.inputs[1], trip.outputs[1], *body.outputs)
    )
    assert longer == carried + x and len({x, carried, longer, y}) == 4


@pytest.mark.parametrize("stride", [1, 2, -1, -3])
def test_slices_have_the_sizes_of_their_symbols(w, tmp_path, stride):
    x, other = w.input("x", (None,)), w.input("other", (None,))
    count, own = w.shape(other, like="int32"), w.shape(x, like="int32")
    bounds = [[0], [2], [-1], count, own, w.sub(count, 2), w.sub(-1, count)]
    pairs = list(itertools.product(bounds, repeat=2))
    slices = [w.slice_by_index(x, begin=begin, end=end, stride=[stride], result=[None]) for begin, end in pairs]
    slices += [w.slice_by_size(x, begin=begin, size=size, result=[None]) for begin, size in pairs]
    function = propagated(read.load(w.save(tmp_path / "model", *slices)).functions["main"])
    for sizes in itertools.product([0, 1, 4], [0, 1, 3, 6]):
        check_sizes(function, {"x": np.zeros(sizes[0], np.float32), "other": np.zeros(sizes[1], np.float32)})
