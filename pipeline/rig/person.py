"""`RiggedPerson`: takes one person's observations, frame after frame, to a `Body`."""

import math

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.lifting import SPINE
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.easing import Easing
from vulcam.pipeline.rig.face import Expression
from vulcam.pipeline.rig.footing import Footing
from vulcam.pipeline.rig.hands import FINGER_ROWS, RELAXED, read_hands
from vulcam.pipeline.rig.humanoid import BONES, ROWS
from vulcam.pipeline.rig.joints import HIGHEST, LOWEST, quaternions_from
from vulcam.pipeline.rig.observation import Observation
from vulcam.pipeline.rig.posture import POSED, Palm, Pelvis, Posture, pelvis_of
from vulcam.pipeline.rig.proportions import Proportions
from vulcam.pipeline.rig.rotations import quaternion_of
from vulcam.pipeline.rig.segments import Segments

# Radians a second, for any joint. What one camera shows of a faster turn is mostly error.
_FASTEST, _FASTEST_IN_PICTURE = math.radians(1500), math.radians(900)
_MISREAD = math.radians(45)  # A hand that lies this far beyond the limits of wrist and forearm is ignored.


def _columns(*bones: int) -> list[int]:
    """Where these bones' angles are among those of all, when they are flattened."""
    return [3 * bone + angle for bone in bones for angle in range(3)]


_POSED, _EYES = np.array(_columns(*POSED)), np.array(_columns(*(ROWS[f"{side}Eye"] for side in SIDES)))
_FINGERS = np.array(_columns(*FINGER_ROWS.ravel()))
# Only a model of hands can tell the wrist's angles, the forearm's twist, and the fingers'.
_WRISTS = np.array([[*_columns(ROWS[f"{side}Hand"]), 3 * ROWS[f"{side}LowerArm"]] for side in SIDES])
_HANDS, _HANDS_AT_REST = (
    np.hstack([_WRISTS, _FINGERS.reshape(2, -1)]),
    np.array([0, 0, 0, 0, *RELAXED.ravel()]),
)


class RiggedPerson:
    """All that is remembered of one person's motion."""

    def __init__(self, id: int, proportions: Proportions) -> None:
        self._id, self.proportions = id, proportions
        self._segments, self._footing = Segments(float(proportions.lengths[SPINE])), Footing(proportions)
        self._posture, self._expression, self._hands = Posture(), Expression(), Easing()
        self._angles: Array | None = None
        self._hips: Array | None = None  # their quaternion

    def solve(self, seen: Observation, seconds: float) -> Body:
        """`seconds` have passed since the last observation."""
        directions = self._segments.follow(seen, seconds)
        pelvis = pelvis_of(directions)
        place = self._footing.place(seen, directions, pelvis.left, seconds)

        angles = np.zeros((len(BONES), 3))
        palms: list[Palm | None] = [None, None]
        if any(seen.has_hands):
            palms, fingers = read_hands(seen.hands, seen.has_hands)
            angles.put(_FINGERS, fingers)
        angles.put(_POSED, self._posture.solve(directions, pelvis, palms, self._footing.flatness, seconds))
        expressions, gaze = self._expression.follow(seen.shapes, seconds)
        left, up = map(math.radians, gaze)
        angles.put(_EYES, (0, -up, left, 0, -up, -left))  # One eye turns outwards, and the other inwards.

        step = seconds * (_FASTEST_IN_PICTURE if seen.is_monocular else _FASTEST)
        quaternions = quaternions_from(self._limited(angles, seen, seconds, step))
        quaternions[0] = self._turn_hips(pelvis, step)
        offsets = self.proportions.offsets
        hips = place.plus(-offsets.item(ROWS["leftUpperLeg"], 1), pelvis.up)
        return Body(self._id, np.array([hips.x, hips.y, hips.z]), quaternions, offsets, expressions, gaze)

    def _limited(self, wanted: Array, seen: Observation, seconds: float, step: float) -> Array:
        """Angles that human joints can take, and that are within a `step` of the last. Unseen hands relax."""
        angles = np.minimum(np.maximum(wanted, LOWEST), HIGHEST)
        excesses = (wanted - angles).take(_WRISTS).tolist()
        has_hands = [
            has and sum(map(abs, each)) < _MISREAD for has, each in zip(seen.has_hands, excesses, strict=True)
        ]
        rates, before = self._hands.rates(has_hands, seconds), self._angles
        for side, columns in enumerate(_HANDS):
            hand = angles.take(columns) if has_hands[side] else _HANDS_AT_REST
            if before is not None:
                steadying = -math.expm1(-seconds / seen.hand_seconds[side]) if has_hands[side] else 1
                hand = hand + (1 - rates[side] * steadying) * (before.take(columns) - hand)
            angles.put(columns, hand)
        if before is not None:
            angles = np.minimum(np.maximum(angles, before - step), before + step)
        self._angles = np.asarray(angles)
        return self._angles

    def _turn_hips(self, pelvis: Pelvis, step: float) -> Array:
        """Their quaternion, which turns by a `step` at most, and keeps its sign from frame to frame."""
        wanted = quaternion_of(pelvis.left, pelvis.up)
        if self._hips is not None:
            cosine = float(wanted.dot(self._hips))
            wanted, angle = -wanted if cosine < 0 else wanted, math.acos(min(abs(cosine), 1))
            if angle > (half := step / 2):
                wanted = unit(math.sin(angle - half) * self._hips + math.sin(half) * wanted)
        self._hips = wanted
        return wanted
