"""`Regions`: many regions as the rows of one array, so that a batch's crops are worked out together."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.pipeline.regions.region import Region, levels_for, map_onto_frame

#: A row for each region, for an input of one size. Columns 0 to 5 are the `Affine` onto the frame, 6 to 9 the
#: letterbox as stages/sample.wgsl reads it, and 10 is `Region.skips_pixels`.
Regions = NDArray[np.float64]

_SNAPPING_BITS = 9
_HALF_PIXEL = np.array([0, 0, 0.5])
_ROUNDING = 1e-7  # pixels, so that a letterbox of exactly half a level's size reads the next level


def table_of(regions: Sequence[Region], size: Extent) -> Regions:
    return np.array([_row_of(region, size) for region in regions], np.float64).reshape(-1, 11)


@lru_cache(256)
def _row_of(region: Region, size: Extent) -> tuple[float, ...]:
    left, top, width, height = region.letterbox or (region.edge, 0, 0, 0)
    return (
        *region.to_source(size),
        left,
        top,
        -width if region.flipped else width,
        height,
        region.skips_pixels,
    )


def maps_of(regions: Regions) -> NDArray[np.float64]:
    """N x 2 x 3: the map from each input onto its frame."""
    return regions[:, :6].reshape(-1, 2, 3)


def around_boxes(
    boxes: Floats, size: Extent, margin: Any, angles: Any = 0.0, flipped: Any = False, *, snaps: bool = False
) -> Regions:
    """The smallest region of the input's shape that holds each box when turned by its angle, times `margin`.

    `snaps` rounds its place, size and angle, each by less than a hundredth of its size. Where each crop
    follows from the one before, the last digits in which two GPUs differ would otherwise grow frame by frame.
    """
    x0, y0, x1, y1 = boxes.T.astype(np.float64)
    # Near a diagonal this is no larger than at a quarter turn, since people do not fill a box's corners.
    traded = (y1 - y0 - x1 + x0) * np.sin(angles) ** 2
    scales = np.maximum((x1 - x0 + traded) / size[0], (y1 - y0 - traded) / size[1])
    scales = margin * np.maximum(scales, 1 / max(size))
    x, y, heights = (x0 + x1 - scales) / 2, (y0 + y1 - scales) / 2, scales * size[1]
    if snaps:
        steps = np.ldexp(1.0, np.frexp(heights)[1] - _SNAPPING_BITS)
        x, y, heights = np.rint(np.array([x, y, heights]) / steps) * steps
        angles = np.rint(angles * 2**_SNAPPING_BITS) / 2**_SNAPPING_BITS
    regions = np.zeros((11, len(boxes)))
    regions[:6] = map_onto_frame(x, y, heights * (size[0] / size[1]), heights, angles, flipped, size)
    return regions.T


def sampling_table(regions: Regions, extents: Sequence[Extent]) -> NDArray[np.float64]:
    """For regions of frames with these sizes, the rows that stages/sample.wgsl reads. Column 7 is left free.

    Each reads the first of its frame's `halvings` from which one bilinear step skips no pixel.
    """
    table = np.empty((len(regions), 12))
    sources, skips = np.array(extents, np.float64), regions[:, 10] > 0
    levels = levels_for(sources, sources / np.hypot(regions[:, :2], regions[:, 3:5]) - _ROUNDING) * ~skips
    rows, scales = table.reshape(-1, 3, 4), (np.ceil(sources / 2 ** levels[:, None]) / sources)[..., None]
    rows[:, :2, :3] = (maps_of(regions) + _HALF_PIXEL) * scales - _HALF_PIXEL
    table[:, 3], table[:, 7], table[:, 8:] = levels, 0, regions[:, 6:10]
    if skips.any():  # These are read at the corner of each of the input's pixels.
        rows[skips, :2, 2] += 0.5 - rows[skips, :2, :2].sum(axis=2) / 2
    return table
