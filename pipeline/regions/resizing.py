"""Smaller copies and regions of a picture, on the CPU. The counterpart of stages/{halve,sample}.wgsl."""

from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np

from vulcam.models.geometry import Affine, Extent
from vulcam.pipeline.frame import Frame, Pixels
from vulcam.pipeline.pixels.colour import bgr_from_yuv
from vulcam.pipeline.pixels.planes import to_bgr, upright
from vulcam.pipeline.regions.region import Edge, halvings, level_for

_LINEAR, _NEAREST = (flag | cv2.WARP_INVERSE_MAP for flag in (cv2.INTER_LINEAR, cv2.INTER_NEAREST))


class Pyramid:
    """A frame at any smaller size. Halving first is anti-aliased, and ten times as fast as INTER_AREA.

    What it returns is upright and BGR, and may share the frame's memory.
    """

    def __init__(self, frame: Frame) -> None:
        self.frame, self.extent = frame, (frame.width, frame.height)
        self._levels: dict[int, Pixels] = {}

    def at(self, extent: Extent) -> Pixels:
        return resized(self.level(level_for(self.extent, extent)), extent)

    def level(self, level: int) -> Pixels:
        """The frame, halved this many times."""
        if level not in self._levels:
            if level < 2:
                self._levels[level] = _halved(self.frame) if level else self.frame.to_bgr()
            else:
                self._levels[level] = resized(self.level(level - 1), halvings(self.extent)[level])
        return self._levels[level]

    def canvas(self) -> Pixels:
        """The whole picture, to draw on. Neither the caller's frame nor a later `level` shows the drawing."""
        pixels = self.level(0)
        del self._levels[0]  # After a change of settings, networks read the frame again.
        return pixels.copy() if np.may_share_memory(pixels, self.frame.planes[0]) else pixels

    def sample(self, row: Sequence[float], size: Extent, padding: int) -> Pixels:
        """One row of a `sampling_table` as a picture. Outside the frame, its grey level is `padding`."""
        left, top, width, height = map(int, row[8:])
        if not width:
            return _warped(self.level(int(row[3])), Affine(*row[:3], *row[4:7]), size, padding, Edge(left))
        content = self.at((abs(width), height))
        if width < 0:
            content, width = cast(Pixels, cv2.flip(content, 1)), -width
        borders = top, size[1] - top - height, left, size[0] - left - width
        return cast(Pixels, cv2.copyMakeBorder(content, *borders, cv2.BORDER_CONSTANT, value=[padding] * 3))


def resized(picture: Pixels, extent: Extent) -> Pixels:
    return picture if picture.shape[1::-1] == extent else cast(Pixels, cv2.resize(picture, extent))


def reduced(picture: Pixels, extent: Extent) -> Pixels:
    """What a pyramid gives, for a picture that is needed at one size only."""
    source = picture.shape[1], picture.shape[0]
    for level in (*halvings(source)[: level_for(source, extent) + 1], extent):
        picture = resized(picture, level)
    return picture


def _halved(frame: Frame) -> Pixels:
    """Convert and turn a quarter of the pixels: chroma is at this size already."""
    height, width = frame.planes[0].shape[:2]
    half = resized(frame.planes[0], ((width + 1) // 2, (height + 1) // 2))
    if frame.format != "bgr":
        half = to_bgr(half, frame.planes[1:], bgr_from_yuv(frame.matrix, frame.full_range))
    return upright(half, frame.orientation.turns, frame.orientation.reflected)


def _warped(picture: Pixels, to_picture: Affine, size: Extent, padding: int, edge: Edge) -> Pixels:
    matrix, (height, width) = np.reshape(to_picture, (2, 3)), picture.shape[:2]
    if edge == Edge.BLENDED:
        return cast(Pixels, cv2.warpAffine(picture, matrix, size, flags=_LINEAR, borderValue=[padding] * 3))
    warped = cv2.warpAffine(picture, matrix, size, flags=_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    corners = [to_picture(x, y) for x in (0, size[0] - 1) for y in (0, size[1] - 1)]
    if edge == Edge.REPEATED or all(0 <= x <= width - 1 and 0 <= y <= height - 1 for x, y in corners):
        return cast(Pixels, warped)
    # A constant border would blend with the picture's last pixels, where a letterbox has a clean edge.
    is_inside = cv2.warpAffine(np.ones((height, width), np.uint8), matrix, size, flags=_NEAREST)
    return cast(Pixels, cv2.copyTo(warped, is_inside, np.full_like(warped, padding)))
