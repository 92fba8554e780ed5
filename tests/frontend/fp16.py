"""Every network in fp16, held to what its rounding explains.

Apple allows an fp16 result to be off by 0.5, which hides a wrong meaning. Here the inputs are rounded first, and
PyTorch is given the same ones, so that only the rounding of constants and outputs is left.
"""

import numpy as np
import torch

from .judge import TorchJudge, torch_results

_LIMIT = 5e-3  # ten of fp16's roundings, of the element and of the output's largest


def _rounded(data):
    if isinstance(data, list | tuple):
        return type(data)(map(_rounded, data))
    if not isinstance(data, torch.Tensor) or not data.is_floating_point():
        return data
    return data.detach().half().to(data.dtype)


class Fp16Judge(TorchJudge):
    def _prepare(self, arguments: dict) -> None:
        arguments["backend"] = ("mlprogram", "fp16")
        arguments["input_data"] = _rounded(arguments["input_data"])
        arguments["expected_results"] = torch_results(arguments)

    def _limits(self, precision: str, atol: float, rtol: float) -> tuple[float, float]:
        """A test that asks for wider limits in fp32 keeps those."""
        return atol, max(rtol, _LIMIT)

    def _assert_close(self, got, want, atol: float, rtol: float) -> None:
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
        else:
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, atol=max(atol, _LIMIT * largest), rtol=rtol)
