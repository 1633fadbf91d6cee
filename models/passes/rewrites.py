"""Small rewrites of a static graph. Each leaves the nodes that it bypasses to `drop_unused`."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

import numpy as np

from vulcam.models.graph import Array, Graph, Node, StaticSpec
from vulcam.models.passes.windows import CONVOLUTIONS


def drop_unused(graph: Graph) -> Graph:
    needed, nodes = {*graph.inputs, *graph.outputs}, []
    for node in reversed(graph.nodes):
        if needed.intersection(filter(None, node.outputs)):
            nodes.append(node)
            needed.update(node.inputs, node.outputs)
    return replace(
        graph,
        nodes=tuple(reversed(nodes)),
        constants={name: value for name, value in graph.constants.items() if name in needed},
        specs={name: spec for name, spec in graph.specs.items() if name in needed},
    )


def add_constant(graph: Graph, name: str, value: Array) -> str:
    """Store `value` under an unused name like `name`."""
    while name in graph.specs:
        name += "'"
    graph.constants[name] = value
    graph.specs[name] = StaticSpec(value.shape, value.dtype)
    return name


def weights_and_bias(graph: Graph, node: Node) -> tuple[Array, Array] | None:
    """A convolution's parameters, if they are constant; in at least f32, so that folding loses nothing."""
    if not all(name in graph.constants for name in node.inputs[1:] if name):
        return None
    weights, *bias = (graph.constants[name] for name in node.inputs[1:] if name)
    dtype = np.promote_types(weights.dtype, np.float32)
    zeros = np.zeros(graph.specs[node.outputs[0]].shape[1], dtype)
    return weights.astype(dtype, copy=False), zeros + bias[0] if bias else zeros


def _pairwise(combine: Callable[[Graph, Node, Node], Node | None]) -> Callable[[Graph], Graph]:
    """A pass that offers `combine` each node, after the node that feeds it and feeds nothing else."""

    @wraps(combine)
    def run(graph: Graph) -> Graph:
        readers, writers, nodes = graph.readers(), dict[str, Node](), []
        for node in graph.nodes:
            sources = [name for name in node.inputs if name and name not in graph.constants]
            if sources and sources[0] in writers and sources[0] not in graph.outputs:
                is_private = len(readers[sources[0]]) == 1
                node = (is_private and combine(graph, writers[sources[0]], node)) or node
            writers[node.outputs[0]] = node
            nodes.append(node)
        return replace(graph, nodes=tuple(nodes))

    return run


def constant_operand(graph: Graph, node: Node) -> tuple[str, Array] | None:
    """The variable and the constant operand of a binary node that keeps the variable's shape."""
    if len(node.inputs) == 2:
        for variable, constant in (node.inputs, node.inputs[::-1]):
            if constant in graph.constants and graph.specs[variable] == graph.specs[node.outputs[0]]:
                return variable, graph.constants[constant]
    return None


@_pairwise
def pair_bounds(graph: Graph, first: Node, second: Node) -> Node | None:
    """Min and Max with single numbers become one Clip."""
    if {first.op, second.op} != {"Min", "Max"}:
        return None
    inner, outer = constant_operand(graph, first), constant_operand(graph, second)
    if inner is None or outer is None:
        return None
    low, high = (inner[1], outer[1]) if first.op == "Max" else (outer[1], inner[1])
    if low.size != 1 or high.size != 1 or not low.item() <= high.item():
        return None
    bounds = (add_constant(graph, f"{second.outputs[0]}/bound", bound.reshape(())) for bound in (low, high))
    return Node("Clip", second.name, (inner[0], *bounds), second.outputs)


@_pairwise
def fold_pads(graph: Graph, pad: Node, convolution: Node) -> Node | None:
    """Zeros around the spatial axes become the convolution's own padding."""
    if (pad.op, convolution.op) != ("Pad", "Conv") or convolution.inputs[0] != pad.outputs[0]:
        return None
    if not all(name in graph.constants for name in pad.inputs[1:] if name):
        return None
    value, axes = (graph.constants.get(name) for name in (*pad.inputs, "", "")[2:4])
    pads = np.zeros((2, len(graph.specs[pad.outputs[0]].shape)), np.int64)
    pads[:, slice(None) if axes is None else axes] = graph.constants[pad.inputs[1]].reshape(2, -1)
    adds_zeros = pad.attributes.get("mode", "constant") == "constant" and (value is None or not value.any())
    if not adds_zeros or pads[:, :2].any() or pads.min() < 0:
        return None
    total = pads[:, 2:].ravel() + convolution.attributes["pads"]
    attributes = convolution.attributes | {"pads": tuple(total.tolist())}
    return replace(convolution, inputs=(pad.inputs[0], *convolution.inputs[1:]), attributes=attributes)


