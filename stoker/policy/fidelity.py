"""Whether a policy's graph acts like its fp32 weights. It needs only ONNX Runtime, so agents can check it."""

import numpy as np

from stoker.arrays import Array, Arrays
from stoker.errors import UnfaithfulError
from stoker.policy.distribution import best
from stoker.policy.network import forward
from stoker.policy.runtime import Runtime

TOLERANCE = 0.08  # for a continuous action in -1..1: 4 % of its range
BATCH = 64  # probe states at a time, which keeps the agent's memory small


def agreement(weights: Arrays, onnx: bytes, probes: Arrays) -> float:
    """The share of probe states on which the graph and the weights pick the same allowed action.

    Raises UnfaithfulError if the graph does not run, or gives outputs of another shape.
    """
    runtime, features = Runtime(onnx), probes["features"]
    # The first state goes alone, as on a device with one dwelling.
    batches = np.split(features, range(1, len(features), BATCH))
    outputs = np.concatenate([_both_outputs(weights, runtime, batch) for batch in batches], axis=1)
    exact, quantised = best(outputs, probes.get("mask"))
    if "mask" in probes:
        same = exact == quantised
    else:
        same = np.abs(exact.clip(-1, 1) - quantised.clip(-1, 1)).max(axis=1) <= TOLERANCE
    return float(np.mean(same & np.isfinite(outputs).all(axis=(0, 2))))


def run_graph(runtime: Runtime, features: Array) -> Array:
    try:
        return np.asarray(runtime(features), np.float32)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise UnfaithfulError(f"the graph does not run: {' '.join(str(error).split())}") from error


def _both_outputs(weights: Arrays, runtime: Runtime, features: Array) -> Array:
    exact, quantised = forward(weights, features), run_graph(runtime, features)
    if quantised.shape != exact.shape:
        raise UnfaithfulError(f"the graph gives outputs of shape {quantised.shape}, and the weights {exact.shape}")
    return np.array([exact, quantised])
