"""`Tilt`: which way is up for a camera, learnt from the people whom it has seen so far."""

import math

import numpy as np
from numpy.typing import NDArray

from vulcam.models.lifting import LEGS, SPINE
from vulcam.models.vectors import Array, unit

_MEMORY = 30.0  # seconds
_FIRST_FRAME = 0.3  # the seconds that it counts for
# Radians by which a camera is usually rolled and pitched, and by which people seem to lean.
_ROLL, _PITCH, _STANDING_LEAN, _TRUNK_LEAN = np.radians([3, 20, 4, 12]).tolist()
_FOOT_ERROR = 0.03  # metres
_LEVEL = np.diag([_ROLL**-2, 0, _PITCH**-2])
_EYE = np.eye(3)


class Tilt:
    """Someone who stands holds their shoulders above their feet, and the feet of all lie in one plane.

    Up is the direction that best fits both, and a level camera. The second counts as people walk about.
    """

    def __init__(self) -> None:
        #: 3 x 3, from the camera's axes to level ones. Its second row is up.
        self.to_room: Array = np.eye(3)
        self._seconds = 0.0
        self._leans = np.zeros((3, 3))  # The sum of squared errors is `up @ leans @ up`.
        self._feet = np.zeros((4, 4))  # sums of the products of x, y, z and 1

    def update(self, vectors: Array, middles: Array, is_seen: NDArray[np.bool_], seconds: float) -> None:
        """Take in one person's segments, which have lasted this long."""
        if not is_seen[SPINE]:
            return
        up, legs = self.to_room[1], vectors[LEGS]
        if has_legs := bool(is_seen[LEGS].all()):
            axis, error = vectors[SPINE] - legs.sum(axis=0) / 2, _STANDING_LEAN
            tallest = math.hypot(*vectors[SPINE]) + math.hypot(*legs[0]) + math.hypot(*legs[1])
            if math.hypot(*axis) < 0.9 * tallest:
                return
        else:
            axis, error = vectors[SPINE], _TRUNK_LEAN
        if (axis := unit(axis)) @ up < 0.75:  # They lie, bend or tumble.
            return
        weight = min(seconds, _FIRST_FRAME) if self._seconds else _FIRST_FRAME
        kept = math.exp(-weight / _MEMORY)
        self._seconds = kept * self._seconds + weight
        self._leans = kept * self._leans + (_EYE - axis[:, None] * axis) * (weight / error**2)
        # One person's errors persist, so time averages them but adds little certainty.
        errors = _LEVEL + self._leans / (self._seconds + _FIRST_FRAME) ** 0.75
        if has_legs:
            ankles = middles[LEGS][1::2] + legs[1::2] / 2
            foot = np.array([*ankles[(ankles @ up).argmin()], 1])
            self._feet = kept * self._feet + weight * foot[:, None] * foot
        if total := self._feet[3, 3]:
            mean = self._feet[3, :3] / total
            errors += (self._feet[:3, :3] / total - mean[:, None] * mean) / _FOOT_ERROR**2
        # With up as (a, 1, b), the least squares are two linear equations.
        (xx, xy, xz), _, (_, zy, zz) = errors.tolist()
        x, y, z = xz * zy - xy * zz, xx * zz - xz * xz, xz * xy - zy * xx
        size, flat = math.hypot(x, y, z), math.hypot(x, y)
        x, y, z, flat = x / size, y / size, z / size, flat / size
        self.to_room = np.array([[y / flat, -x / flat, 0], [x, y, z], [-x * z / flat, -y * z / flat, flat]])
