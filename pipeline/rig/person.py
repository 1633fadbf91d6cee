"""`RiggedPerson`: takes one person's observations, frame after frame, to a `Body`."""

import math

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.lifting import ARMS, EARS, FACE, FEET, HIPS, LEGS, LENGTHS, SHOULDERS, SPINE
from vulcam.models.vectors import Array, cross, unit
from vulcam.pipeline.rig.body import Body
from vulcam.pipeline.rig.easing import Easing
from vulcam.pipeline.rig.face import SHAPES, expressions_of, gaze_of
from vulcam.pipeline.rig.footing import Footing
from vulcam.pipeline.rig.hands import FINGER_ROWS, RELAXED, read_hands
from vulcam.pipeline.rig.humanoid import BONES, ROWS
from vulcam.pipeline.rig.joints import AXES, HIGHEST, LOWEST, quaternions_from
from vulcam.pipeline.rig.observation import Observation
from vulcam.pipeline.rig.posture import NOSE_DROP, POSED, Posture, pelvis_of
from vulcam.pipeline.rig.proportions import Proportions
from vulcam.pipeline.rig.rotations import frames_of, quaternions_of

_LEFT, _UP, _ = np.eye(3)
# Arms that hang, straight legs and flat feet, in the axes up, left and backwards.
_AT_REST = np.zeros((len(LENGTHS), 3))
_AT_REST[ARMS] = [-1, 0.15, 0], [0, 0, -0.3], [-1, -0.15, 0], [0, 0, -0.3]
_AT_REST[LEGS], _AT_REST[FEET], _AT_REST[HIPS], _AT_REST[SHOULDERS] = (
    (-1, 0, 0),
    (0, 0, -1),
    (0, 1, 0),
    (0, 1, 0),
)
_MOST_LEAN = 0.25  # the sine of the trunk's angle, when the hips are out of view
_SEAT_SECONDS = 3.0  # the time constant with which unseen hips come under the shoulders
# Radians a second, for any joint. What one camera shows of a faster turn is mostly error.
_FASTEST, _FASTEST_IN_PICTURE = math.radians(1500), math.radians(900)
_MISREAD = math.radians(45)  # beyond the limits of wrist and forearm

_EYES, _FOREARMS, _HANDS = ([ROWS[side + bone] for side in SIDES] for bone in ("Eye", "LowerArm", "Hand"))
# Of the flattened angles, those that only a model of hands can tell: fingers, wrist, and the forearm's twist.
_OF_HANDS = np.array(
    [
        [*(3 * bone + angle for bone in (*fingers, hand) for angle in range(3)), 3 * forearm]
        for fingers, hand, forearm in zip(FINGER_ROWS, _HANDS, _FOREARMS, strict=True)
    ]
)
_HANDS_AT_REST = np.array([*RELAXED.ravel(), 0, 0, 0, 0])
_NO_SHAPES, _NO_PALMS = np.zeros(len(SHAPES)), np.zeros((2, 3, 3))


