"""What a backend must provide to run layers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import WORK_PER_BYTE, Port, Step
from vulcam.backends.engine.fusion import FusionRules, Layer
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.value import Constant, Value

Memory = TypeVar("Memory", bound=Port)


@dataclass(eq=False)
class StoredTensor:
    """A tensor in GPU memory: an input, a layer's result, or, with an `array`, a constant."""

    layout: Layout
    array: NDArray[Any] | None = None


class LayerNames(NamedTuple):
    """What people are shown of a shader's layers: the first node's name, and the fused operators."""

    name: str
    label: str


@dataclass(frozen=True)
class Shader:
    """The WGSL of one dispatch. It binds the result of each of its layers, and then the tensors they read."""

    layer: LayerNames
    source: str
    outputs: tuple[StoredTensor, ...]
    inputs: tuple[StoredTensor, ...]
    flops: int
    grid: tuple[int, int]
    #: How its work is shared among threads, for people.
    tile: str

    @property
    def layout(self) -> Layout:
        """That of its first layer's result."""
        return self.outputs[0].layout

    @property
    def traffic(self) -> int:
        """The fewest bytes that it reads and writes."""
        return sum(tensor.layout.nbytes for tensor in (*self.outputs, *self.inputs))

    @property
    def work(self) -> int:
        return self.flops + WORK_PER_BYTE * self.traffic


class Storage:
    """The layout of each stored value of a graph, and the one `StoredTensor` that stands for it."""

    def __init__(self, layouts: Mapping[Value, Layout]) -> None:
        self.layouts = layouts
        self._tensors: dict[tuple[Value, Layout], StoredTensor] = {}

    def tensor(self, value: Value, layout: Layout | None = None) -> StoredTensor:
        """A constant has no layout of its own, so it takes the one in which a shader reads it."""
        layout = layout or self.layouts[value]
        array = value.array if isinstance(value, Constant) else None
        return self._tensors.setdefault((value, layout), StoredTensor(layout, array))

    def shader(
        self,
        layers: Sequence[Layer],
        source: str,
        bound: Iterable[tuple[Value, Layout]],
        grid: tuple[int, int],
        tile: str = "",
    ) -> Shader:
        return Shader(
            LayerNames(layers[0].name, " | ".join(layer.label for layer in layers)),
            source,
            tuple(self.tensor(layer.root) for layer in layers),
            tuple(self.tensor(*each) for each in bound),
            sum(layer.flops for layer in layers),
            grid,
            tile,
        )


class ShaderWriter(FusionRules, Protocol):
    """The half of a backend that needs no device."""

    half: bool

    def shaders(self, layers: Sequence[Layer], storage: Storage) -> list[Shader]:
        """The dispatches that compute the layers, in running order."""

    def memory_kind(self, layout: Layout) -> object:
        """Memory made for a layout can hold any smaller one of the same kind."""


class Target(ShaderWriter, Protocol[Memory]):
    """Compute shaders over buffers, or fragment shaders over textures."""

    gpu: Gpu

    @property
    def settings(self) -> object:
        """All that its shaders depend on, besides the graph. Its `repr` is the same in every process."""

    def compile(self, shader: Shader) -> object:
        """Compile ahead. `step` finds the result for as long as the caller holds it."""

    def memory(self, layout: Layout) -> Memory: ...

    def constants(self, arrays: Sequence[tuple[Layout, NDArray[Any]]]) -> list[Memory]:
        """Memory that holds each array in its layout."""

    def step(self, shader: Shader, outputs: Sequence[Memory], inputs: Sequence[Memory]) -> Step: ...
