"""Builds the int8 ONNX graph of an actor, and refuses one that does not act like its fp32 weights."""

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from stoker.arrays import Array, Arrays
from stoker.errors import UnfaithfulError
from stoker.policy.digits import BASE, LARGEST, MOST_DIGITS, digits_needed, split
from stoker.policy.fidelity import agreement
from stoker.policy.network import layers

OPSET, IR_VERSION = 17, 10  # ONNX Runtime refuses the onnx package's newer defaults
LEAST_AGREEMENT = 0.99


def build_onnx(weights: Arrays, least_digits: int = 1, most_digits: int = MOST_DIGITS) -> bytes:
    """Quantise the actor. Features and tanh outputs both lie within -1..1, so activations have one fixed scale.

    A scale taken from the data would make each row's result depend on the others in its batch. A layer whose rounding
    would show in the outputs gets several int8 digits for each number.
    """
    actor = layers(weights)
    constants: Arrays = {"zero": np.array(0, np.int8)}
    nodes = _lstm(weights, constants) if "lstm.input" in weights else []
    source, inputs = ("x0", "inputs") if nodes else ("features", actor[0][0].shape[0])
    needed = digits_needed([weight for weight, _ in actor])
    for i, (weight, bias) in enumerate(actor):
        digits = min(max(needed[i], least_digits), most_digits)
        nodes += _quantise(i, source, digits, constants) + _multiply(i, weight, digits, constants)
        constants[f"bias{i}"] = bias.astype(np.float32)
        last = i == len(actor) - 1
        nodes.append(helper.make_node("Add", [f"total{i}_{digits - 1}", f"bias{i}"], ["outputs" if last else f"y{i}"]))
        if not last:
            source = f"x{i + 1}"
            nodes.append(helper.make_node("Tanh", [f"y{i}"], [source]))
    return policy_model(nodes, constants, inputs, actor[-1][0].shape[1])


def policy_model(
    nodes: list[NodeProto], constants: Arrays, inputs: int | str, outputs: int | str, opset: int = OPSET
) -> bytes:
    """The ONNX file of nodes that lead from `features` to `outputs`, each with a row for each agent."""
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["agents", inputs])],
        [helper.make_tensor_value_info("outputs", TensorProto.FLOAT, ["agents", outputs])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=IR_VERSION)
    return model.SerializeToString()


def _quantise(layer: int, source: str, digits: int, constants: Arrays) -> list[NodeProto]:
    """The nodes that write a layer's inputs as digits, named `q{layer}_{place}`."""
    nodes = []
    for place in range(digits):
        at, step = f"{layer}_{place}", f"step{place}"
        constants[step] = np.array(1 / LARGEST / BASE**place, np.float32)
        nodes.append(helper.make_node("QuantizeLinear", [source, step, "zero"], [f"q{at}"]))
        if place < digits - 1:
            nodes += [
                helper.make_node("Cast", [f"q{at}"], [f"steps{at}"], to=TensorProto.FLOAT),
                helper.make_node("Mul", [f"steps{at}", step], [f"rounded{at}"]),
                helper.make_node("Sub", [source, f"rounded{at}"], [f"remainder{at}"]),
            ]
            source = f"remainder{at}"
    return nodes


def _multiply(layer: int, weight: Array, digits: int, constants: Arrays) -> list[NodeProto]:
    """The nodes of a long multiplication, with one integer product for each place of the result.

    Place 1, for example, is the inputs' digit 0 times the weights' digit 1, plus the inputs' digit 1 times the
    weights' digit 0. `total{layer}_{place}` is the sum up to a place.
    """
    scale = np.maximum(np.abs(weight).max(axis=0), 1e-12).astype(float) / LARGEST  # one for each output
    parts, nodes = split(weight / scale, digits), []
    for place in range(digits):
        at = f"{layer}_{place}"
        constants[f"weight{at}"] = np.vstack(parts[place::-1])
        constants[f"scale{at}"] = (scale / LARGEST / BASE**place).astype(np.float32)
        inputs, scaled = (f"digits{at}", f"scaled{at}") if place else (f"q{at}", f"total{at}")
        if place:
            nodes.append(helper.make_node("Concat", [f"q{layer}_{k}" for k in range(place + 1)], [inputs], axis=1))
        nodes += [
            helper.make_node("MatMulInteger", [inputs, f"weight{at}"], [f"sum{at}"]),
            helper.make_node("Cast", [f"sum{at}"], [f"real{at}"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"real{at}", f"scale{at}"], [scaled]),
        ]
        if place:
            nodes.append(helper.make_node("Add", [f"total{layer}_{place - 1}", scaled], [f"total{at}"]))
    return nodes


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
    """The coarsest graph that acts like the weights. For choices, the probe states alone decide how fine it must be."""
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise UnfaithfulError("the weights are not finite")
    for digits in range(1, MOST_DIGITS + 1):
        onnx = build_onnx(weights, digits, digits if "mask" in probes else MOST_DIGITS)
        if (share := agreement(weights, onnx, probes)) >= LEAST_AGREEMENT:
            return onnx
    raise UnfaithfulError(f"int8 agrees with fp32 on {share:.1%} of probe states; {LEAST_AGREEMENT:.0%} is needed")
