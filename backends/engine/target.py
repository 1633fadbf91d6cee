"""What a backend must provide to run layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import WORK_PER_BYTE, Port, Step
from vulcam.backends.engine.fusion import Layer
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.value import Value

Memory = TypeVar("Memory", bound=Port)


@dataclass(frozen=True)
class Shader:
    """A layer's WGSL, and the tensors that it reads, in binding order."""

    layer: Layer
    layout: Layout
    source: str
    inputs: Mapping[Value, Layout]
    grid: tuple[int, int] = (1, 1)
    #: How its work is shared among threads, for people.
    tile: str = ""

    @property
    def flops(self) -> int:
        return sum(value.flops for value in self.layer.values)

    @property
    def traffic(self) -> int:
        """The fewest bytes that it reads and writes."""
        return self.layout.nbytes + sum(layout.nbytes for layout in self.inputs.values())

    @property
    def work(self) -> int:
        return self.flops + WORK_PER_BYTE * self.traffic


class ShaderWriter(Protocol):
    """The half of a backend that needs no device."""

    half: bool
    #: The most tensors that one layer may read.
    most_inputs: int

    def fuses_depthwise(self, depthwise: Value, product: Value) -> bool: ...

    def shader(self, layer: Layer, stored: Mapping[Value, Layout]) -> Shader: ...

    def memory_kind(self, layout: Layout) -> object:
        """Memory made for a layout can hold any smaller one of the same kind."""


class Target(ShaderWriter, Protocol[Memory]):
    """Compute shaders over buffers, or fragment shaders over textures."""

    gpu: Gpu

    def compile(self, shader: Shader) -> object:
        """Compile ahead. `step` finds the result for as long as the caller holds it."""

    def memory(self, layout: Layout, content: NDArray[Any] | None = None) -> Memory: ...

    def step(self, shader: Shader, output: Memory, inputs: Sequence[Memory]) -> Step: ...
