"""The `compute` backend: layers as compute shaders over storage buffers."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Span, Step
from vulcam.backends.engine.fusion import Layer
from vulcam.backends.engine.target import Shader
from vulcam.backends.engine.tile_cache import TileCache
from vulcam.backends.kernels.tile import Tile, ceil_div
from vulcam.backends.kernels.vendors import Vendor
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.point import Point
from vulcam.backends.values.value import Value
from vulcam.wgsl import render

# A dispatch can be split into at most this many parts, of at least this many workgroups.
_MOST_PARTS, _FEWEST_GROUPS_PER_PART = 256, 4
# Devices allow far more bindings than it pays to fuse.
_MOST_INPUTS = 24


class ComputeTarget:
    def __init__(self, gpu: Gpu, half: bool, vendor: Vendor) -> None:
        self.gpu, self.half, self._vendor = gpu, half, vendor
        self.most_inputs = min(gpu.device.limits["max-storage-buffers-per-shader-stage"] - 1, _MOST_INPUTS)
        self.tuned = TileCache(gpu)

    def fuses_depthwise(self, depthwise: Value, product: Value) -> bool:
        return self._vendor.fuses_depthwise(depthwise, product)

    def tiles(self, layer: Layer, stored: Mapping[Value, Layout]) -> list[Tile]:
        """Every tile that could run the layer. The first is the default."""
        return self._vendor.tiles(layer, stored[layer.root], self.half, self.gpu.device.limits)

    def shader(self, layer: Layer, stored: Mapping[Value, Layout]) -> Shader:
        default, *others = self.tiles(layer, stored)
        shader = self.tiled(layer, stored, default)
        tuned = self.tuned.choose(shader.source, others)
        return self.tiled(layer, stored, tuned) if tuned else shader

    def tiled(self, layer: Layer, stored: Mapping[Value, Layout], tile: Tile) -> Shader:
        layout, code = stored[layer.root], Code(stored, self.half, layer.root, layer.anchor)
        groups = tile.groups(layer, layout)
        per_part = max(ceil_div(groups, _MOST_PARTS), min(groups, _FEWEST_GROUPS_PER_PART))
        point = Point(tuple(f"i{axis}" for axis in range(layer.root.rank)), layout.lanes)
        kernel, result = tile.kernel(layer, layout, code), code.padded(layer.root, point, [])
        source = render(
            "engine/compute.wgsl",
            real="f16" if self.half else "f32",
            layout=layout,
            inputs=code.bound.values(),
            functions=code.functions,
            anchor=layer.anchor,
            point=point,
            result=result,
            kernel=kernel,
            pinned=getattr(tile, "staged", 0) == 2,
            threads=tile.threads,
            groups=groups,
            groups_per_part=per_part,
        )
        return Shader(layer, layout, source, code.bound, (per_part, ceil_div(groups, per_part)), repr(tile))

    def compile(self, shader: Shader) -> object:
        return self.gpu.pipeline(shader.source)

    def memory(self, layout: Layout, content: NDArray[Any] | None = None) -> Span:
        # `vector_or_zero` reads the last vector, which nothing ever writes.
        return Span.whole(self.gpu.buffer(layout.nbytes if content is None else content, spare=16))

    def memory_kind(self, layout: Layout) -> object:
        return None

    def step(self, shader: Shader, output: Span, inputs: Sequence[Span]) -> Step:
        return self.gpu.dispatch(
            shader.layer.label,
            shader.source,
            [output, *inputs],
            shader.grid,
            work=shader.work,
            splittable=True,
        )
