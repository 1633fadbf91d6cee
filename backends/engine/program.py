"""A graph compiled for one set of shapes."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Generic

import numpy as np

from vulcam.backends.device.steps import ALIGNMENT, Step, aligned
from vulcam.backends.engine.fusion import fuse
from vulcam.backends.engine.memory import share_memory
from vulcam.backends.engine.target import Memory, Shader, Target
from vulcam.backends.operators.lowering import lower
from vulcam.backends.values.elementwise import Elementwise
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.value import Constant, Input, Value
from vulcam.backends.values.views import concatenate, reshape
from vulcam.models.graph import Graph


@dataclass(frozen=True)
class Placement:
    """Where an output lies among the packed outputs: 32-bit elements in row order, from `offset` bytes."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Binding(Generic[Memory]):
    """A program's steps, bound to one set of working memory."""

    steps: list[Step]
    inputs: dict[str, Memory]
    packed_outputs: Memory


class Program(Generic[Memory]):
    """Planning is done at once. Shaders are compiled and weights uploaded by the first `bind`."""

    def __init__(self, graph: Graph, target: Target[Memory]) -> None:
        self.target = target
        self.input_specs = specs = {name: graph.specs[name] for name in graph.inputs}
        self._inputs = {name: Input(int(np.prod(spec.shape)), spec.dtype) for name, spec in specs.items()}
        values = lower(graph, {name: reshape(self._inputs[name], spec.shape) for name, spec in specs.items()})
        #: The name of each value that is one of the graph's tensors.
        self.names = {value: name for name, value in values.items() if not isinstance(value, Constant)}
        self._packed, offsets = _pack([values[name] for name in graph.outputs])
        self.outputs = {
            name: Placement(offset, graph.specs[name].shape, graph.specs[name].dtype)
            for name, offset in zip(graph.outputs, offsets, strict=False)
        }
        self.layers = fuse(self._packed, target.most_inputs, target.fuses_depthwise)
        self.layouts: dict[Value, Layout] = {
            value: Layout.of(value, target.half) for value in self._inputs.values()
        }
        for layer in self.layers:
            # An epilogue is computed where the anchor's result is, so it takes the anchor's order.
            anchor = layer.anchor or layer.root
            self.layouts[layer.root] = Layout.of(layer.root, target.half and not anchor.precise, anchor.order)
        self.shaders = [target.shader(layer, self.layouts) for layer in self.layers]
        self._constants = {
            (value, layout)
            for shader in self.shaders
            for value, layout in shader.inputs.items()
            if isinstance(value, Constant)
        }
        self._shared = share_memory(self.shaders, target.memory_kind)

    @property
    def weight_bytes(self) -> int:
        return sum(layout.nbytes for _, layout in self._constants)

    @property
    def working_bytes(self) -> int:
        """The memory that each `bind` takes."""
        own = [*self._inputs.values(), self._packed]
        return sum(self.layouts[value].nbytes for value in [*own, *(group[0] for group in self._shared)])

    def bind(self) -> Binding[Memory]:
        memory = self.allocate()
        steps = [self.step(shader, memory) for shader in self.shaders]
        return Binding(
            steps, {name: memory[value] for name, value in self._inputs.items()}, memory[self._packed]
        )

    def allocate(self) -> dict[Value, Memory]:
        """Fresh working memory for every stored value."""
        groups = [*self._shared, *([value] for value in [*self._inputs.values(), self._packed])]
        made = [self.target.memory(self.layouts[group[0]]) for group in groups]
        return {value: each for group, each in zip(groups, made, strict=True) for value in group}

    def step(self, shader: Shader, memory: Mapping[Value, Memory]) -> Step:
        weights = self._weights
        inputs = [
            weights[value, layout] if isinstance(value, Constant) else memory[value]
            for value, layout in shader.inputs.items()
        ]
        return self.target.step(shader, memory[shader.layer.root], inputs)

    @cached_property
    def _weights(self) -> dict[tuple[Value, Layout], Memory]:
        # The driver's compiler runs outside the GIL, so the shaders compile while the weights are packed.
        with ThreadPoolExecutor(os.cpu_count()) as compilers:
            distinct = {shader.source: shader for shader in self.shaders}
            compiled = compilers.map(self.target.compile, distinct.values())
            weights: dict[tuple[Value, Layout], Memory] = {
                (value, layout): self.target.memory(layout, layout.pack(value.array))
                for value, layout in self._constants
            }
            self._compiled = list(compiled)
        return weights


def _pack(outputs: list[Value]) -> tuple[Value, list[int]]:
    """All outputs as one run of 32-bit words, which takes one dispatch to fill and one copy to read."""
    offsets = list(accumulate((aligned(4 * value.size, ALIGNMENT) for value in outputs), initial=0))
    words: list[Value] = [
        Elementwise("bitcast<vec4i>(a)", reshape(value, [value.size]), dtype=np.int32) for value in outputs
    ]
    if not offsets[-1]:
        return Elementwise("a", Constant(np.zeros(1, np.int32))), offsets
    return concatenate(words, 0, [offset // 4 for offset in offsets]), offsets
