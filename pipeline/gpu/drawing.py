"""The kernels that make results at the frame's size. Their counterparts are in cpu/effects.py."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import wgpu
from numpy.typing import NDArray

from vulcam.backends.device.steps import ALIGNMENT, Span, aligned
from vulcam.backends.sizes import ceil_div
from vulcam.pipeline.effects.constants import COVER_CELLS, FIRST_SHAPE_ROW, TILE
from vulcam.pipeline.effects.drawing import Drawing, RenderSpec, with_mask
from vulcam.pipeline.effects.maps import Resolutions
from vulcam.pipeline.effects.palette import PALETTE
from vulcam.pipeline.gpu.kernel import Array, Given, Kernel, stretching, threads_for
from vulcam.pipeline.gpu.masks import Pasting, fine_mask_array, map_array
from vulcam.pipeline.gpu.pictures import UploadedPicture
from vulcam.pipeline.gpu.workspace import Call, Stage, power_of_two
from vulcam.pipeline.pixels.colour import yuv_from_bgr

_LEAST_ROWS = 1024  # Room for these is always set aside, so that most frames share one stage.


class Drawn(NamedTuple):
    """What a drawing stage makes."""

    shapes: dict[str, tuple[int, ...]]  # of each result, in the order of the downloads
    canvas: Array | None  # the finished picture: a BGRA word for each pixel, in padded rows
    background: Array | None  # where it expects the background


def drawing_call(picture: UploadedPicture, drawing: Drawing, resolutions: Resolutions | None) -> Call:
    """The stage's `made` is a `Drawn`."""
    render_spec = drawing.render_spec
    tables: list[NDArray[Any]] = [_shape_table(drawing)] if render_spec.shows_things else []
    rows = power_of_two(len(tables[0]), _LEAST_ROWS) if tables else 0
    shapes = power_of_two(len(drawing.strokes) + len(drawing.labels), _LEAST_ROWS // 2)
    spec = render_spec, resolutions, drawing.cover
    key = *spec, picture.extent, shapes, rows
    stage = picture.stage(key, lambda: _Painter(picture, *spec).stage(shapes, rows))
    if render_spec.backdrop:  # `BlurStyle` in stages/blur_style.wgsl
        blur_style = drawing.blur_style
        tables.append(
            np.array(
                [*blur_style.opaque_levels, blur_style.blur_deviation, blur_style.blur_radius], np.float32
            )
        )
    return stage, tables


class _Painter:
    def __init__(
        self, picture: UploadedPicture, render_spec: RenderSpec, resolutions: Resolutions | None, cover: str
    ) -> None:
        self._picture, self._render_spec, self._resolutions = picture, render_spec, resolutions
        self._scratch, self._cover = picture.workspace.scratch, cover
        # Rows are padded so that a texture can be filled from the canvas.
        self._pitch = aligned(4 * picture.extent[0], ALIGNMENT) // 4
        smaller = {"matte": resolutions.matte, "coarse": resolutions.coarse} if resolutions else {}
        self._given: Given = {
            **{"source": picture.extent, "pitch": self._pitch, "mirror": int(render_spec.mirror)},
            **stretching(picture.extent, **smaller),
        }
        self._is_fine = bool(resolutions and resolutions.is_fine)
        self._kernels: list[Kernel] = []
        self._uploads: list[Span] = []

    def stage(self, max_shapes: int, table_rows: int) -> Stage:
        render_spec, (width, height) = self._render_spec, self._picture.extent
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(render_spec.maps, (height, width))
        canvas = background = None
        if render_spec.backdrop == "replace":
            background = self._scratch("background", "u32", 3 * width * height // 4 + 2)
        if render_spec.pictures:
            canvas = self._scratch("canvas", "u32", self._pitch, height)
            self._compose(canvas, background, max_shapes, table_rows)
        if "bgr" in render_spec.pictures:
            shapes["rendered"] = height, width, 4 if render_spec.backdrop == "transparent" else 3
        if "i420" in render_spec.pictures:
            shapes["i420"] = aligned(height, 2) * 3 // 2, aligned(width, 2)
        packers = [self._pack(name, shape, canvas) for name, shape in shapes.items()]
        steps = [*self._kernels, *packers]
        downloads = [packer.writes["bytes"].span for packer in packers]
        return Stage(steps, self._uploads, downloads, Drawn(shapes, canvas, background))

    def _maps(self, names: Sequence[str]) -> dict[str, Array]:
        resolutions = self._resolutions
        maps = {name: map_array(self._picture.workspace, name, resolutions) for name in names if resolutions}
        return maps | ({"mask": fine_mask_array(self._picture)} if self._is_fine and "mask" in maps else {})

    def _compose(self, canvas: Array, background: Array | None, max_shapes: int, table_rows: int) -> None:
        render_spec, extent = self._render_spec, self._picture.extent
        maps = self._maps(render_spec.maps_drawn)
        reads = {**maps, **({"room": background} if background else {})}
        if render_spec.backdrop:
            buffer = self._picture.workspace.gpu.buffer(16, wgpu.BufferUsage.UNIFORM)
            reads["style"] = Array(Span.whole(buffer), "BlurStyle")
        if render_spec.backdrop == "blur" and self._resolutions:
            self._kernels, reads["room"] = Pasting(self._picture, self._resolutions).blur(reads["style"])
        tiles, marks = (ceil_div(extent[0], TILE), ceil_div(extent[1], TILE)), {}
        if render_spec.shows_things:
            marks["shapes"] = shapes = self._scratch("shapes", "vec4u", table_rows)
            marks["tiles"] = self._scratch("tiles", "u32", max_shapes // 32, *tiles)
            self._kernels.append(Kernel("tiles", tiles, {"shapes": shapes}, {"tiles": marks["tiles"]}))
            self._uploads.append(shapes.span)
        if render_spec.backdrop:
            self._uploads.append(reads["style"].span)
        if self._cover == "fill":
            reads |= marks
        elif "people" in maps:  # for their colours
            reads["shapes"] = marks["shapes"]
        given = {**self._given, "palette": PALETTE, "tiles": tiles}
        options = {
            "maps": tuple(maps),
            "effects": render_spec.effects,
            "backdrop": render_spec.backdrop,
            "is_fine": self._is_fine,
            "colour_count": len(PALETTE),
            "paints_shapes": "tiles" in reads,
            "cover": "fill",
        }
        self._kernels.append(
            self._picture.read_by(Kernel("compose", extent, reads, {"canvas": canvas}, given, options))
        )
        if self._cover != "fill":  # Its cells are made from the canvas, so that they show no hidden room.
            threads = COVER_CELLS**2, max_shapes
            cells = {"cells": self._scratch("cells", "u32", *threads)}
            averaged = {"shapes": marks["shapes"], "canvas": canvas}
            self._kernels += [
                Kernel("cells", threads, averaged, cells, given, workgroup=(COVER_CELLS**2, 4)),
                Kernel("paint", extent, marks | cells, {"canvas": canvas}, given, {"cover": self._cover}),
            ]

    def _pack(self, name: str, shape: tuple[int, ...], canvas: Array | None) -> Kernel:
        words, maps = ceil_div(math.prod(shape), 4), self._maps(with_mask([name]))
        reads = {"canvas": canvas} if canvas and not maps else maps
        return Kernel(
            "pack",
            threads_for(words),
            reads,
            {"bytes": self._scratch(f"packed {name}", "u32", words)},
            {**self._given, "to_yuv": yuv_from_bgr()},
            {"maps": tuple(maps), "is_fine": self._is_fine, "form": name, "depth": shape[2:] and shape[2]},
            workgroup=(256, 1),
        )


def _shape_table(drawing: Drawing) -> NDArray[np.uint32]:
    """The rows that stages/shapes.wgsl reads."""
    strokes, labels, colours = drawing.strokes, drawing.labels, drawing.people_colours[:256]
    end = FIRST_SHAPE_ROW + 2 * (len(strokes) + len(labels))
    table = np.zeros((end + ceil_div(sum(label.ink.size for label in labels), 16), 4), np.uint32)
    shapes = table[FIRST_SHAPE_ROW:end].view(np.float32).reshape(-1, 8)
    data = table.view(np.uint8).reshape(-1)
    table[0, :2] = len(shapes), drawing.cell_covers
    data.reshape(-1, 4)[4 : 4 + len(colours), :3] = colours
    shapes[: len(strokes), :6], shapes[: len(strokes), 6] = strokes, -1
    first = 16 * end
    for shape, (left, top, ink, colour, _) in zip(shapes[len(strokes) :], labels, strict=True):
        shape[:7] = left, top, left + ink.shape[1] - 1, top + ink.shape[0] - 1, 0, colour, first
        data[first : first + ink.size] = ink.ravel()
        first += ink.size
    return table
