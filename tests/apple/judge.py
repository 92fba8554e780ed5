"""Stands in for Core ML where Apple's tests predict. The comparison itself stays Apple's."""

import inspect
import json
from collections import Counter
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import testing_utils

import mil2onnx

_MACOS = (26, 0)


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
        self._comparing = False
        self._states: list[object] = []

    def seed(self, seed: int) -> None:
        np.random.seed(seed)

    def excuse(self, error: BaseException, marked: str | None) -> str | None:
        """Why a case that ran and failed says nothing about our engines."""
        return None

    def _note(self, model) -> None:
        spec = model.get_spec()
        if spec.WhichOneof("Type") != "mlProgram":
            pytest.skip("builds a NeuralNetwork model, which is not an ML Program")
        blocks = [b for function in spec.mlProgram.functions.values() for b in function.block_specializations.values()]
        self.ops.add("const")
        while blocks:
            for op in blocks.pop().operations:
                self.ops.add(op.type)
                blocks.extend(op.blocks)

    def _predict(self, model, data, state):
        self._note(model)
        self.predicted_directly |= not self._comparing
        if self.provider is None:
            pytest.skip("makes its own check of the prediction, so it cannot be saved")
        loaded = mil2onnx.load(model.package_path, provider=self.provider)
        if state is not None and self.provider not in state:
            state[self.provider] = loaded.make_state()
        return loaded.predict(data, state=None if state is None else state[self.provider])

    def _compare(self, *args, **kwargs):
        call = inspect.signature(self._apple_compare).bind(*args, **kwargs)
        call.apply_defaults()
        self._note(call.arguments["mlmodel"])
        state = call.arguments["state"]
        if self.save and not any(state is seen for seen in self._states):  # a replay starts from a fresh state
            self._save(**call.arguments)
        if state is not None:
            self._states.append(state)
        first, prediction, self._comparing = self.provider, None, True
        try:
            for provider in self.providers:
                self.provider = provider
                prediction = self._apple_compare(*args, **kwargs)
        except Exception as error:
            error.add_note(f"provider: {self.provider}")
            raise
        finally:
            self.provider, self._comparing = first, False
        return prediction

    def _save(self, mlmodel, input_key_values, expected_outputs, dtype, atol, rtol, **_) -> None:
        if dtype == "fp16":  # the limits that Apple's comparison applies
            atol, rtol = max(100 * atol, 0.5), max(100 * rtol, 0.05)
        names = {output.name: output.name for output in mlmodel.get_spec().description.output}
        expected = {testing_utils._get_coreml_out_from_dict(names, name): v for name, v in expected_outputs.items()}
        inputs = {name: np.atleast_1d(value).astype(np.float32) for name, value in input_key_values.items()}
        self._write(mlmodel, inputs, expected, atol, rtol)

    def _write(self, mlmodel, inputs, expected, atol, rtol) -> None:
        self._saved[self.test] += 1
        folder = self.save / self.test / str(self._saved[self.test])
        folder.mkdir(parents=True, exist_ok=True)
        self.folders.append(folder)
        mlmodel.save(str(folder / "model.mlpackage"))
        np.savez(folder / "inputs.npz", **inputs)
        np.savez(folder / "expected.npz", **expected)
        (folder / "case.json").write_text(json.dumps({"atol": atol, "rtol": rtol, "test": self.case}))
