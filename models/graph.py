"""A network with every shape known: what the passes rewrite and the engine compiles."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

#: A tensor whose name starts so stays in f32 on a GPU that runs the rest in f16.
PRECISE = "vulcam/precise/"


@dataclass(frozen=True)
class StaticSpec:
    """The shape and element type of one tensor of a `Graph`."""

    shape: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Node:
    """One ONNX operator, in the form that the newest opset gives it. An omitted input or output is ""."""

    op: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)  # int, float, str, tuples of those, arrays


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]  # every node comes after the nodes that it reads
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]  # an output may be a constant
    constants: dict[str, Array]  # may be read-only, and shared with the model
    specs: dict[str, StaticSpec]  # for every tensor, constants included

    def readers(self) -> defaultdict[str, list[Node]]:
        """The nodes that read each tensor; a node that reads it twice is listed twice."""
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers
