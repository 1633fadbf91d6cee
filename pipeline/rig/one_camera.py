"""Observes people through one camera, whose tilt and whose distance from them are unknown.

The camera's axes here are x to the right, y up and z backwards, so a level camera's are the room's.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
from vulcam.models.lifting import (
    ARMS,
    EARS,
    FACE,
    FEET,
    GUESS_ERRORS,
    HIPS,
    LEGS,
    LENGTHS,
    MIDDLES,
    POINTS,
    SHOULDERS,
    SPINE,
    VECTORS,
    has_both_ends,
    lift,
    point_rows,
)
from vulcam.models.skeleton import SURE_SCORE
from vulcam.models.vectors import Array, cross, unit
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.humanoid import HEIGHT
from vulcam.pipeline.rig.observation import HAND_POINTS, Observation, face_shapes, usable
from vulcam.pipeline.rig.posture import NOSE_DROP
from vulcam.pipeline.rig.tilt import Tilt

_FROM_WORLD = np.array([1.0, -1, -1])
_WRISTS = [POINTS.index(f"{side}_wrist") for side in SIDES]
_TRUNK = [POINTS.index(f"{side}_{joint}") for joint in ("shoulder", "hip") for side in SIDES]
_TWINS = np.array([POINTS.index(name.replace(*SIDES[:: 1 if "left" in name else -1])) for name in POINTS])
_IS_ON_HEAD = np.array(["ear" in name or name == "nose" for name in POINTS])
_NO_GUESS_ERRORS = np.array([0.7] * 4 + [0.5] * 6 + [0.2, 0.4, 0.4, 0.3, 0.3])
# Seconds over which each segment's slope is averaged while it rests. It is far noisier than the picture.
_STEADYING = np.array([0.1] * 8 + [0.2] * 7)
_MOVING = 0.5  # A change this great in a slope's sine is followed at once.


class CameraView:
    """What is known of the camera. The room's origin is where it first saw someone."""

    def __init__(self, height: float, fov: float) -> None:
        self._scale, self._width = height / HEIGHT, 2 * math.tan(math.radians(fov) / 2)
        self._tilt = Tilt()
        self._origin: Array | None = None

    def observe(
        self, pose: Pose, result: Result, before: Observation | None, seconds: float
    ) -> Observation | None:
        """None if too little is seen to place the person. `before` is from this many seconds ago."""
        rows = point_rows(pose.skeleton)
        if result.mirrored:  # The mirror image of a left arm is a right arm.
            rows = rows[_TWINS]
        points = usable(pose.keypoints[rows]) * (rows >= 0)[:, None]
        hands = [_part(result.hands, pose, result, side) for side in SIDES[:: -1 if result.mirrored else 1]]
        for wrist, hand in zip(_WRISTS, hands, strict=True):
            if hand is not None and points[wrist, 2] < 2 * SURE_SCORE:
                points[wrist] = usable(hand.keypoints[0])
        size = np.array([result.width, result.height])
        offsets = points[:, :2] - (size - 1) / 2
        is_inside = (np.abs(offsets) < size / 2).all(axis=1) & (points[:, 2] > 0)
        rays = self._rays(offsets, result)
        has_point = is_inside & (points[:, 2] >= SURE_SCORE)
        is_sure = has_both_ends(has_point) & (np.abs(VECTORS @ offsets).max(axis=1) > 1e-3)
        if not is_sure[[SPINE, SHOULDERS, EARS]].any():
            return None

        to_room = self._tilt.to_room
        earlier = None if before is None else before.directions @ to_room
        if pose.world is None:
            guesses, errors = _guesses(rays, is_sure, earlier, to_room[1]), _NO_GUESS_ERRORS
        else:
            world = usable(pose.world[rows]) @ _turned_towards(rays[_TRUNK].sum(axis=0))
            guesses, errors = unit(VECTORS @ world), GUESS_ERRORS
        directions, middles = lift(rays, is_sure, guesses, errors)
        if earlier is not None:
            sights = unit(middles)
            changes = np.vecdot(earlier - directions, sights)
            kept = np.exp(-seconds / _STEADYING) * np.maximum(1 - np.abs(changes) / _MOVING, 0)
            directions = unit(directions + (kept * changes)[:, None] * sights)

        # A model places a joint well enough that is hidden only by the rest of the body.
        is_seen = has_both_ends(has_point | is_inside & (has_point[_TWINS] & is_sure[SPINE] | _IS_ON_HEAD))
        is_seen &= directions.any(axis=1)
        # A hand often comes into view without its elbow. A limb whose root is not seen is a false one.
        is_seen[ARMS] |= (has_point[_WRISTS] & (points[np.subtract(_WRISTS, 1), 2] > 0)).repeat(2)
        is_seen[LEGS.start : FEET.stop] &= is_seen[SPINE]
        is_seen[FEET] &= is_seen[LEGS][1::2]
        face = _part(result.faces, pose, result)
        if (
            face is not None
            and face.head is not None
            and (head := usable(face.head[:3, :3])).any(axis=1).all()
        ):
            left, down, back = head.T * _FROM_WORLD
            directions[EARS], directions[FACE] = left, unit(NOSE_DROP * down - back)
            is_seen[EARS] = is_seen[FACE] = True

        middles *= self._scale
        self._tilt.update(directions * (LENGTHS * self._scale)[:, None], middles, is_seen, seconds)
        if self._origin is None:
            self._origin = middles[SPINE if is_seen[SPINE] else SHOULDERS]
        turn = self._tilt.to_room.T
        hand_points = np.array([self._hand_points(hand, result) for hand in hands]) @ turn
        return Observation(
            directions @ turn,
            (middles - self._origin) @ turn,
            is_seen,
            hand_points,
            hand_points.any(axis=(1, 2)),
            face_shapes(face, mirrored=result.mirrored),
            -self._origin @ turn,
        )

    def _rays(self, offsets: Array, result: Result) -> Array:
        """Unit vectors, from pixels that count from the picture's middle."""
        rays = np.ones((*offsets.shape[:-1], 3))
        rays[..., :2] = offsets * (self._width / max(result.width, result.height, 1))
        return unit(rays * _FROM_WORLD)

    def _hand_points(self, hand: Pose | None, result: Result) -> Array:
        """21 x 3: the keypoints in the picture, with the depths of `world`. Zeros if there is no hand."""
        if hand is None or hand.world is None or len(hand.world) != HAND_POINTS:
            return np.zeros((HAND_POINTS, 3))
        points = np.concatenate([hand.keypoints[:, :2], hand.world], axis=1, dtype=np.float64)
        middle = points.sum(axis=0) / HAND_POINTS
        points -= middle
        squares = np.vecdot(points, points, axis=0).tolist()
        if not 0 < min(squares) <= sum(squares) < math.inf:
            return np.zeros((HAND_POINTS, 3))
        points[:, 2:4] = points[:, :2] * math.sqrt(sum(squares[2:4]) / sum(squares[:2]))
        ray = self._rays(middle[:2] - (result.width / 2, result.height / 2), result)
        return points[:, 2:] @ _turned_towards(ray)


