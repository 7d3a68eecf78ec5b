"""The models that turn text into vectors and scores, on ONNX Runtime."""
