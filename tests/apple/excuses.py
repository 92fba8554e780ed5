"""Cases that run and fail through no fault of the engines. Each is matched by its name and by its error."""

import re

# A pattern for the case, one for the error, and the reason.
_EXCUSES = [
    (
        r"Test(Fill|Reshape)::test_builder_to_backend_symbolic",
        "has an unknown rank",
        "an output's rank depends on the input, and onnx.checker wants a rank for every output",
    ),
    (
        r"TestNormalizationLocalResponseNorm::test_builder_to_backend_smoke.*'fp32'",
        "Not equal",
        "the expected values ignore neighbouring channels, unlike Apple's formula and its test against PyTorch",
    ),
]


def excuse(case: str, error: BaseException, excuses: list[tuple[str, str, str]] = _EXCUSES) -> str | None:
    text = f"{type(error).__name__}: {error} {getattr(error, '__notes__', '')}"
    return next((why for name, said, why in excuses if re.search(name, case) and re.search(said, text, re.S)), None)
