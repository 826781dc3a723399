"""The model file: a `Program` to ONNX and back."""
