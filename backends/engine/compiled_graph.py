"""A graph as layers, shaders and memory. Working them out needs no device."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from vulcam.backends.device.steps import aligned
from vulcam.backends.engine.fusion import fuse
from vulcam.backends.engine.memory import share_memory
from vulcam.backends.engine.target import Shader, ShaderWriter, Storage, StoredTensor
from vulcam.backends.operators.lowering import lower
from vulcam.backends.values.elementwise import Elementwise
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.value import Constant, Input, Value
from vulcam.backends.values.views import concatenate, reshape
from vulcam.models.graph import Graph, StaticSpec


@dataclass(frozen=True)
class Placement:
    """Where an output lies among the packed outputs: 32-bit elements in row order, from `offset` bytes."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class CompiledGraph:
    """The shaders of a network, and the tensors that they pass on. It is plain data, which can be cached."""

    input_specs: dict[str, StaticSpec]
    inputs: dict[str, StoredTensor]
    packed_outputs: StoredTensor
    outputs: dict[str, Placement]
    shaders: list[Shader]
    #: The names of the graph's tensors that layers store, each after those that it is computed from.
    stored_tensors: list[str]
    #: Groups of tensors that share one piece of memory, the largest of each first.
    memory_groups: list[list[StoredTensor]]

    @property
    def constants(self) -> list[StoredTensor]:
        read = dict.fromkeys(tensor for shader in self.shaders for tensor in shader.inputs)
        return [tensor for tensor in read if tensor.array is not None]

    @property
    def weight_bytes(self) -> int:
        return sum(tensor.layout.nbytes for tensor in self.constants)

    @cached_property
    def working_bytes(self) -> int:
        return sum(group[0].layout.nbytes for group in self.memory_groups)


class FusedGraph:
    """A graph's layers, and how their results are stored, before any shader is written."""

    def __init__(self, graph: Graph, writer: ShaderWriter) -> None:
        self._graph, self._writer = graph, writer
        specs = {name: graph.specs[name] for name in graph.inputs}
        self._inputs = {name: Input(math.prod(spec.shape), spec.dtype) for name, spec in specs.items()}
        values = lower(graph, {name: reshape(self._inputs[name], spec.shape) for name, spec in specs.items()})
        self._names = {value: name for name, value in values.items()}
        self._packed, self._offsets = _pack([values[name] for name in graph.outputs])
        pictures = next((max(spec.shape[0], 1) for spec in specs.values() if len(spec.shape) == 4), 1)
        self.layers = fuse(self._packed, pictures, writer)
        layouts: dict[Value, Layout] = {each: Layout.of(each, writer.half) for each in self._inputs.values()}
        for layer in self.layers:
            # An epilogue is computed where the anchor's result is, so it takes the anchor's order.
            anchor = layer.anchor or layer.root
            layouts[layer.root] = Layout.of(layer.root, writer.half and not anchor.precise, anchor.order)
        self.storage = Storage(layouts)

    def compile(self, shaders: list[Shader] | None = None) -> CompiledGraph:
        """Write the layers' shaders, unless they are given, and plan their memory."""
        shaders = shaders or self._writer.shaders(self.layers, self.storage)
        specs = self._graph.specs
        inputs = {name: self.storage.tensor(value) for name, value in self._inputs.items()}
        return CompiledGraph(
            {name: specs[name] for name in inputs},
            inputs,
            self.storage.tensor(self._packed),
            {
                name: Placement(offset, specs[name].shape, specs[name].dtype)
                for name, offset in zip(self._graph.outputs, self._offsets, strict=False)
            },
            shaders,
            [self._names[layer.root] for layer in self.layers if layer.root in self._names],
            share_memory(shaders, inputs.values(), self._writer.memory_kind),
        )


def _pack(outputs: list[Value]) -> tuple[Value, list[int]]:
    """All outputs as one run of 32-bit words, which takes one dispatch to fill and one copy to read."""
    offsets = list(accumulate((aligned(4 * value.size) for value in outputs), initial=0))
    if not offsets[-1]:
        return Elementwise("a", Constant(np.zeros(1, np.int32))), offsets
    words = [Elementwise("bitcast<vec4i>(a)", reshape(each, [each.size]), dtype=np.int32) for each in outputs]
    return concatenate(words, 0, [offset // 4 for offset in offsets]), offsets
