"""Comparing rows of arrays in pairs, within groups such as frames and without a loop over the groups."""

import numpy as np
from numpy.typing import NDArray

from vulcam.models.detections import Floats

Rows = NDArray[np.intp]


def pairs_in_groups(first: Rows, second: Rows) -> tuple[Rows, Rows]:
    """Every row of `first` with every row of `second` that holds the same number, such as a frame's."""
    order = second.argsort(kind="stable")
    rows, places = _spans(*(second[order].searchsorted(first, side) for side in ("left", "right")))
    return rows, order[places]


def _spans(starts: Rows, stops: Rows) -> tuple[Rows, Rows]:
    """All the numbers from each start up to its stop, each with the row of its span."""
    counts = stops - starts
    rows = np.arange(len(starts)).repeat(counts)
    return rows, np.arange(len(rows)) + (stops - counts.cumsum())[rows]


def shared_areas(first: Floats, second: Floats) -> Floats:
    """The area that each of the first boxes shares with the one in the same row of the second."""
    sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    return np.asarray(np.maximum(sides, 0).prod(axis=1))
