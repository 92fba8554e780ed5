"""Each rule is tried between two wide 1x1 convolutions, so that channels last is worth having."""

import numpy as np
import pytest

from mil2onnx import passes, read
from mil2onnx.options import Options
from mil2onnx.passes.core.axes import is_free, perm_of

WIDE = 640


def layer(w, x):
    return w.conv(x, weight=w.palette(WIDE, x.shape[1], 1, 1))


def copies(w, tmp_path, output):
    function = passes.optimize(read.load(w.save(tmp_path / "again", output)).functions["main"], Options())
    return sum(op.kind == "transpose" and not is_free(op["x"].shape, perm_of(op)) for op in function.body.ops)


BETWEEN = {
    "unary": lambda w, x: w.gelu(x),
    "constant per channel": lambda w, x: w.maximum(x, w.normal(WIDE, 1, 1)),
    "mask per frame": lambda w, x: w.mul(x, w.input("mask", x.shape[-1:])),
    "residual": lambda w, x: w.add(x, layer(w, w.relu(x))),
    "select": lambda w, x: w.select(cond=w.greater(x, 0.1), a=x, b=-1.0),
    "layer_norm": lambda w, x: w.layer_norm(x, axes=[1], gamma=w.normal(WIDE)),
    "softmax": lambda w, x: w.softmax(x, axis=1),
    "reduction": lambda w, x: w.sub(x, w.reduce_max(x, axes=[3], keep_dims=True)),
    "gate": lambda w, x: w.mul(*w.split(w.concat(values=[x, w.tanh(x)], axis=1), num_splits=2, axis=1, results=2)),
    "cumsum": lambda w, x: w.cumsum(x, axis=-1),
    "slice": lambda w, x: w.slice_by_index(x, begin=[0, 0, 0, 1], end=[1, WIDE, 1, 0], end_mask=[False] * 3 + [True]),
    "pad": lambda w, x: w.pad(x, pad=[2, 1], constant_val=3.0),
    "tile": lambda w, x: w.tile(x, reps=[1, 1, 1, 2]),
    "heads": lambda w, x: w.reshape(
        w.softmax(w.reshape(x, shape=[1, 4, WIDE // 4, -1]), axis=2), shape=[1, WIDE, 1, -1], result=x.shape
    ),
}


@pytest.mark.parametrize("name", BETWEEN)
@pytest.mark.parametrize("frames", [5, None])
def test_channels_stay_last_between_layers(w, optimised, tmp_path, name, frames):
    y = layer(w, BETWEEN[name](w, layer(w, w.input("x", (1, WIDE, 1, frames)))))
    assert optimised(y)["conv"] == 0
    assert copies(w, tmp_path, y) == 2


def test_op_without_a_rule_gets_the_declared_order(w, optimised):
    x = layer(w, layer(w, w.relu(layer(w, w.input("x", (1, WIDE, 1, 5))))))
    assert (
        optimised(w.reverse(x, axes=[1]), w.reshape(x, shape=[5, WIDE]), w.reduce_argmax(x, axis=1, like="int32"))[
            "conv"
        ]
        == 0
    )


def test_reductions_that_drop_axes(w, optimised):
    x = w.transpose(w.input("x", (2, 3, 4, 5)), perm=[2, 0, 3, 1])
    squeezed = w.slice_by_index(x, begin=[0, 1, 0, 0], end=[4, 2, 5, 3], squeeze_mask=[False, True, False, False])
    assert optimised(w.add(w.reduce_sum(x, axes=[1]), squeezed))["transpose"] == 1


def test_narrow_layers_between_convolutions_are_left_alone(w, optimised):
    x = w.input("x", (1, 8, 50))
    for _ in range(2):
        x = w.conv(w.relu(w.conv(x, weight=w.normal(8, 8, 3))), weight=w.normal(8, 8, 1))
    assert optimised(x) == {"conv": 4, "relu": 2}


def test_pictures_keep_their_convolutions(w, optimised):
    assert optimised(layer(w, layer(w, w.input("x", (1, WIDE, 2, 2))))) == {"conv": 2}


def test_a_cache_is_not_turned_to_match_one_token(w, optimised, tmp_path):
    token = layer(w, w.input("x", (1, WIDE, 1, 1)))
    y = w.add(w.mul(token, np.eye(7)[2]), w.input("cache", (1, WIDE, 1, 7)))
    optimised(y)
    assert copies(w, tmp_path, y) == 0


def test_what_depends_on_the_declared_order_gets_it(w, optimised):
    x = w.transpose(w.input("x", (3, 4, 5)), perm=[2, 0, 1])
    outputs = [
        w.pad(x, pad=[1, 2], mode="reflect"),
        w.slice_by_size(x, begin=w.input("at", (3,), "int32"), size=[2, 1, 3], result=(2, 1, 3)),
        w.layer_norm(x, axes=[2, 0], gamma=w.normal(5, 4)),
        w.reshape(x, shape=[6, 10]),
    ]
    assert optimised(*outputs, at=[3, 2, 1])["transpose"] >= 1


def test_a_flexible_size_is_not_taken_for_one(w, optimised):
    x = w.transpose(w.input("x", (4, None)), perm=[1, 0])
    assert optimised(w.reshape(x, shape=[-1]))["transpose"] == 1
