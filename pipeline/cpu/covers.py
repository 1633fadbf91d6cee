"""Covers that are made of cells. The counterpart of stages/cells.wgsl and stages/painting.wgsl."""

import cv2
import numpy as np

from vulcam.models.detections import Floats
from vulcam.pipeline.effects.constants import CELL_SAMPLES, COVER_CELLS, COVER_DEVIATION
from vulcam.pipeline.frame import Pixels

_SAMPLES = COVER_CELLS * CELL_SAMPLES  # along a cover's side


def draw_covers(canvas: Pixels, discs: Floats, style: str) -> None:
    """N x (x, y, radius). All cells are taken from the canvas before any cover is drawn."""
    corners, sides = np.floor(discs[:, :2] - discs[:, 2:]).astype(int), (2 * discs[:, 2]).astype(int) + 3
    squares = [(left, top, side) for (left, top), side in zip(corners.tolist(), sides.tolist(), strict=True)]
    colours = [_cells(canvas, *square) for square in squares]
    for (x, y, radius), (left, top, side), cells in zip(discs, squares, colours, strict=True):
        columns, rows = (
            np.arange(max(first, 0), min(first + side, length))
            for first, length in ((left, canvas.shape[1]), (top, len(canvas)))
        )
        if len(columns) and len(rows):
            across = _weights(columns - left, side, style) @ cells
            paint = _weights(rows - top, side, style) @ across.reshape(COVER_CELLS, -1)
            gaps = np.sqrt((columns - x) ** 2 + (rows[:, None] - y) ** 2, dtype=np.float32)
            share = np.clip(radius + 0.5 - gaps, 0, 1)
            place = canvas[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            place[:] = cv2.blendLinear(
                cv2.convertScaleAbs(paint).reshape(place.shape), place, share, 1 - share
            )


def _cells(canvas: Pixels, left: int, top: int, side: int) -> Floats:
    """The mean colour of a grid of pixels in each cell. Beyond the picture, its outermost pixels stand in."""
    steps = (2 * np.arange(_SAMPLES) + 1) * side // (2 * _SAMPLES)
    samples = canvas[
        (top + steps).clip(0, len(canvas) - 1)[:, None], (left + steps).clip(0, canvas.shape[1] - 1)
    ]
    cells = cv2.resize(samples, (COVER_CELLS, COVER_CELLS), interpolation=cv2.INTER_AREA).astype(np.float32)
    cells[..., 3:] = 255
    return np.asarray(cells)


def _weights(pixels: np.ndarray, side: int, style: str) -> Floats:
    """How much each of a row of cells counts, at so many pixels into a square of this side."""
    cells = np.arange(COVER_CELLS)
    if style == "pixelate":
        return np.asarray((pixels * COVER_CELLS // side)[:, None] == cells, np.float32)
    gaps = ((pixels + 0.5) * COVER_CELLS / side - 0.5)[:, None] - cells
    weights = np.exp(-0.5 * (gaps / COVER_DEVIATION) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
