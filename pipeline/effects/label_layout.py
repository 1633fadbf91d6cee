"""Places labels so that none covers another."""

import numpy as np
from numpy.typing import NDArray

from vulcam.models.geometry import Extent

_GAP = 1  # pixels between two labels
_REACH = 4  # how far a label may be moved, in its own heights
# What a pixel's move costs, towards the lower and the higher coordinate. Labels that want the very same place
# are common, as for two knees seen from the side. Equal costs would send them a new way in every frame.
_COSTS_ACROSS, _COSTS_DOWN = (2.5, 1.5), (3.0, 1.0)


class LabelLayout:
    """Gives each label the free place that is nearest to its own. Earlier labels stay where they are."""

    def __init__(self, extent: Extent, count: int) -> None:
        self._extent = extent
        # For each label and axis, where it starts and stops.
        self._taken: NDArray[np.int_] = np.empty((count, 2, 2), np.int_)
        self._count = 0

    def place(self, corner: tuple[int, int], size: tuple[int, int]) -> tuple[int, int] | None:
        """The top left corner for a label of this width and height. None if nothing near is free."""
        last = [max(side - own, 0) for side, own in zip(self._extent, size, strict=True)]
        left, top = (min(max(wanted, 0), most) for wanted, most in zip(corner, last, strict=True))
        # For each axis, how far this label would have to move to be just before and just after each other.
        moves: NDArray[np.int_] = self._taken[: self._count] - (
            (left + size[0] + _GAP, left - _GAP),
            (top + size[1] + _GAP, top - _GAP),
        )
        reach = _REACH * size[1]
        moves = moves[((moves[..., 0] < reach) & (moves[..., 1] > -reach)).all(axis=1)]
        if ((moves[..., 0] < 0) & (moves[..., 1] > 0)).all(axis=1).any():
            across, meets_across = _choices(moves[:, 0], max(-left, -reach), min(last[0] - left, reach))
            down, meets_down = _choices(moves[:, 1], max(-top, -reach), min(last[1] - top, reach))
            costs = np.hypot(_cost(across, _COSTS_ACROSS)[:, None], _cost(down, _COSTS_DOWN))
            costs[meets_across @ meets_down.T] = np.inf
            column, row = np.unravel_index(costs.argmin(), costs.shape)
            if costs[column, row] == np.inf:
                return None
            left, top = left + int(across[column]), top + int(down[row])
        self._taken[self._count] = (left, left + size[0]), (top, top + size[1])
        self._count += 1
        return left, top


def _choices(moves: NDArray[np.int_], least: int, most: int) -> tuple[NDArray[np.int_], NDArray[np.bool_]]:
    """The moves along one axis that are worth trying, and for each, which labels it would be level with."""
    tried = np.append(moves, 0)
    tried = tried[(least <= tried) & (tried <= most)]
    return tried, (moves[:, 0] < tried[:, None]) & (tried[:, None] < moves[:, 1])


def _cost(moves: NDArray[np.int_], costs: tuple[float, float]) -> NDArray[np.float64]:
    return np.asarray(moves * np.where(moves < 0, *costs), np.float64)
