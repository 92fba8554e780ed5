"""What the package does, as functions that return results and report progress by callback.

Verification, the passes, onnx and ONNX Runtime are imported where they are used, so that a command starts quickly.
"""
