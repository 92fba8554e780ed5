import pytest

from mil2onnx import Error
from mil2onnx.runtime import providers


def test_a_plugin_that_does_not_start_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_ep_webgpu.py").write_text("raise OSError('no driver')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(providers, "_registered", providers._registered.__wrapped__)
    with pytest.raises(Error, match="is installed, but did not start"):
        providers.find("webgpu")
