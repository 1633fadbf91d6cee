"""The pipeline's `Ops` in NumPy and OpenCV. They are also the oracle for the shaders' tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import cv2
import numpy as np

from vulcam.models.geometry import Extent
from vulcam.pipeline.cpu import effects, masks
from vulcam.pipeline.cpu.edges import FineEdge
from vulcam.pipeline.cpu.inference import start_inference
from vulcam.pipeline.effects.drawing import Drawing
from vulcam.pipeline.effects.maps import LABEL_MAPS, Maps, pixel_boxes
from vulcam.pipeline.frame import Frame, Pixels
from vulcam.pipeline.inference.ops import Inference, Run, Schedule
from vulcam.pipeline.pixels.planes import to_i420
from vulcam.pipeline.regions.resizing import Pyramid, reduced, resized


@dataclass(eq=False)
class CpuPicture:
    ops: "CpuOps"
    pyramid: Pyramid
    extent: Extent

    def release(self) -> None:
        """Its arrays are simply freed."""


class CpuOps:
    def __init__(self) -> None:
        self._average = masks.MaskAverage()
        self._maps: dict[str, Pixels] = {}  # at the matte's size
        self._coarse: Pixels | None = None
        self._edge: FineEdge | None = None

    def upload(self, frame: Frame, *, is_reused: bool) -> CpuPicture:
        frame = frame.in_8_bits()
        if is_reused:
            frame = replace(frame, planes=tuple(plane.copy() for plane in frame.planes))
        return CpuPicture(self, Pyramid(frame), (frame.width, frame.height))

    def gather(self, pictures: Sequence[CpuPicture]) -> None:
        """Each is read where it lies."""

    def close(self) -> None:
        """It holds nothing that another stream could use."""

    def infer(self, run: Run, batch: int, schedule: Schedule) -> Inference:
        return start_inference(run, batch, schedule)

    # An overflow is a saturated sigmoid, and NaN from a failed network is dealt with where it matters.
    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def paste(self, picture: CpuPicture, maps: Maps) -> None:
        matte, field, coarse, is_guided, is_fine = maps.resolutions
        self._edge, slopes = None, None
        self._maps = {name: masks.labels(grid, matte, picture.extent) for name, grid in maps.labels.items()}
        kept = masks.labels(maps.kept, matte, picture.extent) if maps.kept else None
        if kept is not None:
            self._maps = {name: labels * kept for name, labels in self._maps.items()}
        if not maps.mask:
            return
        chances = [masks.probability(grid, field, picture.extent) for grid in maps.mask]
        chance = chances[0] if len(chances) == 1 else np.mean(chances, axis=0)
        guide = picture.pyramid.at(matte)
        self._coarse = reduced(guide, coarse).copy()
        if is_guided:
            chance, slopes = masks.guided(chance, reduced(guide, field), guide)
        if maps.renewal is not None:
            self._average = masks.MaskAverage() if maps.renewal >= 1 else self._average
            chance = self._average.steady(chance, self._coarse, guide if is_guided else None, maps.renewal)
        self._maps["mask"] = masks.levels(chance, maps.threshold)
        if maps.guard is not None:
            self._maps["mask"] = masks.guarded(
                self._maps["mask"], pixel_boxes(maps.guard, picture.extent, matte)
            )
        if kept is not None:
            self._maps["mask"] *= kept
        if is_fine:
            self._edge = FineEdge(picture.pyramid, self._maps["mask"], guide, slopes, maps.resolutions.inner)

    def draw(self, picture: CpuPicture, drawing: Drawing) -> Callable[[], dict[str, Any]]:
        render_spec = drawing.render_spec
        maps = self._stretched(render_spec.maps_used, picture.extent, render_spec.mirror)
        results = {name: maps[name] for name in render_spec.maps}
        if render_spec.pictures:
            canvas = self._compose(picture, drawing, maps)
            if render_spec.pictures != ("i420",):
                results["rendered"] = canvas
            if "i420" in render_spec.pictures:
                results["i420"] = to_i420(np.ascontiguousarray(canvas[..., :3]))
        return lambda: results

    def _stretched(self, names: Sequence[str], extent: Extent, mirror: bool) -> dict[str, Pixels]:
        maps: dict[str, Any] = {}
        for name in names:
            method = cv2.INTER_LINEAR if name == "mask" else cv2.INTER_NEAREST_EXACT
            if name == "mask" and self._edge:
                maps[name] = _mirrored(self._edge.mask, mirror)
                continue
            maps[name] = cv2.resize(_mirrored(self._maps[name], mirror), extent, interpolation=method)
            if name in ("parts", "people"):
                maps[name] *= maps["mask"] >= 128
        return maps

    def _compose(self, picture: CpuPicture, drawing: Drawing, maps: dict[str, Pixels]) -> Pixels:
        render_spec, levels = drawing.render_spec, drawing.blur_style.opaque_levels
        pixels = (
            self._edge.cleared_picture() if self._edge and render_spec.backdrop else picture.pyramid.level(0)
        )
        canvas = frame = _mirrored(pixels, render_spec.mirror)
        if render_spec.backdrop == "transparent":
            canvas = effects.cut_out(frame, maps["mask"], levels)
        elif drawing.background is not None:
            effects.lay_over(canvas := drawing.background.copy(), frame, maps["mask"], levels)
        elif render_spec.backdrop:
            assert self._coarse is not None
            room = _mirrored(
                effects.blurred_room(self._coarse, self._maps["mask"], drawing.blur_style), render_spec.mirror
            )
            effects.lay_over(canvas := resized(room, picture.extent), frame, maps["mask"], levels)
        elif not render_spec.mirror:  # A mirrored one is a copy already.
            canvas = picture.pyramid.canvas()
        for name in render_spec.effects:
            if name in ("mask", *LABEL_MAPS):
                effects.tint(canvas, name, maps[name], drawing.people_colours)
        effects.draw_shapes(canvas, drawing)
        return canvas


def _mirrored(picture: Pixels, mirror: bool) -> Pixels:
    return cast(Pixels, cv2.flip(picture, 1)) if mirror else picture
