"""The main graph of a model file, which does a whole update in plain ONNX."""
