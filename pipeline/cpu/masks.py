"""From the network's grids to a mask and label maps, at the size of the matte."""

from functools import lru_cache
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats
from vulcam.models.geometry import Extent
from vulcam.pipeline.effects import constants
from vulcam.pipeline.effects.maps import Grid
from vulcam.pipeline.frame import Pixels


def probability(grid: Grid, extent: Extent, source: Extent) -> Floats:
    """That each pixel is a person. Where the network failed, it is not."""
    person = slice(grid.person, grid.person + 1)
    values = grid.values if grid.is_logits else grid.values[..., person]
    scores = _sampled(grid._replace(values=np.where(np.isfinite(values), values, np.nan)), extent, source)
    if not grid.is_logits:
        chance = scores[..., 0]
    elif scores.shape[2] > 1:
        chance = 1 / np.exp(scores - scores[..., person]).sum(axis=2)
    else:
        chance = 1 / (1 + np.exp(-scores[..., 0]))
    return np.asarray(np.fmin(np.fmax(chance, 0), 1))


def guided(chance: Floats, colours: Pixels, guide: Pixels) -> tuple[Floats, list[Floats]]:
    """The fast guided filter of He and Sun (2015), which moves a mask's edges onto the picture's.

    In each window of the small picture `colours`, fit the probability as a linear function of colour.
    Then apply the averaged fits to the larger picture `guide`. Those fits' slopes are returned too.
    """
    # Centred, so that squares keep their precision in f32.
    b, g, r = planes = [plane.astype(np.float32) - 128 for plane in cv2.split(colours)]
    mean_b, mean_g, mean_r = means = [_window_mean(plane) for plane in planes]
    mean = _window_mean(chance)
    pb, pg, pr = (_window_mean(x * chance) - m * mean for x, m in zip(planes, means, strict=True))
    bb, gg, rr = (
        _window_mean(x * x) - m * m + constants.GUIDE_EPSILON for x, m in zip(planes, means, strict=True)
    )
    bg, br = _window_mean(b * g) - mean_b * mean_g, _window_mean(b * r) - mean_b * mean_r
    gr = _window_mean(g * r) - mean_g * mean_r
    # Solve the symmetric 3 x 3 system by elimination, which stays exact enough where the picture is grey.
    g_by_b, r_by_b = bg / bb, br / bb
    gg, gr, pg = gg - g_by_b * bg, gr - g_by_b * br, pg - g_by_b * pb
    r_by_g = gr / gg
    slope_r = (pr - r_by_b * pb - r_by_g * pg) / (rr - r_by_b * br - r_by_g * gr)
    slope_g = pg / gg - r_by_g * slope_r
    slope_b = pb / bb - g_by_b * slope_g - r_by_b * slope_r
    level = mean - slope_b * (mean_b + 128) - slope_g * (mean_g + 128) - slope_r * (mean_r + 128)
    extent = guide.shape[1::-1]
    result = cast(Floats, cv2.resize(_window_mean(level), extent))
    slopes = [_window_mean(slope) for slope in (slope_b, slope_g, slope_r)]
    for slope, plane in zip(slopes, cv2.split(guide), strict=True):
        cv2.accumulateProduct(cv2.resize(slope, extent), plane.astype(np.float32), result)
    return result.clip(0, 1, out=result), slopes


def _window_mean(plane: NDArray[Any], radius: int = constants.GUIDE_RADIUS) -> Floats:
    return cast(Floats, cv2.blur(plane, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REPLICATE))


class MaskAverage:
    """Averages a mask over time, but only where the picture is still, so that motion leaves no trail."""

    def __init__(self) -> None:
        self._past: tuple[Floats, Floats, Pixels | None] | None = None

    def steady(self, chance: Floats, coarse: Pixels, guide: Pixels | None, renewal: float) -> Floats:
        """`guide` is the frame at the mask's size, if the mask has been fitted to it."""
        colours = coarse.astype(np.float32)
        if self._past is not None:
            old_chance, old_colours, old_guide = self._past
            if guide is not None and old_guide is not None:
                chance = _resisted(chance, old_chance, cv2.absdiff(guide, old_guide))
            # The old colours are averaged as the mask is, so a slow drift adds up until it counts.
            change = np.abs(_window_mean(colours - old_colours, constants.MOTION_RADIUS))
            motion = np.maximum(np.maximum(change[..., 0], change[..., 1]), change[..., 2])
            share = _ramp(motion, constants.MOTION_LEVELS, renewal)
            colours = old_colours + share[..., None] * (colours - old_colours)
            step = chance - old_chance
            jump = _ramp(np.abs(step), constants.MASK_JUMP, renewal)
            step *= np.maximum(jump, cv2.resize(share, chance.shape[::-1]), out=jump)
            chance = np.add(step, old_chance, out=step)
        self._past = chance, colours, None if guide is None else guide.copy()
        return chance


_INERTIAS = np.interp(range(256), constants.INERTIA_LEVELS, (constants.MASK_INERTIA, 0)).astype(np.float32)


def _resisted(chance: Floats, old_chance: Floats, colour_change: NDArray[Any]) -> Floats:
    blue, green, red = cv2.split(colour_change)
    inertia = cv2.LUT(cv2.max(cv2.max(blue, green), red), _INERTIAS)
    weight = cv2.exp((old_chance - chance) * inertia) * chance
    return cast(Floats, weight / (weight + (1 - chance)))


def _ramp(values: Floats, between: tuple[float, float], least: float) -> Floats:
    """Overwrites `values`."""
    values -= between[0]
    values *= 1 / (between[1] - between[0])
    return values.clip(least, 1, out=values)


def levels(chance: Floats, threshold: float) -> Pixels:
    """0..255, with the odds scaled so that `threshold` lands on 128."""
    odds = (1 - threshold) / threshold
    total = chance * (odds - 1)
    total += 1
    return cast(Pixels, cv2.divide(chance, total, scale=constants.MASK_SCALE * odds, dtype=cv2.CV_8U))


def guarded(matte: Pixels, boxes: NDArray[np.intp]) -> Pixels:
    """The matte inside the boxes, and 0 elsewhere."""
    kept = np.zeros_like(matte)
    for x0, y0, x1, y1 in boxes.tolist():
        kept[y0:y1, x0:x1] = matte[y0:y1, x0:x1]
    return kept


def labels(grid: Grid, extent: Extent, source: Extent) -> Pixels:
    """The strongest channel at each pixel. Labels themselves are never interpolated."""
    return np.asarray(_sampled(grid, extent, source).argmax(axis=2) + grid.first, np.uint8)


def _sampled(grid: Grid, extent: Extent, source: Extent) -> Floats:
    """Read a grid bilinearly at every pixel of a picture that covers the frame."""
    values: Floats = grid.values
    x_scale, _, left, _, y_scale, top = grid.from_picture(extent, source)
    for axis, scale, offset in ((1, x_scale, left), (0, y_scale, top)):
        before, after, weight = _taps(scale, offset, extent[1 - axis], values.shape[axis])
        first, values = values.take(before, axis), values.take(after, axis)
        values -= first
        values *= weight[:, None] if axis else weight[:, None, None]
        values += first
    return values


@lru_cache(64)
def _taps(
    scale: float, offset: float, count: int, cells: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    position = np.clip(np.arange(count) * scale + offset, 0, cells - 1)
    before = position.astype(np.intp)
    return before, np.minimum(before + 1, cells - 1), (position - before).astype(np.float32)
