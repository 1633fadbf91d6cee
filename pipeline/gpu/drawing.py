"""The kernels that make results at the source's size. Their twins are in cpu/effects.py."""

import math
import weakref
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import wgpu

from vulcam.backends.device.gpu import Gpu
from vulcam.backends.device.steps import ALIGNMENT, aligned
from vulcam.backends.sizes import ceil_div
from vulcam.pipeline.body import KEYPOINT_COUNT
from vulcam.pipeline.colour import yuv_from_bgr
from vulcam.pipeline.constants import PALETTE, TILE, bone_radius
from vulcam.pipeline.frame import Floats, Pixels
from vulcam.pipeline.geometry import Extent, View
from vulcam.pipeline.gpu.kernel import Array, Given, Kernel, stretching
from vulcam.pipeline.gpu.pictures import Picture
from vulcam.pipeline.plan import Recipe, Sizes
from vulcam.pipeline.poses.people import anchors
from vulcam.pipeline.result import GpuPicture, Pose

FIGURE_ROWS = 2 * KEYPOINT_COUNT
_WORDS_PER_ROW = 4096  # of the grid of threads that packs a result


class Readback(NamedTuple):
    """A result that is read back."""

    name: str
    shape: tuple[int, ...]
    kernel: Kernel

    def read(self, data: Pixels) -> Pixels:
        return data[: math.prod(self.shape)].reshape(self.shape)


class Drawing:
    """`maps` holds the matte, as "mask", and the label maps. `room` is blurred, or the background."""

    def __init__(
        self,
        gpu: Gpu,
        recipe: Recipe,
        sizes: Sizes,
        frame: Picture,
        maps: Mapping[str, Array],
        room: Array | None,
        figures: Array,
    ) -> None:
        self._gpu, self._recipe, self._maps = gpu, recipe, maps
        width, height = self._source = sizes.source
        pitch = aligned(4 * width, ALIGNMENT) // 4  # so that a texture can be filled from the canvas
        self._given: Given = {
            "source": sizes.source,
            "pitch": pitch,
            **stretching(sizes.source, matte=sizes.matte, coarse=sizes.coarse),
        }
        self.kernels: list[Kernel] = []
        self.outputs = [
            self._output(name, (height, width), self._needed([name]))
            for name in recipe.outputs
            if name in maps
        ]
        if recipe.pictures:
            self.canvas = Array.new(gpu, "u32", pitch, height)
            self.kernels.append(frame.read_by(self._compose(room, figures)))
        if "bgr" in recipe.pictures:
            depth = 4 if recipe.backdrop == "transparent" else 3
            self.outputs.append(self._output("rendered", (height, width, depth), {}))
        if "i420" in recipe.pictures:
            self.outputs.append(self._output("i420", (aligned(height, 2) * 3 // 2, aligned(width, 2)), {}))
        self.kernels += [output.kernel for output in self.outputs]

    def _needed(self, names: list[str]) -> dict[str, Array]:
        """Parts and people are cut out by the mask."""
        masked = ["mask"] if {"parts", "people"} & set(names) else []
        return {name: self._maps[name] for name in (*masked, *names) if name in self._maps}

    def _compose(self, room: Array | None, figures: Array) -> Kernel:
        recipe = self._recipe
        maps = self._needed([*recipe.effects, *(["mask"] if recipe.backdrop else [])])
        draws_poses = bool({"skeleton", "people"} & set(recipe.effects))
        reads = maps | ({"room": room} if room else {}) | ({"figures": figures} if draws_poses else {})
        radius = {"radius": bone_radius(max(self._source))}
        tiles = ceil_div(self._source[0], TILE), ceil_div(self._source[1], TILE)
        if "skeleton" in recipe.effects:
            reads["tiles"] = Array.new(self._gpu, "vec2i", *tiles)
            self.kernels.append(
                Kernel("tiles", tiles, {"figures": figures}, {"tiles": reads["tiles"]}, radius)
            )
        given = {**self._given, **radius, "palette": PALETTE, "tiles": tiles}
        options = {
            "maps": maps,
            "effects": recipe.effects,
            "backdrop": recipe.backdrop,
            "draws_poses": draws_poses,
        }
        return Kernel("compose", self._source, reads, {"canvas": self.canvas}, given, options)

    def _output(self, name: str, shape: tuple[int, ...], maps: dict[str, Array]) -> Readback:
        words = ceil_div(math.prod(shape), 4)
        kernel = Kernel(
            "pack",
            (_WORDS_PER_ROW, ceil_div(words, _WORDS_PER_ROW)),
            maps or {"canvas": self.canvas},
            {"bytes": Array.new(self._gpu, "u32", words)},
            {**self._given, "to_yuv": yuv_from_bgr()},
            {"maps": maps, "form": name, "depth": shape[-1]},
            workgroup=(256, 1),
        )
        return Readback(name, shape, kernel)


def pack_figures(poses: list[Pose], recipe: Recipe, view: View) -> Floats:
    """The rows that stages/figures.wgsl reads."""
    rows = np.zeros((1 + len(poses) * FIGURE_ROWS, 4), np.float32)
    rows[0, 0] = len(poses)
    figures = rows[1:].reshape(len(poses), 2, KEYPOINT_COUNT, 4)
    for number, pose in enumerate(poses):
        figures[number, 0, :, :3] = pose.keypoints
        figures[number, 0, 0, 3] = pose.id % len(PALETTE)
    if poses and "people" in recipe.needs:
        figures[:, 1, :, :3] = anchors(poses, view)
    return rows


class Textures:
    """Copies canvases into textures, each of which is used again once its GpuPicture has been dropped."""

    def __init__(self, gpu: Gpu, extent: Extent) -> None:
        self._gpu, self._size = gpu, (*extent, 1)
        self._spare: list[wgpu.GPUTexture] = []

    def copy(self, canvas: Array) -> GpuPicture:
        device, usage = self._gpu.device, wgpu.TextureUsage
        if self._spare:
            texture = self._spare.pop()
        else:
            uses = usage.TEXTURE_BINDING | usage.COPY_SRC | usage.COPY_DST
            texture = device.create_texture(size=self._size, format="bgra8unorm", usage=uses)
        encoder = device.create_command_encoder()
        rows = {"buffer": canvas.span.buffer, "bytes_per_row": canvas.span.size // self._size[1]}
        encoder.copy_buffer_to_texture(rows, {"texture": texture}, self._size)
        self._gpu.submit([encoder.finish()])
        picture = GpuPicture(texture)
        weakref.finalize(picture, self._spare.append, texture)
        return picture
