"""Reading PoseNet's output grids (rows x columns x channels). The counterpart of posenet/cells.wgsl."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats, Points
from vulcam.models.geometry import Affine

Indices = NDArray[np.intp]


def vectors(grid: Floats) -> Points:
    """Cells x C / 2, from channels that hold every y and then every x."""
    y, x = grid.reshape(-1, 2, grid.shape[2] // 2).transpose(1, 0, 2)
    result = np.empty(x.shape, np.complex64)
    result.real, result.imag = x, y
    return result


class Cells:
    """Where a grid's cells, numbered row by row, lie in network pixels."""

    def __init__(self, to_network: Affine, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.stride = to_network.xx
        self._to_grid = to_network.inverse().then(Affine(x0=0.5, y0=0.5))  # halves round up
        x = np.arange(width) * to_network.xx + to_network.x0
        y = np.arange(height)[:, None] * to_network.yy + to_network.y0
        self._places = (x + 1j * y).reshape(-1, 1).astype(np.complex64)

    def nearest(self, points: Points) -> Indices:
        columns, rows = self.coordinates(points)
        return np.asarray(rows * self.width + columns)

    def coordinates(self, points: Points) -> tuple[Indices, Indices]:
        x_scale, _, left, _, y_scale, top = self._to_grid
        # Unlike clip, fmax and fmin turn NaN into a number.
        columns = np.fmin(np.fmax(points.real * x_scale + left, 0), self.width - 1)
        rows = np.fmin(np.fmax(points.imag * y_scale + top, 0), self.height - 1)
        return columns.astype(np.intp), rows.astype(np.intp)

    def targets(self, offsets: Floats) -> Points:
        """Cells x keypoints: the place that each offset points to."""
        return vectors(offsets) + self._places


cells_of = lru_cache(64)(Cells)
