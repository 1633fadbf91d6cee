"""`Region`: the part of a frame that fills a network's input."""

from enum import IntEnum
from functools import lru_cache
from math import cos, frexp, sin
from typing import NamedTuple

from vulcam.models.card import Fit
from vulcam.models.geometry import Affine, Extent, centred, fitted

# A frame is halved only while its long side is at least this: nothing is read at less than half of it.
_SMALLEST_HALVED = 64
_SNAPPING_BITS = 9


class Letterbox(NamedTuple):
    """Where the whole frame lies in an input, in whole pixels."""

    left: int
    top: int
    width: int
    height: int


class Edge(IntEnum):
    """What a region shows where the frame ends. stages/sample.wgsl knows these numbers."""

    CLEAN = 0  # padding
    REPEATED = 1  # the frame's outermost pixels, without end
    BLENDED = 2  # padding, into which those pixels fade over one pixel's width


class Region(NamedTuple):
    """A rotated rectangle, in pixels of the upright frame. What lies outside the frame is padding."""

    x: float  # of its centre
    y: float
    width: float
    height: float
    angle: float = 0.0  # radians, clockwise on the screen
    flipped: bool = False  # the network sees its mirror image
    letterbox: Letterbox | None = None  # set where the region holds the whole frame, which is quicker to read
    edge: Edge = Edge.CLEAN  # without a letterbox
    #: Read as MediaPipe does: the full-size frame alone, at the corner of each of the input's pixels.
    skips_pixels: bool = False

    def to_source(self, size: Extent) -> Affine:
        """From pixels of a network's input to pixels of the frame."""
        across, down = self.width / size[0] * (-1 if self.flipped else 1), self.height / size[1]
        turn_x, turn_y = cos(self.angle), sin(self.angle)
        xx, xy, yx, yy = across * turn_x, -down * turn_y, across * turn_y, down * turn_x
        x, y = (size[0] - 1) / 2, (size[1] - 1) / 2
        return Affine(xx, xy, self.x - xx * x - xy * y, yx, yy, self.y - yx * x - yy * y)

    def reading(self, source: Extent, size: Extent) -> tuple[int, Affine]:
        """Which of the frame's `halvings` to read, so that no pixel is skipped, and the map onto it."""
        if self.skips_pixels:
            return 0, self.to_source(size).between_corners()
        levels = halvings(source)
        if self.letterbox:
            level = level_for(source, self.letterbox[2:])
        else:
            level = level_for(source, (source[0] * size[0] / self.width, source[1] * size[1] / self.height))
        return level, self.to_source(size).then(Affine.resizing(source, levels[level]))


def whole_frame(source: Extent, size: Extent, fit: Fit = "stretch", flipped: bool = False) -> Region:
    """The region that puts all of the frame into an input of this size."""
    content = size if fit == "stretch" else fitted(source, size)
    left, top = centred(content, size) if fit == "centre" else (0, 0)
    x, y = Affine.resizing(content, source)((size[0] - 1) / 2 - left, (size[1] - 1) / 2 - top)
    width, height = size[0] * source[0] / content[0], size[1] * source[1] / content[1]
    return Region(
        source[0] - 1 - x if flipped else x, y, width, height, 0, flipped, Letterbox(left, top, *content)
    )


def around_box(
    box: list[float], size: Extent, margin: float, angle: float = 0.0, flipped: bool = False
) -> Region:
    """The smallest region of the input's shape that holds the box when turned by `angle`, times `margin`."""
    x0, y0, x1, y1 = box
    # Near a diagonal this is no larger than at a quarter turn, since people do not fill a box's corners.
    lying = sin(angle) ** 2
    width, height = (x1 - x0) * (1 - lying) + (y1 - y0) * lying, (y1 - y0) * (1 - lying) + (x1 - x0) * lying
    scale = margin * max(width / size[0], height / size[1], 1 / max(size))
    x, y = (x0 + x1 - scale) / 2, (y0 + y1 - scale) / 2
    return Region(x, y, scale * size[0], scale * size[1], angle, flipped)


def snapped(region: Region) -> Region:
    """With its place, size and angle rounded, each by less than a hundredth of its size.

    In a stream each crop follows from the one before, so the last digits in which two GPUs, or two sizes of
    batch, differ would otherwise grow from frame to frame.
    """
    step, turn = 2.0 ** (frexp(region.height)[1] - _SNAPPING_BITS), 2.0**-_SNAPPING_BITS
    x, y, height = (round(value / step) * step for value in (region.x, region.y, region.height))
    width, angle = height * region.width / region.height, round(region.angle / turn) * turn
    return Region(x, y, width, height, angle, *region[5:])


def square(box: list[float], angle: float = 0.0) -> Region:
    """The smallest square that holds the box, turned about its middle."""
    x0, y0, x1, y1 = box
    side = max(x1 - x0, y1 - y0, 1)
    return Region((x0 + x1 - 1) / 2, (y0 + y1 - 1) / 2, side, side, angle)


@lru_cache(64)
def halvings(source: Extent) -> tuple[Extent, ...]:
    """The frame's size, and that of each halved copy. Reading a halved copy is what avoids aliasing."""
    levels = [source]
    while max(levels[-1]) >= _SMALLEST_HALVED:
        levels.append(((levels[-1][0] + 1) // 2, (levels[-1][1] + 1) // 2))
    return tuple(levels)


def level_for(source: Extent, target: tuple[float, float]) -> int:
    """The first of the `halvings` from which one bilinear step reaches `target` without skipping pixels."""
    levels = halvings(source)
    for level, (width, height) in enumerate(levels):
        if width < 2 * target[0] or height < 2 * target[1]:
            return level
    return len(levels) - 1