def _turned_towards(ray: Array) -> Array:
    """Takes `world` points to the camera's axes. A network takes its crop to lie straight ahead, and it is not."""
    x, y, z = unit(ray).tolist()
    k = 1 / (1 - z + 1e-9)
    return np.array([[1 - k * x * x, -k * x * y, x], [k * x * y, k * y * y - 1, -y], [x, y, z]])


def _part(parts: Sequence[Pose], pose: Pose, result: Result, side: str | None = None) -> Pose | None:
    """The person's hand on this side, or else their face.

    One without an owner is theirs if they are alone, unless their wrist or nose is seen elsewhere.
    """
    spare = []
    for part in parts:
        if part.side == side and part.owner == pose.id:
            return part
        if part.side == side and part.owner is None:
            spare.append(part)
    name = f"{side}_wrist" if side else "nose"
    if len(spare) != 1 or len(result.poses) != 1 or name not in pose.skeleton.names:
        return None
    (x, y, score), (x0, y0, x1, y1) = pose[name].tolist(), spare[0].box.tolist()
    is_near = math.hypot(x - (x0 + x1) / 2, y - (y0 + y1) / 2) < 1.5 * max(x1 - x0, y1 - y0)
    return spare[0] if is_near or score < SURE_SCORE else None


def _guesses(rays: Array, is_sure: NDArray[np.bool_], earlier: Array | None, up: Array) -> Array:
    """Directions for a pose without `world`: upright, with limbs as before, and facing as the head shows."""
    guesses = np.zeros((len(LENGTHS), 3)) if earlier is None else 0.8 * earlier
    gaps, sight = VECTORS @ rays, unit(MIDDLES[SHOULDERS] @ rays)
    # The nose stands out to the side to which the head is turned.
    spine = unit(gaps[SPINE]) if is_sure[SPINE] else up
    right = cross(sight, spine)
    facing = gaps[EARS] @ right / LENGTHS[EARS], gaps[FACE] @ right / LENGTHS[FACE]
    left = unit(facing[0] * right + facing[1] * sight)
    guesses[SPINE], guesses[HIPS:FACE] = up if spine @ up > 0.7 else spine, left
    guesses[FACE] = guesses[FEET] = cross(left, spine)
    return guesses
