import numpy as np
import pytest

from mil2onnx import blob

# Worked out from each format's sign, exponent and fraction bits: 1, a negative, the least, the greatest, the specials.
CODES = {
    "bf16": {0x3F80: 1, 0xC020: -2.5, 0x0001: 2.0**-133, 0x7F7F: 255 * 2.0**120, 0xFF80: -np.inf, 0x7F81: np.nan},
    "fp8e4m3fn": {0x38: 1, 0xC2: -2.5, 0x01: 2.0**-9, 0x7E: 448, 0x78: 256, 0x7F: np.nan},
    "fp8e5m2": {0x3C: 1, 0xC1: -2.5, 0x01: 2.0**-16, 0x7B: 57344, 0xFC: -np.inf, 0x7D: np.nan},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", CODES)
def test_small_floats_decode_to_fp32(dtype):
    data = np.array(list(CODES[dtype]), "<u2" if dtype == "bf16" else "u1").view(np.uint8)
    expected = np.array(list(CODES[dtype].values()), np.float32)
    np.testing.assert_array_equal(blob.decode(data, dtype, len(expected)), expected, strict=True)
