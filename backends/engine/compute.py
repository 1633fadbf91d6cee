"""The `compute` backend: layers as compute shaders over storage buffers."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import Span, Step, aligned
from vulcam.backends.engine.fusion import Layer
from vulcam.backends.engine.scheduling import Room, is_small, schedule
from vulcam.backends.engine.target import Shader, Storage
from vulcam.backends.engine.tile_cache import TileCache
from vulcam.backends.kernels.selection import fuses_attention, fuses_depthwise, sharing_tiles, tiles_for
from vulcam.backends.kernels.tile import Tile
from vulcam.backends.kernels.vendors import Vendor
from vulcam.backends.sizes import ceil_div
from vulcam.backends.values.attention import Attention
from vulcam.backends.values.code import Code
from vulcam.backends.values.layout import Layout
from vulcam.backends.values.point import Point
from vulcam.backends.values.value import Value
from vulcam.wgsl import render

# A dispatch can be split into at most this many parts, of at least this many workgroups.
_MOST_PARTS, _FEWEST_GROUPS_PER_PART = 256, 4
# Devices allow far more bindings than it pays to use: for a layer's inputs, and for a whole dispatch.
_MOST_INPUTS, _MOST_BINDINGS = 24, 48
# Metal has 31 slots for buffers. wgpu fills one with the buffers' sizes, and may need one for itself.
_METAL_SLOTS, _METAL_BINDINGS = 31, 29
#: Each tensor's memory ends in this many bytes that nothing writes, which `vector_or_zero` reads.
ZEROS = 16
_SHARED_BUFFER_BYTES = 2**23
#: What WebGPU promises on every device.
DEFAULT_LIMITS = {"max-storage-buffers-per-shader-stage": 8, "max-compute-workgroup-storage-size": 16384}


class ComputeWriter:
    """Writes the layers' compute shaders, with a vendor's default tiles. It needs no device."""

    fuses_rows = True

    def __init__(self, half: bool, vendor: Vendor, limits: Mapping[str, int]) -> None:
        self.half, self._vendor = half, vendor
        bindings = min(limits["max-storage-buffers-per-shader-stage"], _MOST_BINDINGS)
        if bindings <= _METAL_SLOTS:
            bindings = min(bindings, _METAL_BINDINGS)
        self._room = Room(bindings, limits["max-compute-workgroup-storage-size"])
        self.most_inputs = min(bindings - 1, _MOST_INPUTS)

    def fuses_depthwise(self, depthwise: Value, product: Value) -> bool:
        return fuses_depthwise(self._vendor, depthwise, product)

    def fuses_attention(self, attention: Attention, pictures: int) -> bool:
        return fuses_attention(self._vendor, attention, pictures, self._room.workgroup_bytes)

    def memory_kind(self, layout: Layout) -> object:
        return None

    def tiles(self, layer: Layer) -> list[Tile]:
        """Every tile that could run the layer. The first is the default."""
        return tiles_for(self._vendor, layer, self.half, self._room.workgroup_bytes)

    def preferred_tiles(self, layer: Layer, storage: Storage) -> list[Tile]:
        """Like `tiles`, with the one to use first."""
        return self.tiles(layer)

    def shaders(self, layers: Sequence[Layer], storage: Storage) -> list[Shader]:
        tiles = {layer: self.preferred_tiles(layer, storage) for layer in layers}
        offers = {
            layer: sharing_tiles(self._vendor, layer, tiles[layer], self.half)
            for layer in layers
            if is_small(layer, storage.layouts, self._vendor.cores)
        }
        dispatches = schedule({layer: each[0] for layer, each in tiles.items()}, offers, self._room)
        return [self.tiled(dispatch, storage) for dispatch in dispatches]

    def tiled(self, dispatch: Sequence[tuple[Layer, Tile]], storage: Storage) -> Shader:
        """One shader for layers that do not read one another, and whose tiles have equally many threads."""
        layers, tiles = zip(*dispatch, strict=True)
        bound: list[tuple[Value, Layout]] = []
        parts, starts = [], [0]
        for number, (layer, tile) in enumerate(dispatch):
            layout = storage.layouts[layer.root]
            code = Code(storage.layouts, self.half, layer.root, layer.anchor, layer.held)
            point = Point(tuple(f"i{axis}" for axis in range(layer.root.rank)), layout.lanes)
            kernel, result = tile.kernel(layer, layout, code), code.padded(layer.root, point, [])
            part = render(
                "engine/compute_layer.wgsl",
                real="f16" if code.half else "f32",
                layout=layout,
                output_binding=number,
                first_input_binding=len(dispatch) + len(bound),
                inputs=code.bound.values(),
                functions=code.functions,
                held=code.held,
                anchor=layer.anchor,
                point=point,
                result=result,
                kernel=kernel,
            )
            parts.append(_prefixed(part, f"layer{number}_") if number else part)
            bound += code.bound.items()
            starts.append(starts[-1] + tile.groups(layer, layout))
        groups = starts[-1]
        per_part = max(ceil_div(groups, _MOST_PARTS), min(groups, _FEWEST_GROUPS_PER_PART))
        source = render(
            "engine/compute.wgsl",
            half=self.half,
            layers=parts,
            ranges=list(pairwise(starts)),
            threads=tiles[0].threads,
            groups_per_part=per_part,
        )
        grid = per_part, ceil_div(groups, per_part)
        return storage.shader(layers, source, bound, grid, " | ".join(map(str, tiles)))


def _prefixed(source: str, prefix: str) -> str:
    """The WGSL with `prefix` before each name that it declares at the top level. WGSL has no namespaces."""
    names = set(re.findall(r"(?:^fn|^alias|\bvar<[\w, ]+>) (\w+)", source, re.MULTILINE))
    pieces = re.split(r"(//.*|\w+)", source)
    return "".join([prefix + piece if piece in names else piece for piece in pieces])


class ComputeTarget(ComputeWriter):
    """Compiles and binds the shaders on a device, and prefers the tiles that `vulcam tune` saved."""

    def __init__(self, gpu: Gpu, half: bool, vendor: Vendor) -> None:
        super().__init__(half, vendor, gpu.device.limits)
        self.gpu, self.tuned = gpu, TileCache(gpu)

    def __getstate__(self) -> dict[str, object]:
        """In another process it has no device, and only writes shaders."""
        return {name: value for name, value in vars(self).items() if name != "gpu"}

    @property
    def settings(self) -> object:
        return "compute", self.half, self._vendor, self._room, sorted(self.tuned.names)

    def preferred_tiles(self, layer: Layer, storage: Storage) -> list[Tile]:
        default, *others = tiles = self.tiles(layer)
        if not (others and self.tuned.names):
            return tiles
        tuned = self.tuned.choose(self.tiled([(layer, default)], storage).source, others)
        return [tuned, *tiles] if tuned else tiles

    def compile(self, shader: Shader) -> object:
        return self.gpu.pipeline(shader.source)

    def memory(self, layout: Layout) -> Span:
        return Span.whole(self.gpu.buffer(layout.nbytes, spare=ZEROS))

    def constants(self, arrays: Sequence[tuple[Layout, NDArray[Any]]]) -> list[Span]:
        """Neighbours share a buffer, since wgpu's work for each submit grows with the number of buffers."""
        groups: list[list[tuple[Layout, NDArray[Any]]]] = []
        filled = _SHARED_BUFFER_BYTES
        for layout, array in arrays:
            if filled + layout.nbytes >= _SHARED_BUFFER_BYTES:
                groups.append([])
                filled = 0
            groups[-1].append((layout, array))
            filled += aligned(layout.nbytes + ZEROS)
        return [span for group in groups for span in self._in_one_buffer(group)]

    def _in_one_buffer(self, arrays: Sequence[tuple[Layout, NDArray[Any]]]) -> list[Span]:
        sizes = [aligned(layout.nbytes, 16) + ZEROS for layout, _ in arrays]
        *offsets, end = accumulate(map(aligned, sizes), initial=0)
        content = np.zeros(end, np.uint8)
        for offset, (layout, array) in zip(offsets, arrays, strict=True):
            content[offset : offset + layout.nbytes] = layout.pack(array).reshape(-1).view(np.uint8)
        buffer = self.gpu.buffer(content)
        return [Span(buffer, offset, size) for offset, size in zip(offsets, sizes, strict=True)]

    def step(self, shader: Shader, outputs: Sequence[Span], inputs: Sequence[Span]) -> Step:
        return self.gpu.dispatch(
            shader.layer.label,
            shader.source,
            [*outputs, *inputs],
            shader.grid,
            work=shader.work,
            splittable=True,
        )
