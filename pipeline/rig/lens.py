"""`Lens`: from pixels to rays, in a camera's axes: x to the right, y up and z backwards."""

import math
from collections.abc import Sequence

import numpy as np

from vulcam.models.vectors import Array, unit
from vulcam.pipeline.result import Pose
from vulcam.pipeline.rig.hands import HAND_POINTS, HAND_VECTORS, straightened

FROM_WORLD = np.array([1.0, -1, -1])


class Lens:
    """A pinhole, with `fov` degrees across the long side of a picture of this size."""

    def __init__(self, fov: float, width: int, height: int) -> None:
        self.size = np.array([width, height], float)
        self._focal = max(width, height, 1) / (2 * math.tan(math.radians(fov) / 2))
        self._middle = (width - 1) / 2, (height - 1) / 2

    def rays(self, keypoints: Array) -> Array:
        """A unit vector for each."""
        rays = (keypoints - (*self._middle, 0)) * FROM_WORLD
        rays[:, 2] = -self._focal
        return unit(rays)

    def hands(self, hands: Sequence[Pose | None]) -> tuple[Array, Array]:
        """For each hand, its `HAND_VECTORS` and the pixels to a metre where it is, or else zeros.

        They lie as in the picture, with the depths of `world`.
        """
        vectors, scales = np.zeros((len(hands), len(HAND_VECTORS), 3)), np.zeros(len(hands))
        turns = np.zeros((len(hands), 3, 3))
        for row, hand in enumerate(hands):
            if hand is None or hand.world is None or len(hand.world) != HAND_POINTS:
                continue
            points = np.concatenate([hand.keypoints[:, :2], hand.world], axis=1, dtype=np.float64)
            if not np.abs(points).max() < 1e6:  # Nor is NaN.
                continue
            middle = points.sum(axis=0) / HAND_POINTS
            points -= middle
            u, v, x, y, _ = np.vecdot(points, points, axis=0).tolist()
            if u + v > 0 and x + y > 0:
                scales[row] = scale = math.sqrt((u + v) / (x + y))
                points[:, 2:4] = points[:, :2] / scale
                vectors[row], turns[row] = HAND_VECTORS @ points[:, 2:], self._turn_at(*middle[:2].tolist())
        return (straightened(vectors) @ turns if scales.any() else vectors), scales

    def head(self, face: Pose | None) -> Array | None:
        """The face's `head` as rows: its left, its down and its back. None if it has none."""
        if face is None or face.head is None or not 1 < np.abs(face.head[:3]).sum() < 1e6:  # Nor is NaN.
            return None
        # It was solved for another lens, by which the face lay in another direction.
        x0, y0, x1, y1 = face.box.tolist()
        if not (face.head[2, 3] > 0 and math.isfinite(x0 + y0 + x1 + y1)):
            return face.head[:3, :3].T * FROM_WORLD
        in_crop = face.head[:3, :3].T * FROM_WORLD @ turned_towards(unit(face.head[:3, 3] * FROM_WORLD)).T
        return np.asarray(in_crop @ self._turn_at((x0 + x1) / 2, (y0 + y1) / 2))

    def _turn_at(self, x: float, y: float) -> Array:
        sight = x - self._middle[0], self._middle[1] - y, -self._focal
        return turned_towards(np.array(sight) / math.hypot(*sight))


def turned_towards(sight: Array) -> Array:
    """From `world` to the camera's axes. A network takes its crop to lie straight ahead, not along `sight`."""
    x, y, z = sight.tolist()
    k = 1 / (1 - z)
    return np.array([[1 - k * x * x, -k * x * y, x], [k * x * y, k * y * y - 1, -y], [x, y, z]])
