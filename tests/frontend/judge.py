"""Compares both engines with PyTorch on each network that Apple's tests convert, and on a variant of it."""

import inspect
import random
from pathlib import Path

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.frontend.torch.test import testing_utils as torch_utils
from coremltools.converters.mil.frontend.torch.utils import TORCH_DTYPE_TO_MIL_DTYPE, TorchFrontend

from ..apple.engines import Mismatch
from ..apple.judge import Judge

_TARGETS = (ct.target.iOS16, ct.target.iOS17, ct.target.iOS18, ct.target.iOS26)


def torch_results(arguments: dict):
    network = arguments["model_spec"]
    network = network.module() if isinstance(network, torch.export.ExportedProgram) else network
    return network(*torch_utils._copy_input_data(arguments["input_data"]))


class TorchJudge(Judge):
    def __init__(self, providers: list[str], save: Path | None, export: bool) -> None:
        super().__init__(providers, save)
        self.export, self.variants, self.flexible = export, 0, 0
        self._convert = torch_utils.convert_and_compare  # off macOS, it only converts

    def install(self) -> None:
        super().install()
        torch_utils._IS_MACOS = False
        torch_utils.convert_and_compare = self._convert_and_compare
        torch_utils.frontends[:] = [TorchFrontend.TORCHEXPORT if self.export else TorchFrontend.TORCHSCRIPT]

    def seed(self, seed: int) -> None:
        super().seed(seed)
        torch.manual_seed(seed)
        self._random = random.Random(seed)

    def _convert_and_compare(self, *args, **kwargs):
        call = inspect.signature(self._convert).bind(*args, **kwargs)
        call.apply_defaults()
        arguments = call.arguments
        if not isinstance(arguments["input_data"], list | tuple):
            arguments["input_data"] = [arguments["input_data"]]
        self._prepare(arguments)
        network, model, inputs, _ = self._convert(**arguments)
        prediction = self._check(model, inputs, arguments, "as Apple converts it")
        self._check_variant(arguments)
        return network, model, inputs, prediction

    def _prepare(self, arguments: dict) -> None:
        if arguments["expected_results"] is None:
            arguments["expected_results"] = torch_results(arguments)

    def _assert_close(self, got, want, atol: float, rtol: float) -> None:
        np.testing.assert_allclose(got, want, atol=atol, rtol=rtol)

    def _check_variant(self, arguments: dict) -> None:
        """Apple's tests mostly use the oldest opset and fixed shapes. Users do not."""
        target = self._random.choice(self._variant_targets(arguments))
        arguments = arguments | {"minimum_deployment_target": target}
        tensors = arguments["input_data"]
        can_vary = not self.export and all(isinstance(tensor, torch.Tensor) for tensor in tensors)
        flexible = can_vary and arguments["converter_input_type"] is None and self._random.random() < 0.6
        if flexible:
            arguments["converter_input_type"] = self._flexible_types(tensors)
        try:
            _, model, inputs, _ = self._convert(**arguments)
        except Exception:  # Apple's tool refuses many ops on unknown sizes, each in its own way
            return
        self._check(model, inputs, arguments, f"for {target.name}, with {'flexible' if flexible else 'its own'} shapes")
        self.variants += 1
        self.flexible += flexible

    def _variant_targets(self, arguments: dict) -> list:
        oldest = arguments["minimum_deployment_target"] or ct.target.iOS15
        return [target for target in _TARGETS if target >= oldest]

    def _flexible_types(self, tensors) -> list[ct.TensorType]:
        """Some sizes become ranges. Equal sizes share one, as they often must. A 1 stays, as `squeeze` counts on it."""
        sizes = sorted({size for tensor in tensors for size in tensor.shape if size > 1})
        chosen = self._random.sample(sizes, self._random.randint(1, len(sizes))) if sizes else []
        ranges = {size: ct.RangeDim(1, 2 * size + 1, size) for size in chosen}
        return [
            ct.TensorType(shape=[ranges.get(size, size) for size in x.shape], dtype=TORCH_DTYPE_TO_MIL_DTYPE[x.dtype])
            for x in tensors
        ]

    def _check(self, model, inputs, arguments: dict, label: str):
        self._note(model)
        atol, rtol = self._limits(arguments["backend"][1], arguments["atol"], arguments["rtol"])
        names = [output.name for output in model.get_spec().description.output]
        results = torch_utils.flatten_and_detach_torch_results(arguments["expected_results"])
        expected = {name: np.atleast_1d(result) for name, result in zip(names, results, strict=False)}
        if self.save:
            self._write(model, inputs, expected, atol, rtol)

        def compare(provider: str) -> dict:
            prediction = self._load(model, provider).predict(inputs)
            try:
                for name, want in expected.items():
                    np.testing.assert_equal(np.atleast_1d(prediction[name]).shape, want.shape)
                    self._assert_close(prediction[name], want, atol, rtol)
            except AssertionError as error:
                raise Mismatch(error, prediction, expected) from error
            return prediction

        try:
            return self.engines.check_each(compare)
        except Exception as error:
            error.add_note(f"the network {label}")
            raise
