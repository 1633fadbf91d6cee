"""`Thumbnail`: a few thousand of a frame's pixels, taken on the host, and so the same for every backend."""

from functools import cached_property
from math import ceil, sqrt

import numpy as np

from vulcam.models.detections import Floats
from vulcam.models.vectors import Flags
from vulcam.pipeline.frame import Frame
from vulcam.pipeline.pixels.colour import bgr_from_yuv

_CHANGED_LEVELS = 14  # by which a thumbnail's pixel must differ, to be more than noise
_LONG_SIDE = 96  # at most
# Where a box's colours are read, as shares of its width and height: three places in each of four bands.
BANDS = 4
_PLACES = np.array([(x, y) for y in (0.25, 0.4, 0.6, 0.75) for x in (0.38, 0.5, 0.62)], np.float32)
_BAND_MEANS = np.eye(BANDS, dtype=np.float32).repeat(3, axis=1) / 3
_FROM_CORNERS = np.array(
    [row for x, y in _PLACES for row in ((1 - x, 0, x, 0), (0, 1 - y, 0, y))], np.float32
).T


class Thumbnail:
    """Every `step`th pixel of every `step`th row, upright. Averaging would have to read the whole frame."""

    def __init__(self, frame: Frame) -> None:
        half = ceil(max(frame.planes[0].shape[:2]) / _LONG_SIDE / 2)
        self.step = 2 * half  # even, so that it also lands on the samples of halved chroma planes
        first = half // 2 if min(frame.planes[0].shape[:2]) > half else 0
        whole, halved = slice(2 * first, None, self.step), slice(first, None, half)
        if frame.format == "bgr":
            sampled = frame.planes[0][whole, whole]
            channels = [sampled[..., channel] for channel in range(3)]
        else:
            chroma = [plane[halved, halved] for plane in frame.planes[1:]]
            chroma = chroma if frame.format == "i420" else [chroma[0][..., 0], chroma[0][..., 1]]
            channels = [frame.planes[0][whole, whole], *chroma]
        planes = np.array(channels)
        if frame.table:
            planes = frame.table.nearest(planes)
        if frame.orientation.turns:
            planes = np.rot90(planes, -frame.orientation.turns, (1, 2))
        #: B, G and R, or Y, U and V, as the frame has them.
        self.planes = planes[..., ::-1] if frame.orientation.reflected else planes
        self._to_bgr = None if frame.format == "bgr" else bgr_from_yuv(frame.matrix, frame.full_range)
        #: Luma, or green, which is most of it.
        self.grey: Floats = self.planes[int(frame.format == "bgr")].astype(np.float32)

    @cached_property
    def contrast(self) -> float:
        """The standard deviation of `grey`."""
        values = self.grey.ravel()[::7]
        centred = values - values.sum() / len(values)
        return sqrt(centred @ centred / len(values))

    def colours(self, boxes: Floats) -> Floats:
        """For each box, the mean B, G and R of each band from top to bottom, in one row."""
        places = (boxes @ _FROM_CORNERS / self.step).astype(np.intp)
        cells = np.ravel_multi_index((places[:, 1::2], places[:, ::2]), self.grey.shape, mode="clip")
        colours = _BAND_MEANS @ self.planes.reshape(3, -1).T[cells]
        if self._to_bgr is not None:
            colours = colours @ self._to_bgr[:, :3].T + self._to_bgr[:, 3]
        return np.asarray(colours, np.float32).reshape(len(boxes), 3 * BANDS)


def differs(now: Floats, then: Floats) -> Flags:
    """Where two thumbnails' `grey` differ. A pixel that is NaN in either does not."""
    return np.asarray(np.abs(now - then) > _CHANGED_LEVELS)


def planes_of(thumbnail: Thumbnail) -> Floats:
    """3 x rows x columns, as numbers that can be subtracted."""
    return thumbnail.planes.astype(np.float32)


def recoloured(now: Floats, then: Floats) -> Flags:
    """Where two thumbnails differ in any of their planes."""
    return np.asarray(differs(now, then).any(axis=0))
