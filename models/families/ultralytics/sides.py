"""Letting an export of one size take smaller inputs, so that a wide frame need not be padded to a square.

The size is written into two kinds of places: the Reshapes that flatten a grid or restore it, and the
constants that have a column for each anchor. A graph that shows it anywhere else keeps its size.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import onnx

from vulcam.models.extension import Extension
from vulcam.models.geometry import Extent
from vulcam.models.graph import Shape
from vulcam.models.structure import constant_values, infer_types, sort_nodes

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32))  # of the usual, the P6 and the P2 models


class SizedPlaces(NamedTuple):
    """Where a graph holds its size."""

    grids: Mapping[Shape, int]  # the stride of each grid, by its rows and columns
    #: By each Reshape's output: the axes that stay, and the stride of the grid that follows them, or None
    #: where one flat axis does.
    reshapes: Mapping[str, tuple[Shape, int | None]]
    anchor_tables: Sequence[str]


def sized_places(proto: onnx.ModelProto, size: Extent) -> SizedPlaces | None:
    """For an NCHW export of this size. None unless all of them are understood."""
    shapes = {
        name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)
        for name, value in infer_types(proto).items()
    }
    graph = proto.graph
    constants = [each.name for each in graph.initializer]
    constants += [node.output[0] for node in graph.node if node.op_type == "Constant"]
    for strides in _STRIDES:
        grids: dict[Shape, int] = {(size[1] // stride, size[0] // stride): stride for stride in strides}
        anchors = sum(map(prod, grids))
        if tables := [name for name in constants if shapes[name][-1:] == (anchors,)]:
            break
    else:
        return None
    counts, values = {anchors, *map(prod, grids)}, constant_values(proto)
    reshapes: dict[str, tuple[Shape, int | None]] = {}
    for node in graph.node:
        if node.op_type == "Reshape":
            before, after = shapes.get(node.input[0]), shapes.get(node.output[0])
            if not (before and after and all(before + after)):
                return None
            if after[-2:] in grids and before[-1] == prod(after[-2:]):
                reshapes[node.output[0]] = after[:-2], grids[after[-2:]]
            elif after[-1] in counts and after[-1] in (before[-1], prod(before[-2:])):
                reshapes[node.output[0]] = after[:-1], None
            elif before[-2:] in grids or counts.intersection(before):
                return None
        elif _names_size(node, values, counts):
            return None
    return SizedPlaces(grids, reshapes, tables)


def _names_size(node: onnx.NodeProto, values: Mapping[str, list[float]], counts: set[int]) -> bool:
    """Whether a node may need the graph's own size. `counts` are those of each grid's cells, and of all."""
    if node.op_type == "Resize":
        return any(node.input[3:])  # to a size, and not by a factor
    if node.op_type == "TopK":  # The smallest input has a little over half of the anchors.
        return 2 * values.get(node.input[1], [max(counts)])[0] > max(counts)
    return any(counts.intersection(values.get(name, ())) for name in node.input)


def free_sides(graph: Extension, places: SizedPlaces) -> None:
    """The graph then takes any multiples of its largest stride, up to its own size."""
    own_nodes = list(graph.proto.graph.node)
    graph.free_sides()
    sides = graph.part(graph.add("Shape", graph.proto.graph.input[0].name), 0, 2, 4)
    grids = {stride: graph.add("Div", sides, [stride]) for stride in places.grids.values()}
    # A smaller input's anchors are those in the top left of each grid.
    columns, first = [], 0
    for shape, stride in places.grids.items():
        numbers = np.arange(first, first := first + prod(shape)).reshape(shape)
        columns.append(graph.add("Reshape", graph.add("Slice", numbers, [0, 0], grids[stride]), [-1]))
    kept = graph.add("Concat", *columns, axis=0)
    tables = {name: graph.add("Gather", name, kept, axis=-1) for name in places.anchor_tables}
    for node in own_nodes:
        node.input[:] = [tables.get(name, name) for name in node.input]
        if node.output[0] in places.reshapes:
            lead, grid = places.reshapes[node.output[0]]
            node.input[1] = graph.add("Concat", lead, grids[grid] if grid else [-1], axis=0)
    sort_nodes(graph.proto.graph)
