"""The library that the agent, the coordinator and the bench share."""

import os

# ONNX Runtime reads this once, at its first import; its API switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
