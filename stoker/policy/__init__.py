"""From weights to an int8 ONNX policy, and the runtime that executes it."""
