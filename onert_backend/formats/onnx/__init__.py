"""Reading ONNX models. Its modules need the `onnx` extra."""
