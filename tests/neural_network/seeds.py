"""Models for the fuzzer to start from, with what the cases of single layers lack."""

from .cases.case import wave
from .networks import array, image, layer, network
from .test_models import along_the_sequence, classifier, convolutional, running_sum
from .test_weights import product, stored_forms

_PREPROCESSING = [{"scaler": {"channelScale": 2, "redBias": 1}}, {"meanImage": {"meanImage": [bytes(48)]}}]

WHOLE_MODELS = [
    running_sum(),
    along_the_sequence({"kernelSize": [1, 2], "stride": [1, 2]}, 3),
    convolutional(image(8, 8, enumerated={"sizes": [{"height": 4, "width": 6}]})),
    classifier([layer("softmax", "x", "scores")], stringClassLabels={"values": ["a", "b", "c"]}),
    network({"x": image(2, 2)}, [layer("flatten")], {"y": array(12)}, exact=False, preprocessing=_PREPROCESSING),
    network({"x": array(2, ranges=[(1, 9)])}, [layer("randomNormalLike", stdDev=1)]),
    network({"x": array(2)}, [layer("categoricalDistribution", numSamples=3)]),
    *(product(message, 2, 3, hasBias=True, bias=wave(2)) for _, message, _, _ in stored_forms(2, 3)),
]
