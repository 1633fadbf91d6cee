"""`Lens`: from pixels to rays, in a camera's axes: x to the right, y up and z backwards."""

import math
from collections.abc import Sequence

import numpy as np

from vulcam.models.vectors import Array, unit
from vulcam.pipeline.result import Pose
from vulcam.pipeline.rig.hands import HAND_POINTS, HAND_VECTORS, straightened
from vulcam.pipeline.rig.observation import is_ordinary
from vulcam.pipeline.rig.vector import Vector

_FROM_WORLD, _FROM_PIXELS = np.diag([1.0, -1, -1]), np.diag([1.0, -1, 0])
_HAND_SUMS = np.ones(len(HAND_VECTORS))


class Lens:
    """A pinhole, with `fov` degrees across the long side of a picture of this size."""

    def __init__(self, fov: float, width: int, height: int) -> None:
        self.size = width, height
        self._focal = max(width, height, 1) / (2 * math.tan(math.radians(fov) / 2))
        self._middle = (width - 1) / 2, (height - 1) / 2
        self._corner = np.array([-self._middle[0], self._middle[1], -self._focal])

    def rays(self, keypoints: Array) -> Array:
        """A unit vector for each."""
        return unit(keypoints.dot(_FROM_PIXELS) + self._corner)

    def hands(self, hands: Sequence[Pose | None], to_room: Array) -> tuple[Array, list[float]]:
        """For each hand, its `HAND_VECTORS` in the room and the pixels to a metre where it is, or else zeros.

        They lie as in the picture, with the depths of `world`.
        """
        vectors, scales = np.zeros((len(hands), len(HAND_VECTORS), 3)), [0.0] * len(hands)
        turns = np.zeros((len(hands), 3, 3))
        for row, hand in enumerate(hands):
            if hand is None or hand.world is None or len(hand.world) != HAND_POINTS:
                continue
            points = np.concatenate((hand.keypoints, hand.world), axis=1, dtype=np.float64)
            if not is_ordinary(points):
                continue
            both = HAND_VECTORS.dot(points)
            u, v, _, x, y, _ = _HAND_SUMS.dot(both * both).tolist()
            if u + v > 1e-6 and x + y > 1e-12:
                scales[row] = scale = math.sqrt((u + v) / (x + y))
                vectors[row, :, :2], vectors[row, :, 2] = both[:, :2] / scale, both[:, 5]
                turns[row] = turned_towards(self._sight(points.item(9, 0), points.item(9, 1))).dot(to_room)
        return (straightened(vectors) @ turns if any(scales) else vectors), scales

    def head(self, face: Pose | None) -> Array | None:
        """The face's `head` as rows: its left, its down and its back. None if it has none."""
        if face is None or face.head is None or not is_ordinary(head := face.head.astype(np.float64)):
            return None
        (x0, y0, x1, y1), (x, y, z, _) = face.box.tolist(), head[:, 3].tolist()
        if not (z > 0 and math.isfinite(x0 + y0 + x1 + y1)):
            return None
        # It was solved for another lens, by which the face lay in another direction.
        in_crop = head[:3, :3].T.dot(_FROM_WORLD).dot(turned_towards(Vector(x, -y, -z).unit()).T)
        return np.asarray(in_crop.dot(turned_towards(self._sight((x0 + x1) / 2, (y0 + y1) / 2))))

    def _sight(self, x: float, y: float) -> Vector:
        return Vector(x - self._middle[0], self._middle[1] - y, -self._focal).unit()


def turned_towards(sight: Vector) -> Array:
    """Rotates `world` into the camera's axes. A network assumes a crop straight ahead, not at `sight`."""
    x, y, z = sight.x, sight.y, sight.z
    k = 1 / (1 - z)
    return np.array([[1 - k * x * x, -k * x * y, x], [k * x * y, k * y * y - 1, -y], [x, y, z]])
