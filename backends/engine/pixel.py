"""The `pixel` backend: layers as fragment shaders over textures, with no compute and no storage buffers."""

from collections.abc import Sequence
from typing import Any

import wgpu
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Draw, Step
from vulcam.backends.device.texture_storage import TextureStorage
from vulcam.backends.engine.fusion import Layer
from vulcam.backends.engine.target import Shader, Storage
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.attention import Attention
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.value import Value
from vulcam.errors import DeviceError
from vulcam.wgsl import render

# Every GPU allows textures this tall, and shaders that read this many.
_TALLEST, _MOST_INPUTS = 2048, 16


class PixelTarget:
    """Draws each layer into a texture. `half` means f16 storage. Arithmetic is always f32."""

    most_inputs = _MOST_INPUTS
    fuses_rows = False

    def __init__(self, gpu: Gpu, half: bool) -> None:
        self.gpu, self.half = gpu, half

    @property
    def settings(self) -> object:
        return "pixel", self.half, self.gpu.device.limits["max-texture-dimension-2d"]

    def fuses_depthwise(self, depthwise: Value, product: Value) -> bool:
        """Fragments share nothing, so each would compute every channel again."""
        return False

    def fuses_attention(self, attention: Attention, pictures: int) -> bool:
        return False

    def shaders(self, layers: Sequence[Layer], storage: Storage) -> list[Shader]:
        return [self._shader(layer, storage) for layer in layers]

    def _shader(self, layer: Layer, storage: Storage) -> Shader:
        stored = storage.layouts
        layout, code = stored[layer.root], Code(stored, self.half, layer.root, layer.anchor)
        at, size = layout.point("position"), self._size(layout)
        anchor_result, result = (
            layer.anchor and code.compute(layer.anchor, at),
            code.padded(layer.root, at, []),
        )
        source = render(
            "engine/pixel.wgsl",
            real="f32",
            layout=layout,
            width=size[0],
            inputs=[(each, self._size(each)[0]) for each in code.bound.values()],
            functions=code.functions,
            held=code.held,
            anchor=layer.anchor,
            anchor_result=anchor_result,
            result=result,
        )
        return storage.shader([layer], source, code.bound.items(), size)

    def compile(self, shader: Shader) -> wgpu.GPURenderPipeline:
        return self.gpu.render_pipeline(shader.source, _format(shader.layout))

    def memory(self, layout: Layout, content: NDArray[Any] | None = None) -> TextureStorage:
        return TextureStorage(self.gpu, self._size(layout), _format(layout), content)

    def constants(self, arrays: Sequence[tuple[Layout, NDArray[Any]]]) -> list[TextureStorage]:
        return [self.memory(layout, layout.pack(array)) for layout, array in arrays]

    def memory_kind(self, layout: Layout) -> object:
        return _format(layout), self._size(layout)[0]

    def step(
        self, shader: Shader, outputs: Sequence[TextureStorage], inputs: Sequence[TextureStorage]
    ) -> Step:
        pipeline = self.compile(shader)
        bindings = self.gpu.bind(pipeline, [storage.view for storage in inputs]) if inputs else None
        return Draw(shader.layer.label, pipeline, bindings, outputs[0].view, shader.grid, shader.work)

    def _size(self, layout: Layout) -> tuple[int, int]:
        """Few widths, so that tensors can share textures."""
        limit = self.gpu.device.limits["max-texture-dimension-2d"]
        width = next((width for width in (256, _TALLEST) if layout.vectors <= width * _TALLEST), limit)
        if layout.vectors > limit * limit:
            raise DeviceError(f"A tensor of shape {layout.shape} is too large for {self.gpu.name}.")
        return width, max(ceil_div(layout.vectors, width), 1)


def _format(layout: Layout) -> str:
    return "rgba16float" if layout.scalar == "f16" else "rgba32sint"
