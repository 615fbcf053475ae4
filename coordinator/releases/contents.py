"""What a stored release holds, and how it travels.

The store keeps each release as named arrays, so that rollbacks, promotions and backups treat all kinds alike:

- A network has only its weights.
- An imported graph that has no weights has the array `graph`, with the bytes of its ONNX file.
- The classical controller has the array `classical`, with the number of outputs that the task's policies give, beside
  the weights that learners go on from.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stoker.arrays import Arrays
from stoker.wire.messages import Kind

if TYPE_CHECKING:
    from stoker.policy.folder import Policy

GRAPH, CLASSICAL = "graph", "classical"


@dataclass(frozen=True)
class Payload:
    kind: Kind
    onnx: bytes
    weights: Arrays


def of_policy(policy: "Policy") -> Arrays:
    return policy.weights or {GRAPH: np.frombuffer(policy.onnx, np.uint8)}


def classical_after(contents: Arrays, probes: Arrays) -> Arrays:
    """The classical controller, with the weights of an earlier release."""
    from stoker.policy.runtime import Runtime

    outputs = Runtime(payload(contents, probes).onnx)(probes["features"][:1]).shape[1]
    return weights_in(contents) | {CLASSICAL: np.array([outputs], np.float32)}


def weights_in(contents: Arrays) -> Arrays:
    """What devices can learn from. It may be nothing."""
    return {name: array for name, array in contents.items() if name not in (GRAPH, CLASSICAL)}


def payload(contents: Arrays, probes: Arrays) -> Payload:
    """Raises UnfaithfulError if a network's int8 form would act unlike its weights."""
    from stoker.policy.build import build_checked  # commands that release nothing start faster without ONNX
    from stoker.policy.hand_over import hand_over_graph

    if CLASSICAL in contents:
        graph = hand_over_graph(inputs=probes["features"].shape[1], outputs=int(contents[CLASSICAL][0]))
        return Payload("classical", graph, weights_in(contents))
    if GRAPH in contents:
        return Payload("imported", contents[GRAPH].tobytes(), {})
    return Payload("network", build_checked(contents, probes), contents)
