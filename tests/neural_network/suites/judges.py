"""The judges of the ML Program suites, for NeuralNetwork models. The report counts kinds of layer in place of ops."""

import functools
import random
import tempfile
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest

import mil2onnx
from mil2onnx.read.neural_network.registry import walk

from ...apple.engines import Mismatch
from ...apple.judge import Judge
from ...frontend.judge import TorchJudge, torch_utils


class _OnNetworks:
    predictions = 0
    model_file = "model.mlmodel"

    def _load(self, model, provider: str):
        self.predictions += 1
        path = Path(tempfile.gettempdir()) / self.model_file
        path.write_bytes(model.get_spec().SerializeToString())
        return mil2onnx.load(path, provider=provider)

    def _note(self, model) -> None:
        spec = model.get_spec()
        kind = spec.WhichOneof("Type")
        if not kind.startswith("neuralNetwork"):
            pytest.skip("builds an ML Program whatever the backend")
        self.ops.update(layer.WhichOneof("layer") for layer in walk(getattr(spec, kind).layers))


class OpsJudge(_OnNetworks, Judge):
    pass


class LayersJudge(_OnNetworks, Judge):
    def install(self) -> None:
        super().install()
        ct.models.utils._is_macos = lambda: True
        # The test of topK has ties, and counts on NumPy's default sort to keep their order, which it may not.
        np.argsort = functools.partial(np.argsort, kind="stable")

    def begin(self, test: str, case: str) -> None:
        super().begin(test, case)
        if case.lower().endswith(("_gpu", "_slow")):
            pytest.skip("repeats another test, for the GPU or with more sizes")

    def seed(self, seed: int) -> None:
        super().seed(seed)
        random.seed(seed)


class NetworkTorchJudge(_OnNetworks, TorchJudge):
    def __init__(self, providers: list[str], save: Path | None) -> None:
        super().__init__(providers, save, export=False)

    def _variant_targets(self, arguments: dict) -> list:
        return [ct.target.iOS14]

    def _check(self, model, inputs, arguments: dict, label: str):
        try:
            return super()._check(model, inputs, arguments, label)
        except Mismatch as mismatch:
            expected = torch_utils.flatten_and_detach_torch_results(arguments["expected_results"])
            if not all(_has_only_a_spare_axis(error, expected) for error in self.engines.errors):
                raise
            self.engines.errors.clear()
            raise SpareAxis from mismatch


class SpareAxis(AssertionError):
    """Every engine has the right values, and some output has one more axis of size 1 than in PyTorch."""


def _has_only_a_spare_axis(error: BaseException, expected: list) -> bool:
    if not isinstance(error, Mismatch):
        return False
    pairs = zip(error.outputs.values(), expected, strict=True)
    return all(
        got.shape in (want.shape, (*want.shape, 1)) and np.allclose(got.ravel(), want.ravel()) for got, want in pairs
    )


JUDGES = {"layers": LayersJudge, "ops": OpsJudge, "torch": NetworkTorchJudge}
