"""The graph in a release of the classical controller, for agents that are too old to read the release's `kind`.

Such an agent tries a new graph on two rows of zeros, and refuses it unless the outputs are finite. While it runs, it
leaves any tick whose outputs are not finite to its fallback, which is the classical controller. So this graph gives
zeros for that trial, and NaN for everything else.
"""

import numpy as np
from onnx import TensorProto, helper

from stoker.arrays import Arrays
from stoker.policy.build import policy_model

TRIAL_ROWS = 2


def hand_over_graph(inputs: int, outputs: int) -> bytes:
    constants: Arrays = {
        "trial_size": np.array(TRIAL_ROWS * inputs, np.int64),
        "zero": np.array(0, np.float32),
        "nan": np.array(np.nan, np.float32),
        "no_weights": np.zeros((inputs, outputs), np.float32),
    }
    nodes = [
        helper.make_node("Size", ["features"], ["size"]),
        helper.make_node("Equal", ["size", "trial_size"], ["has_trial_size"]),
        helper.make_node("ReduceL1", ["features"], ["magnitude"], keepdims=0),
        helper.make_node("Cast", ["magnitude"], ["has_values"], to=TensorProto.BOOL),
        helper.make_node("Not", ["has_values"], ["is_all_zero"]),
        helper.make_node("And", ["has_trial_size", "is_all_zero"], ["is_trial"]),
        helper.make_node("Where", ["is_trial", "zero", "nan"], ["value"]),
        helper.make_node("MatMul", ["features", "no_weights"], ["zeros"]),
        helper.make_node("Add", ["zeros", "value"], ["outputs"]),
    ]
    return policy_model(nodes, constants, inputs, outputs)
