"""`Tilt`: which way is up for a camera, learnt from the people whom it has seen so far."""

import math

import numpy as np

from vulcam.models.lifting import LEGS, SPINE
from vulcam.models.vectors import Array, Flags, unit

_MEMORY = 30.0  # seconds
_FIRST_FRAME = 0.3  # the seconds that it counts for
# Radians by which a camera is usually rolled and pitched, and by which people seem to lean.
_ROLL, _PITCH, _STANDING_LEAN, _TRUNK_LEAN = np.radians([8, 20, 4, 12]).tolist()
_LEVEL = np.diag([_ROLL**-2, 0, _PITCH**-2])
_FOOT_ERROR = 0.03  # metres
_FLOOR_ERROR = math.radians(1.5)  # However far people walk, the floor's slope is known no better.
# A foot is on other ground if it lies above or below the usual by this many metres, and by this slope.
_STEP, _SLOPE = 0.12, 0.1
_EYE = np.eye(3)


class Ground:
    """Where one person's lower ankle has been, on average, since they came onto their present level.

    Each has their own, since one camera takes a child for an adult on a floor further off.
    """

    def __init__(self) -> None:
        self.middle: Array | None = None
        self.seconds = 0.0


class Tilt:
    """Someone who stands holds their shoulders above their feet, and their steps lie in one plane.

    Up is the direction that best fits both, and a level camera. The second counts as people walk about.
    """

    def __init__(self) -> None:
        #: 3 x 3, from the camera's axes to level ones. Its second row is up.
        self.to_room: Array = np.eye(3)
        self._seconds = 0.0
        # For each of the two, the sum of squared errors is `up @ matrix @ up`.
        self._leans, self._steps = np.zeros((2, 3, 3))

    def update(self, vectors: Array, ankles: Array, is_seen: Flags, ground: Ground, seconds: float) -> None:
        """Take in one person's segments and ankles, which have lasted this long."""
        if not is_seen[SPINE]:
            return
        up, spine, legs = self.to_room[1], vectors[SPINE], vectors[LEGS]
        has_legs = is_seen[LEGS].all()
        axis, error = (spine - legs.sum(axis=0) / 2, _STANDING_LEAN) if has_legs else (spine, _TRUNK_LEAN)
        if has_legs and axis @ axis < (0.9 * sum(map(math.hypot, *np.vstack([spine, legs[:2]]).T))) ** 2:
            return  # They sit or crouch.
        if (axis := unit(axis)) @ up < 0.75:
            return  # They lie, bend or tumble.
        weight = min(seconds, _FIRST_FRAME) if self._seconds else _FIRST_FRAME
        kept = math.exp(-weight / _MEMORY)
        self._seconds = kept * self._seconds + weight
        self._leans = kept * self._leans + (_EYE - axis[:, None] * axis) * (weight / error**2)
        self._steps *= kept
        # A person's errors persist, so time averages them but adds little certainty.
        errors = _LEVEL + self._leans / (self._seconds + _FIRST_FRAME) ** 0.75
        if has_legs:
            self._add_step(ankles[(ankles @ up).argmin()], _best_up(errors), ground, weight)
        spread = self._steps.trace() * _FLOOR_ERROR**2
        x, y, z = _best_up(errors + self._steps / (self._seconds * _FOOT_ERROR**2 + spread))
        flat = math.hypot(x, y)
        self.to_room = np.array([[y / flat, -x / flat, 0], [x, y, z], [-x * z / flat, -y * z / flat, flat]])

    def _add_step(self, ankle: Array, upright: list[float], ground: Ground, weight: float) -> None:
        step = np.zeros(3) if ground.middle is None else ankle - ground.middle
        if ground.middle is None or abs(step @ upright) > _STEP + _SLOPE * math.hypot(*step):
            ground.seconds -= 10 * weight  # A jump is soon over, but on a stair they start afresh.
            if ground.seconds <= 0:
                ground.middle, ground.seconds = ankle, weight
            return
        ground.seconds = min(ground.seconds + weight, _MEMORY / 3)
        ground.middle = ground.middle + step * (weight / ground.seconds)
        self._steps += weight * step[:, None] * step


def _best_up(errors: Array) -> list[float]:
    """With up as (a, 1, b), the least squares are two linear equations."""
    (xx, xy, xz), _, (_, zy, zz) = errors.tolist()
    up = [xz * zy - xy * zz, xx * zz - xz * xz, xz * xy - zy * xx]
    size = math.hypot(*up)
    return [each / size for each in up]
