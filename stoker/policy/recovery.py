"""Recovers the weights of an imported graph that is a plain tanh network, so that it can become int8 and learn.

Exporters wrap the layers in casts, a critic and a distribution. So every chain of layers from the input is a guess,
and a guess is taken only if it acts as the whole graph does.
"""

from collections.abc import Iterator

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from stoker.arrays import Array, Arrays
from stoker.policy.distribution import best
from stoker.policy.foreign import inputs_of, width_of
from stoker.policy.network import forward
from stoker.tasks.task import Task

Layer = tuple[Array, Array]
_RESHAPING = ("Cast", "Flatten", "Identity", "Reshape")
TOLERANCE = 1e-4  # of an action in -1..1, for sums that are taken in another order


def recover_actor(graph: GraphProto, task: type[Task], features: Array, outputs: Array) -> Arrays | None:
    """`outputs` are those of the fitted graph for these features."""
    width = len(task.actions())
    mask = np.ones(outputs.shape, bool) if task.choices else None
    wanted = best(outputs, mask)
    for chain in _chains(graph, _constants(graph), inputs_of(graph)[0].name, width_of(graph)):
        weight, bias = chain[-1]
        if len(bias) != width:
            continue
        spreads = (0, task.outputs() - width)  # a command's log spread starts at 0
        actor = {}
        for index, layer in enumerate([*chain[:-1], (np.pad(weight, ((0, 0), spreads)), np.pad(bias, spreads))]):
            actor[f"actor.{index}.weight"], actor[f"actor.{index}.bias"] = (part.astype(np.float32) for part in layer)
        got = best(forward(actor, features), mask)
        if task.choices and (got == wanted).all():
            return actor
        if not task.choices and np.abs(got.clip(-1, 1) - wanted.clip(-1, 1)).max() <= TOLERANCE:
            return actor
    return None


def _constants(graph: GraphProto) -> Arrays:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "Identity" and node.input[0] in constants:  # torch stores equal tensors once
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _readers(graph: GraphProto, value: str) -> Iterator[NodeProto]:
    """The nodes that compute with a value, directly or after it has been reshaped."""
    for node in graph.node:
        if node.op_type in _RESHAPING and node.input[0] == value:
            yield from _readers(graph, node.output[0])
        elif value in node.input:
            yield node


def _chains(graph: GraphProto, constants: Arrays, value: str, width: int) -> Iterator[list[Layer]]:
    """Every run of linear layers from this value on, with a tanh between each two. Longer ones come first."""
    for node in _readers(graph, value):
        for (weight, bias), result in _linear(graph, constants, node):
            if len(weight) != width:
                continue
            for reader in _readers(graph, result):
                if reader.op_type == "Tanh":
                    for rest in _chains(graph, constants, reader.output[0], len(bias)):
                        yield [(weight, bias), *rest]
            yield [(weight, bias)]


def _linear(graph: GraphProto, constants: Arrays, node: NodeProto) -> Iterator[tuple[Layer, str]]:
    """The layer that begins at this node, and the name of its result: with the sum that follows it, and without."""
    if node.op_type not in ("Gemm", "MatMul") or node.input[1] not in constants or constants[node.input[1]].ndim != 2:
        return
    options = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    weight = options.get("alpha", 1) * constants[node.input[1]]
    weight = weight.T if options.get("transB") else weight
    bias = options.get("beta", 1) * _bias_among(constants, node.input[2:], weight.shape[1])
    for reader in _readers(graph, node.output[0]):
        if reader.op_type == "Add":
            yield (weight, bias + _bias_among(constants, reader.input[:], weight.shape[1])), reader.output[0]
    yield (weight, bias), node.output[0]


def _bias_among(constants: Arrays, names: list[str], width: int) -> Array:
    found = (constants[name].ravel() for name in names if name in constants and constants[name].size == width)
    return next(found, np.zeros(width, np.float32))
