"""A compiled graph on a device: its shaders and its weights."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, Generic

from vulcam.backends.device.steps import Step
from vulcam.backends.engine.compiled_graph import CompiledGraph
from vulcam.backends.engine.target import Memory, Shader, StoredTensor, Target
from vulcam.backends.engine.weights import SharedWeights, upload
from vulcam.errors import UnsupportedModelError
from vulcam.models.graph import Graph
from vulcam.threads import ThreadPool


class Program(Generic[Memory]):
    """A network for one set of input shapes. The GPU is untouched until `load` or the first `step`."""

    def __init__(self, compiled: CompiledGraph, target: Target[Memory], graph: Callable[[], Graph]) -> None:
        self.compiled, self.target = compiled, target
        #: Makes the graph again, for tuning. A kept one would hold a second copy of the weights.
        self.graph = graph
        self.weights: dict[StoredTensor, SharedWeights[Memory]] = {}
        for tensor in compiled.constants:
            assert tensor.array is not None
            weights = self.weights[tensor] = SharedWeights.of(target, tensor.array, tensor.layout)
            tensor.array = weights.array  # so that the host, too, keeps one copy for all shapes
        #: The driver's compiled shaders. A device shares one only for as long as somebody holds it.
        self._pipelines: list[object] = []
        self._loading = threading.Lock()

    def load(self, cores: int | None = None) -> None:
        """Have the driver compile the shaders, and upload the weights that are not on the GPU yet."""
        if self._pipelines:
            return
        # The driver's compiler runs outside the GIL, so the shaders compile while the weights are packed.
        with self._loading, ThreadPool(cores, "vulcam-compile") as compilers:
            if self._pipelines:  # Another thread was quicker.
                return
            distinct = {shader.source: shader for shader in self.compiled.shaders}
            pipelines = compilers.map(self._compile_shader, distinct.values())
            upload(self.target, self.weights.values())
            self._pipelines = list(pipelines)

    def allocate(self, *, keeps_inputs: bool = False) -> dict[StoredTensor, Memory]:
        """Fresh working memory for every stored tensor. A run overwrites the inputs, unless it keeps them."""
        apart: list[list[StoredTensor]] = [[each] for each in self.compiled.inputs.values() if keeps_inputs]
        memory: dict[StoredTensor, Memory] = {}
        for group in [*self.compiled.memory_groups, *apart]:
            memory |= dict.fromkeys(group, self.target.memory(group[0].layout))
        return memory

    def step(self, shader: Shader, memory: Mapping[StoredTensor, Memory]) -> Step:
        """The command that runs one shader, on working memory from `allocate`."""
        self.load()
        inputs: list[Any] = [
            memory[each] if each.array is None else self.weights[each].memory for each in shader.inputs
        ]
        return self.target.step(shader, [memory[each] for each in shader.outputs], inputs)

    def _compile_shader(self, shader: Shader) -> object:
        try:
            return self.target.compile(shader)
        except UnsupportedModelError as error:
            raise UnsupportedModelError(
                f"{self.target.gpu.name} cannot compile {shader.layer.label} at {shader.layer.name!r}. "
                "Use the cpu backend."
            ) from error
