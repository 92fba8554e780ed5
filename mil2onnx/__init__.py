"""Convert Core ML ML Programs to verified ONNX models."""
