"""Reading a network's output grids, each held as H x W x C. The twin of stages/{cells,sampling}.wgsl."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.models.card import Card
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.geometry import Affine, Extent, View
from vulcam.pipeline.poses.people import Points

Indices = NDArray[np.intp]


def as_grid(output: NDArray[Any], card: Card) -> Floats:
    if output.ndim == 3:  # a mask without its channel axis
        grid = output[0, ..., None]
    else:
        grid = output[0] if card.layout == "nhwc" else output[0].transpose(1, 2, 0)
    return np.ascontiguousarray(grid, np.float32)


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits)))


def vectors(grid: Floats) -> Points:
    """Cells x C / 2, from channels that hold every y and then every x."""
    y, x = grid.reshape(-1, 2, grid.shape[2] // 2).transpose(1, 0, 2)
    result = np.empty(x.shape, np.complex64)
    result.real, result.imag = x, y
    return result


class Cells:
    """Where a grid's cells, numbered row by row, lie in network pixels."""

    def __init__(self, view: View, height: int, width: int) -> None:
        self.height, self.width = height, width
        to_network = view.network_from_grid((width, height))
        self.stride = to_network.scale[0]
        self._to_grid = to_network.inverse().then(Affine(offset=(0.5, 0.5)))  # halves round up
        (x_scale, y_scale), (left, top) = to_network.scale, to_network.offset
        x, y = np.arange(width) * x_scale + left, np.arange(height)[:, None] * y_scale + top
        self._places = (x + 1j * y).reshape(-1, 1).astype(np.complex64)

    def nearest(self, points: Points) -> Indices:
        columns, rows = self.coordinates(points)
        return np.asarray(rows * self.width + columns)

    def coordinates(self, points: Points) -> tuple[Indices, Indices]:
        (x_scale, y_scale), (left, top) = self._to_grid.scale, self._to_grid.offset
        # Unlike clip, fmax and fmin turn NaN into a number.
        columns = np.fmin(np.fmax(points.real * x_scale + left, 0), self.width - 1)
        rows = np.fmin(np.fmax(points.imag * y_scale + top, 0), self.height - 1)
        return columns.astype(np.intp), rows.astype(np.intp)

    def targets(self, offsets: Floats) -> Points:
        """Cells x keypoints: the place that each offset points to."""
        return vectors(offsets) + self._places


cells_of = lru_cache(64)(Cells)


def sampled(grid: Floats, view: View, extent: Extent) -> Floats:
    """Read a grid bilinearly at every pixel of a picture that covers the source."""
    to_grid = view.grid_from(extent, (grid.shape[1], grid.shape[0]))
    for axis in (1, 0):
        before, after, weight = _taps(
            to_grid.scale[1 - axis], to_grid.offset[1 - axis], extent[1 - axis], grid.shape[axis]
        )
        first, grid = grid.take(before, axis), grid.take(after, axis)
        grid -= first
        grid *= weight[:, None] if axis else weight[:, None, None]
        grid += first
    return grid


@lru_cache(64)
def _taps(scale: float, offset: float, count: int, cells: int) -> tuple[Indices, Indices, Floats]:
    position = np.clip(np.arange(count) * scale + offset, 0, cells - 1)
    before = position.astype(np.intp)
    return before, np.minimum(before + 1, cells - 1), (position - before).astype(np.float32)
