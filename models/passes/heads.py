"""Merging the 1x1 heads that read one feature map, so that it is read once."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from vulcam.models.graph import Graph, Node, StaticSpec
from vulcam.models.passes.rewrites import add_constant, weights_and_bias
from vulcam.models.passes.windows import CONVOLUTIONS

CHANNEL_ALIGNMENT = (
    4  # the engine packs channels by four, so a head that starts on a multiple is a plain read
)


def merge_heads(graph: Graph) -> Graph:
    """Only last convolutions are merged: inner ones would lose the activations that are fused into them."""
    siblings = defaultdict(list)
    feeds_convolution: set[str] = set()
    for node in reversed(graph.nodes):
        is_inner = not feeds_convolution.isdisjoint(filter(None, node.outputs))
        if is_inner or node.op in CONVOLUTIONS:
            feeds_convolution.update(node.inputs)
        if not is_inner and _is_pointwise(graph, node):
            siblings[node.inputs[0]].append(node)
    replacements: dict[tuple[str, ...], list[Node]] = {}
    for heads in siblings.values():
        if len(heads) > 1:
            replacements |= {head.outputs: [] for head in heads}
            replacements[heads[-1].outputs] = _merge(graph, heads[::-1])
    nodes = (new for node in graph.nodes for new in replacements.get(node.outputs, [node]))
    return replace(graph, nodes=tuple(nodes))


def _is_pointwise(graph: Graph, node: Node) -> bool:
    return (
        node.op == "Conv"
        and {node.attributes["group"], *node.attributes["strides"], *graph.specs[node.inputs[1]].shape[2:]}
        == {1}
        and not any(node.attributes["pads"])
        and weights_and_bias(graph, node) is not None
    )


def _merge(graph: Graph, heads: list[Node]) -> list[Node]:
    """One convolution, with zero filters between the heads, and a Split whose extra pieces nobody reads."""
    first = graph.specs[heads[0].outputs[0]]
    merged = f"{heads[0].outputs[0]}/merged_heads"

    def declare(name: str, channels: int) -> str:
        graph.specs[name] = StaticSpec((first.shape[0], channels, *first.shape[2:]), first.dtype)
        return name

    pieces = {}
    for head in heads:
        parameters = weights_and_bias(graph, head)
        assert parameters is not None
        weights, bias = pieces[head.outputs[0]] = parameters
        if head is not heads[-1] and (gap := -len(bias) % CHANNEL_ALIGNMENT):
            filler = np.zeros((gap, *weights.shape[1:]), weights.dtype), np.zeros(gap, bias.dtype)
            pieces[declare(f"{merged}/gap_{len(pieces)}", gap)] = filler
    all_weights, biases = zip(*pieces.values(), strict=True)
    sizes = np.array([len(bias) for bias in biases], np.int64)
    inputs = (
        heads[0].inputs[0],
        add_constant(graph, f"{merged}/weights", np.concatenate(all_weights)),
        add_constant(graph, f"{merged}/bias", np.concatenate(biases)),
    )
    declare(merged, int(sizes.sum()))
    return [
        Node("Conv", f"{heads[0].name} and {len(heads) - 1} more", inputs, (merged,), heads[0].attributes),
        Node(
            "Split",
            merged,
            (merged, add_constant(graph, f"{merged}/sizes", sizes)),
            tuple(pieces),
            {"axis": 1},
        ),
    ]
