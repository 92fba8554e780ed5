"""Lowering: a MIL function becomes an ONNX graph."""
