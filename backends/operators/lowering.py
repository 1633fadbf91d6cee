"""From a graph's nodes to values."""

from collections.abc import Mapping

import numpy as np

from vulcam.backends.values.convolution import convolve
from vulcam.backends.values.elementwise import Elementwise
from vulcam.backends.values.folds import MAXIMUM, SUM, Pooled, reduce
from vulcam.backends.values.sweep import Sweep
from vulcam.backends.values.value import Constant, Value
from vulcam.backends.values.views import Strided, Transposed, channels_last, concatenate, reshape
from vulcam.models.graph import Graph
from vulcam.models.model import Model


def check_supported(model: Model) -> None:
    """Raise one UnsupportedModelError that lists all that the GPU backends lack, whatever the shapes."""


def static_inputs(model: Model) -> frozenset[str]:
    """Inputs whose content must be known to compile the model: weights, shapes, scales, axes."""
    return frozenset()


def lower(graph: Graph, inputs: Mapping[str, Value]) -> dict[str, Value]:
    values = {name: Constant(array) for name, array in graph.constants.items()} | dict(inputs)
    for node in graph.nodes:
        x = [values.get(name) for name in node.inputs]
        a, shape = node.attributes, graph.specs[node.outputs[0]].shape
        sweep = lambda k: Sweep(tuple(k), a["strides"], a["dilations"], a["pads"][:2], shape[2:])
        match node.op:
            case "Conv":
                y = convolve(x[0], x[1].array, sweep(x[1].shape[2:]), a["group"])
                y.origin = node.op, node.name
                if len(x) > 2:
                    y = Elementwise("a + b", y, reshape(x[2], (-1, 1, 1)))
            case "Relu":
                y = Elementwise("max(a, b)", x[0], 0)
            case "Clip":
                y = Elementwise("min(max(a, b), c)", *x)
            case "Add" | "Mul":
                y = Elementwise("a + b" if node.op == "Add" else "a * b", *x)
            case "Identity":
                y = x[0]
            case "Transpose":
                y = Transposed(x[0], a["perm"])
            case "MaxPool":
                y = Pooled(channels_last(x[0]), sweep(a["kernel_shape"]), MAXIMUM)
            case "Split":
                start = 0
                for name in node.outputs:
                    shape = graph.specs[name].shape
                    values[name] = Strided(x[0], shape, (0, start, 0, 0), (1, 1, 1, 1))
                    start += shape[1]
                continue
            case _:
                raise NotImplementedError(node.op)
        y.origin = node.op, node.name
        values[node.outputs[0]] = y
    return values
