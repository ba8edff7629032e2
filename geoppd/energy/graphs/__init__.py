"""The data terms of models in format 1 that hold an ONNX graph. They count as they did when they were fitted."""
