"""`Tilt`: which way is up for a camera, learnt from the people whom it has seen so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vulcam.models.lifting import LEGS, LENGTHS, SPINE
from vulcam.models.vectors import Array
from vulcam.pipeline.rig.vector import UP, ZERO, Vector

_MEMORY = 30.0  # seconds
_FIRST_FRAME = 0.3  # the seconds that it counts for
# Radians by which a camera is usually rolled and pitched, and by which people seem to lean.
_ROLL, _PITCH, _STANDING_LEAN, _TRUNK_LEAN = np.radians([8, 20, 4, 12]).tolist()
_FOOT_ERROR = 0.03  # metres
_FLOOR_ERROR = math.radians(1.5)  # However far people walk, the floor's slope is known no better.
# A foot is on other ground if it lies above or below the usual by this many metres, and by this slope.
_STEP, _SLOPE = 0.12, 0.1
# Times the segments: the way from between the ankles to between the shoulders, over its length when standing.
_STANDING = np.zeros(len(LENGTHS))
_STANDING[LEGS], _STANDING[SPINE] = -LENGTHS[LEGS] / 2, LENGTHS[SPINE]
_STANDING /= np.abs(_STANDING).sum()
# A sum of squared errors is `up @ matrix @ up`. These are such a matrix's xx, xy, xz, yz and zz.
_LEVEL = np.array([_ROLL**-2, 0, 0, 0, _PITCH**-2])


@dataclass
class Ground:
    """Where one person's lower ankle has been, on average, since they came onto their present level.

    Each has their own, since one camera takes a child for an adult on a floor further off.
    """

    middle: Vector | None = None
    seconds: float = 0.0


class Tilt:
    """Someone who stands holds their shoulders above their feet, and their steps lie in one plane.

    Up is the direction that best fits both, and a level camera. The second counts as people walk about.
    """

    def __init__(self) -> None:
        self.up = UP
        #: Rows of vectors in the camera's axes, times this, are in level ones.
        self.to_room: Array = np.eye(3)
        self._seconds = 0.0
        self._leans, self._steps = np.zeros((2, len(_LEVEL)))

    def update(
        self,
        directions: Array,
        is_seen: Sequence[bool],
        ankles: Sequence[Vector],
        ground: Ground,
        seconds: float,
    ) -> None:
        """Take in one person's segments and ankles, which have lasted this long."""
        has_legs = all(is_seen[LEGS])
        axis = Vector(*(_STANDING.dot(directions) if has_legs else directions[SPINE]).tolist())
        if not is_seen[SPINE] or abs(axis) < 0.9 or axis @ self.up < 0.75 * abs(axis):
            return  # They sit, crouch, lie or tumble.
        weight = min(seconds, _FIRST_FRAME) if self._seconds else _FIRST_FRAME
        kept, error = math.exp(-weight / _MEMORY), _STANDING_LEAN if has_legs else _TRUNK_LEAN
        self._seconds = kept * self._seconds + weight
        self._leans = kept * self._leans + _products(axis.unit(), -weight / error**2, less=1)
        # A person's errors persist, so time averages them but adds little certainty.
        errors = _LEVEL + self._leans / (self._seconds + _FIRST_FRAME) ** 0.75
        step = (
            _step(min(ankles, key=self.up.__matmul__), _best_up(errors), ground, weight) if has_legs else ZERO
        )
        self._steps = kept * self._steps + _products(step, weight)
        spread = (self._steps.item(0) + self._steps.item(4)) * _FLOOR_ERROR**2
        self.up = up = _best_up(errors + self._steps / (self._seconds * _FOOT_ERROR**2 + spread))
        x, y, z, flat = up.x, up.y, up.z, math.hypot(up.x, up.y)
        self.to_room = np.array([[y / flat, x, -x * z / flat], [-x / flat, y, -y * z / flat], [0, z, flat]])


def _step(ankle: Vector, up: Vector, ground: Ground, seconds: float) -> Vector:
    """From the ground's middle to the ankle, which is taken into it. Zero if they are not on one level."""
    step = ankle - (ground.middle or ankle)
    if ground.middle is None or abs(step @ up) > _STEP + _SLOPE * abs(step):
        ground.seconds -= 10 * seconds  # A jump is soon over, but on a stair they start afresh.
        if ground.seconds <= 0:
            ground.middle, ground.seconds = ankle, seconds
        return ZERO
    ground.seconds = min(ground.seconds + seconds, _MEMORY / 3)
    ground.middle = ground.middle.plus(seconds / ground.seconds, step)
    return step


def _products(vector: Vector, weight: float, less: float = 0) -> Array:
    x, y, z = vector.x, vector.y, vector.z
    return np.array([weight * each for each in (x * x - less, x * y, x * z, y * z, z * z - less)])


def _best_up(errors: Array) -> Vector:
    """With up as (a, 1, b), the least squares are two linear equations."""
    xx, xy, xz, yz, zz = errors.tolist()
    return Vector(xz * yz - xy * zz, xx * zz - xz * xz, xz * xy - yz * xx).unit()
