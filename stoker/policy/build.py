"""Builds the int8 ONNX graph of an actor, and refuses one that does not act like its fp32 weights."""

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from stoker.arrays import Arrays
from stoker.policy.fidelity import UnfaithfulError, agreement
from stoker.policy.network import layers

OPSET, IR_VERSION = 17, 10  # ONNX Runtime refuses the onnx package's newer defaults
LEAST_AGREEMENT = 0.99


def build_onnx(weights: Arrays) -> bytes:
    """Quantise the actor. Features and tanh outputs both lie within -1..1, so activations have one fixed scale.

    A scale taken from the data would make each row's result depend on the others in its batch.
    """
    actor = layers(weights, "actor")
    constants: Arrays = {"step": np.array(1 / 127, np.float32), "zero": np.array(0, np.int8)}
    nodes = _lstm(weights, constants) if "lstm.input" in weights else []
    first, inputs = ("x0", "inputs") if nodes else ("features", actor[0][0].shape[0])
    for i, (weight, bias) in enumerate(actor):
        scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / 127  # one for each output
        constants[f"weight{i}"] = np.round(weight / scale).astype(np.int8)
        constants[f"scale{i}"] = (scale / 127).astype(np.float32)
        constants[f"bias{i}"] = bias.astype(np.float32)
        last = i == len(actor) - 1
        nodes += [
            helper.make_node("QuantizeLinear", [f"x{i}" if i else first, "step", "zero"], [f"q{i}"]),
            helper.make_node("MatMulInteger", [f"q{i}", f"weight{i}"], [f"sum{i}"]),
            helper.make_node("Cast", [f"sum{i}"], [f"real{i}"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"real{i}", f"scale{i}"], [f"scaled{i}"]),
            helper.make_node("Add", [f"scaled{i}", f"bias{i}"], ["outputs" if last else f"y{i}"]),
        ]
        if not last:
            nodes.append(helper.make_node("Tanh", [f"y{i}"], [f"x{i + 1}"]))
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["agents", inputs])],
        [helper.make_tensor_value_info("outputs", TensorProto.FLOAT, ["agents", actor[-1][0].shape[1]])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    return model.SerializeToString()


def _lstm(weights: Arrays, constants: Arrays) -> list[NodeProto]:
    """Return the LSTM's nodes, and add its weights to `constants`. It stays fp32, as rounding would build up."""
    inputs, width = len(weights["lstm.input"]), len(weights["lstm.state"])
    constants |= {
        "sequence": np.array([0, -1, inputs]),
        "flat": np.array([-1, width]),
        "W": weights["lstm.input"].T[None],
        "R": weights["lstm.state"].T[None],
        "B": np.append(weights["lstm.bias"], np.zeros(4 * width, np.float32))[None],
    }
    return [
        helper.make_node("Reshape", ["features", "sequence"], ["by_agent"]),
        helper.make_node("Transpose", ["by_agent"], ["by_step"], perm=[1, 0, 2]),
        helper.make_node("LSTM", ["by_step", "W", "R", "B"], ["", "state"], hidden_size=width),
        helper.make_node("Reshape", ["state", "flat"], ["x0"]),
    ]


def build_checked(weights: Arrays, probes: Arrays) -> bytes:
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise UnfaithfulError("the weights are not finite")
    onnx = build_onnx(weights)
    share = agreement(weights, onnx, probes)
    if share < LEAST_AGREEMENT:
        raise UnfaithfulError(f"int8 agrees with fp32 on {share:.1%} of probe states; {LEAST_AGREEMENT:.0%} is needed")
    return onnx
