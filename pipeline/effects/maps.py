"""What a frame's mask and label maps are made from, and at which sizes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Detections, Floats
from vulcam.models.geometry import Affine, Extent, at_most
from vulcam.models.vectors import Flags

LABEL_MAPS = ("classes", "parts", "people")


class Grid(NamedTuple):
    """Scores on a grid of cells that covers the frame, as a network gives them."""

    #: Rows x columns x channels: a NumPy array, or an output that `Ops.infer` left on the GPU.
    values: Any
    from_source: Affine  # from the frame's pixels to cells; it may mirror, but not turn
    #: As a mask: whether the values are logits, and which channel is the person.
    is_logits: bool = False
    person: int = 0
    #: As a label map: the label of the first channel.
    first: int = 0

    def from_picture(self, extent: Extent, source: Extent) -> Affine:
        """To cells, from the pixels of a smaller picture of the frame."""
        return Affine.resizing(extent, source).then(self.from_source)


class Resolutions(NamedTuple):
    """The sizes, all covering the frame, at which a mask is worked out."""

    matte: Extent  # of the finished mask and the label maps, before they are stretched over the frame
    field: Extent  # of the network's probabilities, as the guided filter takes them
    coarse: Extent  # of the blurred room, and of the search for motion
    is_guided: bool  # whether the mask's edges are moved onto the picture's
    #: Whether the edge is then worked out for each of the source's pixels, and cleared of the room's colour.
    is_fine: bool = False

    @property
    def inner(self) -> Extent:
        """The size at which the colours just inside people's edges are found."""
        return at_most(self.matte, 256)


@lru_cache(64)
def resolutions_for(source: Extent, seen: int, stride: int, quality: str) -> Resolutions:
    """For a network that sees the frame with a long side of `seen`, and gives a cell for every `stride`."""
    matte = at_most(source, {"plain": seen, "refined": 512, "best": 1024}[quality])
    detail = min(max(4 * seen // stride, 64), 256)  # about four pixels to a cell
    is_guided = quality != "plain"
    return Resolutions(matte, at_most(source, detail) if is_guided else matte, at_most(matte, 128), is_guided)


def resolutions_of_matte(source: Extent, seen: int) -> Resolutions:
    """For a network whose output is a finished matte, with a long side of `seen`."""
    matte = at_most(source, seen)
    return Resolutions(matte, matte, at_most(matte, 128), is_guided=False)


def pixel_boxes(boxes: Floats, source: Extent, extent: Extent) -> NDArray[np.intp]:
    """Boxes of the frame as whole pixels of a smaller picture of it. The far sides are not included."""
    sides = extent * 2
    return np.asarray((boxes * np.divide(sides, source * 2) + 0.5).clip(0, sides), np.intp)


@dataclass
class Maps:
    """The models fill in the grids, and the stream the rest."""

    resolutions: Resolutions
    mask: list[Grid] = field(default_factory=list)  # their probabilities are averaged
    labels: dict[str, Grid] = field(default_factory=dict)  # a pixel gets its strongest channel
    threshold: float = 0.5  # the probability that lands on 128
    #: The new mask's share where nothing moves: 1 forgets the past. None: the mask is not remembered.
    renewal: float | None = None
    #: N x (x0, y0, x1, y1) in the frame's pixels: the finished mask is 0 outside them. None: it is unguarded.
    guard: Floats | None = None
    #: Where the strongest channel of this is the first, the mask and the label maps are 0. None keeps all.
    kept: Grid | None = None
    #: If the model knows whose each pixel is: gives a channel for nobody, and then one for each person.
    ownership: Callable[[Detections], Grid] | None = None


def covered(boxes: Floats, source: Extent, shape: tuple[int, ...]) -> Flags:
    """Which pixels of a smaller picture of the frame lie in any of the boxes."""
    inside = np.zeros(shape, bool)
    for x0, y0, x1, y1 in pixel_boxes(boxes, source, (shape[1], shape[0])).tolist():
        inside[y0:y1, x0:x1] = True
    return inside
