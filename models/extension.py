"""Appending ONNX operators to a network, so that every backend reduces its outputs before they are read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from vulcam.models.formats.onnx import default_opset
from vulcam.models.graph import PRECISE, Array
from vulcam.models.model import Model
from vulcam.models.structure import extract, infer_types, sort_nodes

_GATHER_ELEMENTS_OPSET = 11


class Extension:
    """A copy of a model that grows. Each method takes and returns names of tensors."""

    def __init__(self, model: Model) -> None:
        self._model = model
        if default_opset(model.proto) < _GATHER_ELEMENTS_OPSET:
            self.proto = onnx.version_converter.convert_version(model.proto, _GATHER_ELEMENTS_OPSET)
        else:
            self.proto = onnx.ModelProto()
            self.proto.CopyFrom(model.proto)

    def add(self, op: str, *inputs: str | Array | Sequence[int], **attributes: Any) -> str:
        """Append an operator. An input that is an array, or a list of integers, becomes a constant."""
        return self._node(op, inputs, 1, attributes)[0]

    def floats(self, x: str) -> str:
        return self.add("Cast", x, to=onnx.TensorProto.FLOAT)

    def part(self, x: str, axis: int, start: int, stop: int) -> str:
        return self.add("Slice", x, [start], [stop], [axis])

    def largest(self, x: str, axis: int) -> tuple[str, str]:
        """The largest value along an axis, and where it is. The axis stays, with length 1."""
        if default_opset(self.proto) < 18:
            return self.add("ReduceMax", x, axes=[axis]), self.add("ArgMax", x, axis=axis)
        return self.add("ReduceMax", x, [axis]), self.add("ArgMax", x, axis=axis)

    def top(self, x: str, count: int, axis: int) -> tuple[str, str]:
        """The `count` largest values along an axis, or all if it is shorter, and where they are."""
        length = self.add("Gather", self.add("Shape", x), [axis])
        count_or_all = self.add("Where", self.add("Less", length, [count]), length, [count])
        values, places = self._node("TopK", (x, count_or_all), 2, {"axis": axis})
        return values, places

    def substitute(self, old: str, new: str) -> None:
        """Make every node that reads one tensor read another."""
        for node in self.proto.graph.node:
            node.input[:] = [new if name == old else name for name in node.input]
        sort_nodes(self.proto.graph)

    def keep_precise(self, x: str) -> None:
        """Have a GPU compute this tensor in f32, and all that follows from it up to the next convolution."""
        for node in self.proto.graph.node:
            for names in (node.input, node.output):
                names[:] = [PRECISE + name if name == x else name for name in names]

    def free_sides(self) -> None:
        """Let an NCHW network that was exported at one size take any."""
        height, width = self.proto.graph.input[0].type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = "height", "width"
        self.proto.graph.ClearField("value_info")

    def finish(self, keep: Iterable[str] = (), **outputs: str) -> Model:
        """The model with these tensors as its outputs, under the keywords' names. `keep` keep their names."""
        for name, tensor in outputs.items():
            self.proto.graph.node.append(helper.make_node("Identity", [tensor], [self.output(name)]))
        types = infer_types(self.proto) | {value.name: value for value in self.proto.graph.output}
        names = [*keep, *map(self.output, outputs)]
        return replace(self._model, proto=extract(self.proto, [types[name] for name in names]))

    @staticmethod
    def output(name: str) -> str:
        """What an output that was given to `finish` as a keyword is called. No file has such names."""
        return f"vulcam/{name}"

    def _node(self, op: str, inputs: Iterable[Any], count: int, attributes: dict[str, Any]) -> list[str]:
        graph = self.proto.graph
        stem, names = f"vulcam/{op}_{len(graph.node)}", []
        for position, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{stem}/input_{position}")
            if not isinstance(given, str):
                array = given if isinstance(given, np.ndarray) else np.array(given, np.int64)
                graph.initializer.append(numpy_helper.from_array(array, names[-1]))
        outputs = [f"{stem}/{position}" for position in range(count)]
        graph.node.append(helper.make_node(op, names, outputs, stem, **attributes))
        return outputs
