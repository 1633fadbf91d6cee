"""`Region`: the part of a frame that fills a network's input. `table.py` has many of them as one array."""

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vulcam.models.card import Fit
from vulcam.models.geometry import Affine, Extent, centred, fitted
from vulcam.pipeline.frame import MAX_SIDE

# A frame is halved only while its long side is at least this: nothing is read at less than half of it.
_SMALLEST_HALVED = 64
_SHRINKS = 2.0 ** np.arange(MAX_SIDE.bit_length())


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
        return _to_source(self, size)


@lru_cache(256)
def _to_source(region: Region, size: Extent) -> Affine:
    return Affine(*map(float, map_onto_frame(*region[:6], size)))


def map_onto_frame(
    x: Any, y: Any, width: Any, height: Any, angle: Any, flipped: Any, size: Extent
) -> tuple[Any, ...]:
    """The six numbers of an `Affine` from an input to the frame, for one region or for arrays of them."""
    across, down = width / size[0] * (1 - 2 * flipped), height / size[1]
    turn_x, turn_y = np.cos(angle), np.sin(angle)
    xx, xy, yx, yy = across * turn_x, -down * turn_y, across * turn_y, down * turn_x
    middle_x, middle_y = (size[0] - 1) / 2, (size[1] - 1) / 2
    return xx, xy, x - xx * middle_x - xy * middle_y, yx, yy, y - yx * middle_x - yy * middle_y


def whole_frame(source: Extent, size: Extent, fit: Fit = "stretch", flipped: bool = False) -> Region:
    """The region that puts all of the frame into an input of this size."""
    content = size if fit == "stretch" else fitted(source, size)
    left, top = centred(content, size) if fit == "centre" else (0, 0)
    x, y = Affine.resizing(content, source)((size[0] - 1) / 2 - left, (size[1] - 1) / 2 - top)
    width, height = size[0] * source[0] / content[0], size[1] * source[1] / content[1]
    return Region(
        source[0] - 1 - x if flipped else x, y, width, height, 0, flipped, Letterbox(left, top, *content)
    )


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


def levels_for(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For rows of sizes: the first of the `halvings` from which one bilinear step skips no pixel."""
    widths, heights = np.ceil(sources.T[..., None] / _SHRINKS)
    is_reached = (widths < 2 * targets[:, :1]) | (heights < 2 * targets[:, 1:])
    return np.asarray((is_reached | (np.maximum(widths, heights) < _SMALLEST_HALVED)).argmax(axis=1))


@lru_cache(256)
def level_for(source: Extent, target: Extent) -> int:
    return int(levels_for(np.array([source]), np.array([target]))[0])
