from math import e, erf, inf, log, pi, sqrt, tanh

from .case import const, given, op, rand, shaped, want, weight


def _sigmoid(x):
    return 1 / (1 + e**-x)


def cases():
    x = given([-2, 0, 1])
    yield op("relu", want([0, 0, 1]), x=x)
    yield op("relu-fp16", want([0, 1.5]), x=given([-1, 1.5], "fp16"), opset=15)
    yield op("relu-empty", shaped(0, 2), x=rand(0, 2))
    yield op("relu6", want([0, 6, 6, 3]), x=given([-1, 6, 7, 3]))
    yield op("sigmoid", want([0, 0.5, _sigmoid(1), 1]), x=given([-200, 0, 1, 200]))
    yield op("silu", want([0, 0, _sigmoid(1), 200]), x=given([-200, 0, 1, 200]))
    yield op("softplus", want([0, log(2), 200]), x=given([-200, 0, 200]))
    yield op("softsign", want([-2 / 3, 0, 0.5]), x=x)
    yield op("clamped_relu", want([-1, 0, 0.75]), x=x, alpha=0.5, beta=0.75)
    yield op("clamped_relu-clip", want([0, 0, 0.5]), x=x, alpha=0.0, beta=0.5)
    yield op("clamped_relu-negative", want([-1, -0.5, -0.5]), x=x, alpha=0.5, beta=-0.5)
    yield op("elu", want([2 * (e**-2 - 1), 0, 1]), x=x, alpha=2.0)
    yield op("elu-default", want([e**-2 - 1, 0, 1]), x=x)
    yield op("thresholded_relu-default", want([0, 1, 2]), x=given([0.5, 1, 2]))
    yield op("thresholded_relu-equal", want([-2, 0, 1]), x=x, alpha=-2.0)
    yield op("gelu-default", want([-1 - erf(-sqrt(2)), 0, (1 + erf(sqrt(0.5))) / 2]), x=x)
    yield op("gelu-tanh", want([(1 + tanh(sqrt(2 / pi) * 1.044715)) / 2]), x=given([1]), mode="TANH_APPROXIMATION")
    yield op("gelu-sigmoid", want([_sigmoid(1.702)]), x=given([1]), mode="SIGMOID_APPROXIMATION")
    yield op("leaky_relu-default", want([-0.02, 0, 1]), x=x)
    yield op("leaky_relu-steep", want([-6, 0, 1]), x=x, alpha=3.0)
    yield op("linear_activation", want([-3, 1, 3]), x=x, alpha=2.0, beta=1.0)
    yield op("linear_activation-default", want([-2, 0, 1]), x=x, alpha=1.0)
    yield op("prelu", want([[[-1, 2], [-6, 0]]]), x=given([[[-2, 2], [-2, 0]]]), alpha=const([0.5, 3]))
    yield op("prelu-shared", shaped(2, 2, 3, 3), x=rand(2, 2, 3, 3), alpha=const([0.25, 0.25]))
    yield op("scaled_tanh-default", want([tanh(-2), 0, tanh(1)]), x=x)
    yield op("scaled_tanh", want([3 * tanh(-1), 0, 3 * tanh(0.5)]), x=x, alpha=3.0, beta=0.5)
    yield op("sigmoid_hard-default", want([0, 0.1, 0.5, 1]), x=given([-3, -2, 0, 3]))
    yield op("sigmoid_hard-no_offset", want([0, 0, 0.5]), x=x, alpha=0.5, beta=0.0)
    yield op("sigmoid_hard-no_slope", want([0.25] * 3), x=x, alpha=0.0, beta=0.25)
    yield op("sigmoid_hard", want([0, 0.25, 0.75]), x=x, alpha=0.5, beta=0.25)
    logs = given([[0, log(3)], [0, -inf]])
    yield op("softmax-default", want([[0.25, 0.75], [1, 0]]), x=logs)
    yield op("softmax-first", want([[0.5, 1], [0.5, 0]]), x=logs, axis=-2)
    yield op("softmax-large", want([0.5, 0.5]), x=given([1e4, 1e4]))
    yield op("softmax-middle", shaped(2, 3, 4), x=rand(2, 3, 4), axis=1)
    yield op("softmax-empty", shaped(0, 3), x=rand(0, 3))
    yield op("softplus_parametric", want([[[2 * log(1 + e**3)]]]), x=given([[[1]]]), alpha=[2.0], beta=[3.0])
    yield op("softplus_parametric-image", shaped(2, 3, 2, 3), x=rand(2, 3, 2, 3), alpha=weight(3), beta=weight(3))
