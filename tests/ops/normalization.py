from math import sqrt

from .case import const, given, op, rand, shaped, want, weight


def cases():
    # With a variance this small, the default epsilon shows in the result.
    tiny, unit = [-0.001, 0.001], 0.001 / sqrt(1e-6 + 1e-5)
    yield op("batch_norm-default", want([[[-unit, unit]]]), x=given([[tiny]]), mean=[0.0], variance=[1e-6], opset=15)
    affine = {"gamma": [2.0, 3.0], "beta": [1.0, 0.0]}
    statistics = {"mean": [1.0, 2.0], "variance": [3.0, 8.0], "epsilon": 1.0}
    yield op("batch_norm", want([[[5], [-3]]]), x=given([[[5], [-1]]]), **statistics, **affine)
    yield op("batch_norm-volume", shaped(2, 2, 3, 2, 2), x=rand(2, 2, 3, 2, 2), **statistics, beta=weight(2))
    yield op("instance_norm-default", want([[[-unit, unit]]]), x=given([[tiny]]))
    yield op("instance_norm", want([[[0, 2], [0, 0]]]), x=given([[[1, 3], [5, 5]]]), **affine, epsilon=3.0)
    yield op("instance_norm-image", shaped(2, 3, 4, 2), x=rand(2, 3, 4, 2), gamma=weight(3))
    yield op("layer_norm-default", want([[-unit], [unit]]), x=given([[tiny[0]], [tiny[1]]]))
    yield op("layer_norm", want([[0, 1.5], [1, 0]]), x=given([[1, 3], [5, 5]]), axes=[-1], **affine, epsilon=3.0)
    yield op("layer_norm-channels", shaped(2, 3, 1, 4), x=rand(2, 3, 1, 4), axes=[1], gamma=weight(3), beta=weight(3))
    yield op("layer_norm-apart", shaped(2, 3, 4), x=rand(2, 3, 4), axes=[0, 2], beta=weight(2, 4))
    yield op("layer_norm-fp16", shaped(2, 8), x=rand(2, 8, dtype="fp16"), axes=[1], epsilon=const(1e-5, "fp16"))
    yield op("layer_norm-far_from_zero", want([[-1, 1]]), x=given([[4095, 4097]]), axes=[1], epsilon=0.0)
    yield op("l2_norm-default", want([[[0.001 / sqrt(2e-6)]]]), x=given([[[0.001]]]))
    yield op(
        "l2_norm", want([[[[0.6]], [[0.8]]], [[[0]], [[1]]]]), x=given([[[[3]], [[4]]], [[[0]], [[2]]]]), epsilon=0.0
    )
    yield op("local_response_norm-default", want([[[100 / 2**0.75]]]), x=given([[[100]]]), size=1)
    plain = {"alpha": 2.0, "beta": 1.0, "k": 3.0}
    yield op("local_response_norm-even", want([[[0.25], [0.25]]]), x=given([[[1], [2]]]), size=2, **plain)
    yield op("local_response_norm-image", shaped(2, 5, 2, 3), x=rand(2, 5, 2, 3), size=3, **plain)
    yield op("local_response_norm-volume", shaped(2, 4, 2, 3, 2), x=rand(2, 4, 2, 3, 2), size=3, **plain)
    yield op("local_response_norm-wide", shaped(1, 2, 2, 3), x=rand(1, 2, 2, 3), size=7, **plain)
