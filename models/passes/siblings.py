"""Merging products that read the same tensor into one."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from vulcam.models.graph import Array, Graph, Node, StaticSpec
from vulcam.models.passes.heads import CHANNEL_ALIGNMENT
from vulcam.models.passes.rewrites import add_constant, constant_operand, weights_and_bias

# Enough for attention's queries, keys and values. More would make tensors that are too large to bind.
_MOST_PROJECTIONS = 3


def merge_branches(graph: Graph) -> Graph:
    """The sum of two convolutions of one tensor, as in RepVGG, is one if a window lies within the other."""
    readers, writers = graph.readers(), {node.outputs[0]: node for node in graph.nodes}

    def is_branch(name: str) -> bool:
        is_private = len(readers[name]) == 1 and name not in graph.outputs
        return is_private and name in writers and writers[name].op == "Conv"

    def rewritten(node: Node) -> Node:
        if node.op != "Add" or not all(map(is_branch, node.inputs)):
            return node
        first, second = (writers[name] for name in node.inputs)
        return _within(graph, first, second, node) or _within(graph, second, first, node) or node

    return replace(graph, nodes=tuple(map(rewritten, graph.nodes)))


def _within(graph: Graph, small: Node, large: Node, total: Node) -> Node | None:
    """The convolution that gives `total`, if the window of `small` lies within that of `large`."""

    def form(node: Node) -> object:
        return node.inputs[0], graph.specs[node.outputs[0]], node.attributes | {"pads": ()}

    if form(small) != form(large) or set(large.attributes["dilations"]) != {1}:
        return None
    inner, outer = weights_and_bias(graph, small), weights_and_bias(graph, large)
    if inner is None or outer is None:
        return None
    before = np.subtract(large.attributes["pads"], small.attributes["pads"])[: inner[0].ndim - 2]
    after = np.subtract(outer[0].shape, inner[0].shape)[2:] - before
    if min(*before, *after) < 0:
        return None
    weights = outer[0] + np.pad(inner[0], [(0, 0), (0, 0), *zip(before, after, strict=True)])
    inputs = (
        large.inputs[0],
        add_constant(graph, f"{total.outputs[0]}/weights", weights),
        add_constant(graph, f"{total.outputs[0]}/bias", inner[1] + outer[1]),
    )
    return replace(large, inputs=inputs, outputs=total.outputs)


def merge_projections(graph: Graph) -> Graph:
    """Linear layers that read one tensor, and are then split into heads, become one and a Split."""
    readers = graph.readers()
    siblings: defaultdict[str, list[tuple[Node, str, Array]]] = defaultdict(list)
    for node in graph.nodes:
        if node.op != "MatMul" or node.inputs[1] not in graph.constants or node.outputs[0] in graph.outputs:
            continue
        weights, result = graph.constants[node.inputs[1]], node.outputs[0]
        if weights.ndim != 2 or weights.shape[1] % CHANNEL_ALIGNMENT:
            continue
        bias, (reader, *others) = np.zeros_like(weights[0]), readers[result]
        operand = constant_operand(graph, reader) if reader.op == "Add" and not others else None
        if operand and operand[1].shape == bias.shape:
            bias, result = operand[1], reader.outputs[0]
        if {each.op for each in readers[result]} == {"Reshape"}:  # so no activation is parted from it
            siblings[node.inputs[0]].append((node, result, bias))

    replacements: dict[str, list[Node]] = {}
    for projections in siblings.values():
        for start in range(0, len(projections) - 1, _MOST_PROJECTIONS):
            products, results, biases = zip(*projections[start : start + _MOST_PROJECTIONS], strict=True)
            replacements |= {name: [] for name in (*results, *(node.outputs[0] for node in products))}
            replacements[products[0].outputs[0]] = _projection(graph, products, results, biases)
    nodes = (new for node in graph.nodes for new in replacements.get(node.outputs[0], [node]))
    return replace(graph, nodes=tuple(nodes))


def _projection(
    graph: Graph, products: tuple[Node, ...], results: tuple[str, ...], biases: tuple[Array, ...]
) -> list[Node]:
    first, bias = graph.specs[results[0]], np.concatenate(biases)
    product, biased = f"{results[0]}/merged_product", f"{results[0]}/merged_projections"
    graph.specs[product] = graph.specs[biased] = StaticSpec((*first.shape[:-1], len(bias)), first.dtype)
    weights = np.concatenate([graph.constants[node.inputs[1]] for node in products], axis=1)
    sizes = add_constant(graph, f"{biased}/sizes", np.array([len(each) for each in biases], np.int64))
    name = f"{products[0].name} and {len(products) - 1} more"
    operands = products[0].inputs[0], add_constant(graph, f"{biased}/weights", weights)
    return [
        Node("MatMul", name, operands, (product,)),
        Node("Add", name, (product, add_constant(graph, f"{biased}/bias", bias)), (biased,)),
        Node("Split", biased, (biased, sizes), results, {"axis": -1}),
    ]
