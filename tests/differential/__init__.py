"""Drawn programs, on which the interpreter and ONNX Runtime must agree."""
