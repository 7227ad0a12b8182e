"""An agent as an ONNX model."""