class RiggedPerson:
    """All that is remembered of one person's motion."""

    def __init__(self, id: int, proportions: Proportions) -> None:
        self._id, self.proportions = id, proportions
        self._footing, self._posture = Footing(proportions.lengths, proportions.scale), Posture()
        self._segments, self._hands, self._face = Easing(), Easing(), Easing()
        self._seat: Array | None = None  # where the hips are taken to be while they are out of view
        self._angles: Array | None = None
        self._hips: Array | None = None  # their quaternion

    def solve(self, seen: Observation, seconds: float) -> Body:
        """`seconds` have passed since the last observation."""
        rest = self._rest(seen, seconds)
        directions = unit(self._segments.follow(seen.directions, rest, seen.is_seen, seconds))
        pelvis = pelvis_of(directions)
        place = self._footing.place(seen, directions, pelvis[:, 1], seconds)

        angles, palms = np.zeros((len(BONES), 3)), _NO_PALMS
        if seen.has_hands.any():
            palms, angles[FINGER_ROWS] = read_hands(seen.hands)
        flatness = self._footing.flatness
        angles[POSED] = self._posture.solve(directions, pelvis, palms, seen.has_hands, flatness, seconds)
        expressions, gaze = self._expression(seen.shapes, seconds)
        angles[_EYES] = 0, -math.radians(gaze[1]), math.radians(gaze[0])
        step = seconds * (_FASTEST_IN_PICTURE if seen.lengths is None else _FASTEST)
        quaternions = quaternions_from(self._limited(angles, seen, seconds, step))
        quaternions[0] = self._turn_hips(quaternions_of(pelvis @ AXES[0].T), step)
        offsets = self.proportions.offsets
        position = place - offsets[ROWS["leftUpperLeg"], 1] * pelvis[:, 0]
        return Body(self._id, position, quaternions, offsets, expressions, gaze)

    def _limited(self, wanted: Array, seen: Observation, seconds: float, step: float) -> Array:
        """Angles that human joints can take, and that are within a `step` of the last. Unseen hands relax."""
        angles = np.minimum(np.maximum(wanted, LOWEST), HIGHEST)
        # A hand that no wrist could hold so has been misread.
        has_hands = seen.has_hands & (np.abs(wanted - angles).take(_OF_HANDS[:, -4:]).sum(axis=1) < _MISREAD)
        hands = self._hands.follow(
            angles.take(_OF_HANDS), _HANDS_AT_REST, has_hands, seconds, seen.hand_seconds
        )
        angles.put(_OF_HANDS, hands)
        if self._angles is not None:
            angles = np.minimum(np.maximum(angles, self._angles - step), self._angles + step)
        self._angles = angles
        return angles

    def _rest(self, seen: Observation, seconds: float) -> Array:
        """The direction that each segment takes if it stays out of view."""
        is_first = not self._segments.values.size
        now = seen.directions if is_first else self._segments.values
        is_seen = seen.is_seen.tolist()
        left = next((seen.directions[row] for row in (SHOULDERS, HIPS) if is_seen[row]), None)
        if left is None:
            left = _LEFT if is_first else now[SHOULDERS] * (1, 0, 1)
        spine = seen.directions[SPINE] if is_seen[SPINE] else self._lean(seen, seconds)
        if is_seen[SPINE]:
            self._seat = None
        rest = _AT_REST @ frames_of(_UP if spine[1] > 0.3 else spine, left).T
        if is_first:
            now = np.where(seen.is_seen[:, None], now, rest)
        rest[ARMS][1::2] += now[ARMS][::2]
        forwards = cross(np.array([left, *now[LEGS][1::2]]), np.array([spine, now[HIPS], now[HIPS]]))
        # A foot stays level under a shin that is about upright, and else at right angles to it.
        rest[FEET] = 4 * np.minimum(now[LEGS][1::2, 1:2], 0) ** 2 * rest[FEET] - forwards[1:]
        rest[SPINE], rest[EARS], rest[FACE] = spine, left, forwards[0] - NOSE_DROP * spine
        return unit(rest)

    def _lean(self, seen: Observation, seconds: float) -> Array:
        """The spine of someone whose hips are out of view. They stay put while the shoulders sway."""
        if seen.places is None or not seen.is_seen[SHOULDERS]:
            return np.asarray(_UP)
        x, _, z = seen.places.middles[SHOULDERS].tolist()
        length, shoulders = self.proportions.lengths[SPINE], np.array([x, 0, z])
        lean = np.zeros(3) if self._seat is None else (shoulders - self._seat) / length
        lean *= math.exp(-seconds / _SEAT_SECONDS) * _MOST_LEAN / max(math.hypot(*lean), _MOST_LEAN)
        self._seat = shoulders - lean * length
        return unit(lean + _UP)

    def _expression(
        self, shapes: Array | None, seconds: float
    ) -> tuple[dict[str, float], tuple[float, float]]:
        if shapes is None and not self._face.values.size:
            return {}, (0.0, 0.0)
        has_face = np.array([shapes is not None])
        (shapes,) = self._face.follow(
            (_NO_SHAPES if shapes is None else shapes)[None], _NO_SHAPES, has_face, seconds
        )
        return expressions_of(shapes), gaze_of(shapes)

    def _turn_hips(self, wanted: Array, step: float) -> Array:
        """Their quaternion, which turns by a `step` at most, and keeps its sign from frame to frame."""
        if self._hips is not None:
            cosine = float(wanted @ self._hips)
            wanted, angle = wanted * math.copysign(1, cosine), math.acos(min(abs(cosine), 1))
            if angle > (half := step / 2):
                wanted = unit(math.sin(angle - half) * self._hips + math.sin(half) * wanted)
        self._hips = wanted
        return wanted
