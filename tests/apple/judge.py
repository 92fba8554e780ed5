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

from .excuses import excuse

_MACOS = (26, 0)
_FP16_LIMIT = 2e-3  # two of fp16's steps at 1


def _is_fp16(value) -> bool:
    return value.type.tensorType.dataType == MIL_pb2.FLOAT16


class Judge:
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
        self.raised = False  # a comparison failed, whether or not the test expected that
        self._comparing = self._holds_fp16 = False
        self._states: list[object] = []

    def seed(self, seed: int) -> None:
        np.random.seed(seed)

    def excuse(self, error: BaseException) -> str | None:
        """Why a case that ran and failed says nothing about our engines."""
        return excuse(self.case, error)

    def _note(self, model) -> None:
        spec = model.get_spec()
        if spec.WhichOneof("Type") != "mlProgram":
            pytest.skip("builds a NeuralNetwork model, which is not an ML Program")
        blocks = [b for function in spec.mlProgram.functions.values() for b in function.block_specializations.values()]
        self.ops.add("const")
        inputs = [given for function in spec.mlProgram.functions.values() for given in function.inputs]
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
        loaded = mil2onnx.load(model.package_path, provider=self.provider)
        if state is not None and self.provider not in state:
            state[self.provider] = loaded.make_state()
        try:
            return loaded.predict(data, state=None if state is None else state[self.provider])
        except RunError as error:  # in Core ML's words, for the tests that expect a refusal
            raise RuntimeError(f"Unable to compute the prediction using ML Program: {error}") from error

    def _compare(self, *args, **kwargs):
        call = inspect.signature(self._apple_compare).bind(*args, **kwargs)
        call.apply_defaults()
        self._note(call.arguments["mlmodel"])
        given = call.arguments
        if given["dtype"] == "fp32":
            given["atol"], given["rtol"] = self._limits("fp32", given["atol"], given["rtol"])
        state = given["state"]
        # A replay starts from a fresh state.
        if self.save and given["expected_outputs"] and not any(state is seen for seen in self._states):
            self._save(**given)
        if state is not None:
            self._states.append(state)
        first, prediction, errors, self._comparing = self.provider, None, [], True
        for provider in self.providers:
            self.provider = provider
            try:
                prediction = self._apple_compare(**given)
            except Exception as error:
                error.add_note(f"provider: {self.provider}")
                errors.append(error)
        self.provider, self._comparing = first, False
        if errors:
            self.raised = True
            if len(errors) < len(self.providers):  # not an Exception, which a test that expects one would swallow
                pytest.fail(f"only some engines fail: {errors[0]} {errors[0].__notes__}")
            raise errors[0]
        return prediction

    def _limits(self, precision: str, atol: float, rtol: float) -> tuple[float, float]:
        if precision == "fp16":  # as Apple's comparison widens them
            return max(100 * atol, 0.5), max(100 * rtol, 0.05)
        if self._holds_fp16:  # its fp32 limits are finer than fp16's spacing
            return max(atol, _FP16_LIMIT), max(rtol, _FP16_LIMIT)
        return atol, rtol

    def _save(self, mlmodel, input_key_values, expected_outputs, dtype, atol, rtol, **_) -> None:
        names = {output.name: output.name for output in mlmodel.get_spec().description.output}
        expected = {testing_utils._get_coreml_out_from_dict(names, name): v for name, v in expected_outputs.items()}
        inputs = {name: np.atleast_1d(value).astype(np.float32) for name, value in input_key_values.items()}
        self._write(mlmodel, inputs, expected, *self._limits(dtype, atol, rtol))

    def _write(self, mlmodel, inputs, expected, atol, rtol) -> None:
        self._saved[self.test] += 1
        folder = self.save / self.test / str(self._saved[self.test])
        folder.mkdir(parents=True, exist_ok=True)
        self.folders.append(folder)
        mlmodel.save(str(folder / "model.mlpackage"))
        np.savez(folder / "inputs.npz", **inputs)
        np.savez(folder / "expected.npz", **expected)
        (folder / "case.json").write_text(json.dumps({"atol": atol, "rtol": rtol, "test": self.case}))
