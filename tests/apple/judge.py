"""Stands in for Core ML where Apple's tests predict. The comparison itself stays Apple's."""

import inspect
import json
from collections import Counter
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import testing_utils
from coremltools.proto import MIL_pb2

import mil2onnx
from mil2onnx.errors import RunError

from .engines import Engines, Mismatch

_MACOS = (26, 0)
_FP16_LIMIT = 2e-3  # two of fp16's steps at 1


def _is_fp16(value) -> bool:
    return value.type.tensorType.dataType == MIL_pb2.FLOAT16


def _by_output_name(model, expected: dict) -> dict:
    """Apple's tests name an output as they built it, and its converter may have changed that name."""
    names = {output.name: output.name for output in model.get_spec().description.output}
    return {testing_utils._get_coreml_out_from_dict(names, name): values for name, values in expected.items()}


class Judge:
    model_file = "model.mlpackage"  # of a saved case

    def __init__(self, providers: list[str], save: Path | None) -> None:
        self.providers, self.save = providers, save
        self._saved: Counter[str] = Counter()
        self._apple_compare = testing_utils.compare_backend
        self.begin("", "")

    def install(self) -> None:
        """Must come before Apple's test modules are imported: they bind these names at import."""
        testing_utils._IS_MACOS = True
        testing_utils.compare_backend = self._compare
        ct.utils._macos_version = ct.models.utils._macos_version = lambda: _MACOS
        ct.models.MLModel.predict = lambda model, data, state=None: self._predict(model, data, state)
        ct.models.MLModel.make_state = lambda model: {}  # filled with each provider's own state

    def begin(self, test: str, case: str) -> None:
        self.test, self.case = test, case
        self.provider = self.providers[0] if self.providers else None
        self.ops: set[str] = set()  # of every program that reached a prediction
        self.predicted_directly = False
        self.folders: list[Path] = []
        self.engines = Engines(self.providers)
        self._comparing = self._holds_fp16 = False
        self._states: list[object] = []
        self._prediction: dict = {}  # the latest

    def seed(self, seed: int) -> None:
        np.random.seed(seed)

    def _load(self, model, provider: str):
        return mil2onnx.load(model.package_path, provider=provider)

    def _note(self, model) -> None:
        spec = model.get_spec()
        if spec.WhichOneof("Type") != "mlProgram":
            pytest.skip("builds a NeuralNetwork model, which is not an ML Program")
        blocks = [b for function in spec.mlProgram.functions.values() for b in function.block_specializations.values()]
        self.ops.add("const")
        inputs = [value for function in spec.mlProgram.functions.values() for value in function.inputs]
        self._holds_fp16 |= any(map(_is_fp16, inputs))
        while blocks:
            for op in blocks.pop().operations:
                self.ops.add(op.type)
                self._holds_fp16 |= any(map(_is_fp16, op.outputs))
                blocks.extend(op.blocks)

    def _predict(self, model, data, state):
        self._note(model)
        self.predicted_directly |= not self._comparing
        if self.provider is None:
            pytest.skip("makes its own check of the prediction, so it cannot be saved")
        loaded = self._load(model, self.provider)
        if state is not None and self.provider not in state:
            state[self.provider] = loaded.make_state()
        try:
            self._prediction = loaded.predict(data, state=None if state is None else state[self.provider])
        except RunError as error:  # in Core ML's words, for the tests that expect a refusal
            raise RuntimeError(f"Unable to compute the prediction using ML Program: {error}") from error
        return self._prediction

    def _compare(self, *args, **kwargs):
        call = inspect.signature(self._apple_compare).bind(*args, **kwargs)
        call.apply_defaults()
        arguments = call.arguments
        self._note(arguments["mlmodel"])
        if arguments["dtype"] == "fp32":
            arguments["atol"], arguments["rtol"] = self._limits("fp32", arguments["atol"], arguments["rtol"])
        state = arguments["state"]
        # A replay starts from a fresh state.
        if self.save and arguments["expected_outputs"] and not any(state is seen for seen in self._states):
            self._save(**arguments)
        if state is not None:
            self._states.append(state)
        return self.engines.check_each(lambda provider: self._compare_on(provider, arguments))

    def _compare_on(self, provider: str, arguments: dict):
        usual_provider, self.provider = self.provider, provider
        self._comparing, self._prediction = True, {}
        try:
            return self._apple_compare(**arguments)
        except AssertionError as error:
            if not self._prediction:
                raise
            expected = _by_output_name(arguments["mlmodel"], arguments["expected_outputs"])
            raise Mismatch(error, self._prediction, expected) from error
        finally:
            self.provider, self._comparing = usual_provider, False

    def _limits(self, precision: str, atol: float, rtol: float) -> tuple[float, float]:
        if precision == "fp16":  # as Apple's comparison widens them
            return max(100 * atol, 0.5), max(100 * rtol, 0.05)
        if self._holds_fp16:  # its fp32 limits are finer than fp16's spacing
            return max(atol, _FP16_LIMIT), max(rtol, _FP16_LIMIT)
        return atol, rtol

    def _save(self, mlmodel, input_key_values, expected_outputs, dtype, atol, rtol, **_) -> None:
        expected = _by_output_name(mlmodel, expected_outputs)
        inputs = {name: np.atleast_1d(value).astype(np.float32) for name, value in input_key_values.items()}
        self._write(mlmodel, inputs, expected, *self._limits(dtype, atol, rtol))

    def _write(self, mlmodel, inputs, expected, atol, rtol) -> None:
        self._saved[self.test] += 1
        folder = self.save / self.test / str(self._saved[self.test])
        folder.mkdir(parents=True, exist_ok=True)
        self.folders.append(folder)
        mlmodel.save(str(folder / self.model_file))
        np.savez(folder / "inputs.npz", **inputs)
        np.savez(folder / "expected.npz", **expected)
        (folder / "case.json").write_text(json.dumps({"atol": atol, "rtol": rtol, "test": self.case}))