def gather_shuffles(graph: Graph) -> Graph:
    """ShuffleNet's channel shuffle, which exporters spell Reshape, Transpose, Reshape, becomes a Gather."""
    writers = {node.outputs[0]: node for node in graph.nodes}

    def rewritten(node: Node) -> Node:
        swap = writers.get(node.inputs[0]) if node.op == "Reshape" else None
        split = writers.get(swap.inputs[0]) if swap and swap.op == "Transpose" else None
        if not (swap and split and split.op == "Reshape"):
            return node
        whole, groups, result = (
            graph.specs[name].shape for name in (split.inputs[0], swap.inputs[0], node.outputs[0])
        )
        swaps_groups = swap.attributes.get("perm") == (0, 2, 1, *range(3, len(groups)))
        if not (
            swaps_groups and result == whole and groups[1] == 2 and whole[:2] == (groups[0], 2 * groups[2])
        ):
            return node
        order = add_constant(graph, f"{node.outputs[0]}/order", np.arange(whole[1]).reshape(2, -1).T.ravel())
        return Node("Gather", node.name, (split.inputs[0], order), node.outputs, {"axis": 1})

    return replace(graph, nodes=tuple(map(rewritten, graph.nodes)))


@_pairwise
def fold_affine(graph: Graph, convolution: Node, node: Node) -> Node | None:
    """A scale and shift of each channel goes into the weights and bias of the convolution before it."""
    if convolution.op not in CONVOLUTIONS or (affine := _channel_affine(graph, node)) is None:
        return None
    if (parameters := weights_and_bias(graph, convolution)) is None or not np.isfinite(affine).all():
        return None
    (weights, bias), (scale, shift) = parameters, affine.astype(parameters[0].dtype)
    if convolution.op == "Conv":
        scaled = weights.reshape(len(scale), -1) * scale[:, None]
    else:  # its weights are (group, input channel, output channel, taps)
        group, per_group = convolution.attributes["group"], weights.shape[1]
        scaled = weights.reshape(group, len(weights) // group, per_group, -1) * scale.reshape(group, 1, -1, 1)
    inputs = (
        convolution.inputs[0],
        add_constant(graph, f"{node.outputs[0]}/weights", scaled.reshape(weights.shape)),
        add_constant(graph, f"{node.outputs[0]}/bias", bias * scale + shift),
    )
    return replace(convolution, inputs=inputs, outputs=node.outputs)


def _channel_affine(graph: Graph, node: Node) -> Array | None:
    """The rows `scale` and `shift`, if the node computes x * scale + shift with one of each per channel."""
    shape = graph.specs[node.outputs[0]].shape if node.outputs[0] else ()
    if node.op == "BatchNormalization":
        if node.attributes.get("training_mode") or any(node.outputs[1:]):
            return None
        if not all(name in graph.constants for name in node.inputs[1:]):
            return None
        gain, offset, mean, variance = (graph.constants[name].astype(np.float64) for name in node.inputs[1:])
        scale = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return np.array([scale, offset - mean * scale])
    if node.op not in ("Add", "Sub", "Mul", "Div") or (operand := constant_operand(graph, node)) is None:
        return None
    constant, is_first = np.array(operand[1], ndmin=len(shape), copy=None), operand[0] != node.inputs[0]
    if constant.size != constant.shape[1] or (node.op == "Div" and (is_first or not constant.all())):
        return None
    value = np.broadcast_to(constant.ravel().astype(np.float64), shape[1])
    one, zero = np.ones_like(value), np.zeros_like(value)
    if node.op == "Div":
        return np.array([1 / value, zero])
    subtraction = [-one, value] if is_first else [one, -value]
    return np.array({"Add": [one, value], "Sub": subtraction, "Mul": [value, zero]}[node.op])
