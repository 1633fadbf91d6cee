"""Observes people through one camera, whose tilt and whose distance from them are unknown.

The camera's axes here are x to the right, y up and z backwards, so a level camera's are the room's.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.lifting import (
    EARS,
    FACE,
    FEET,
    GUESS_ERRORS,
    HIPS,
    LEGS,
    LENGTHS,
    POINTS,
    SHOULDERS,
    SPINE,
    VECTORS,
    lift,
    point_rows,
)
from vulcam.models.skeleton import SURE_SCORE
from vulcam.models.vectors import Array, Flags, cross, unit
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.humanoid import HEIGHT
from vulcam.pipeline.rig.lens import Lens, turned_towards
from vulcam.pipeline.rig.observation import ANKLES, Observation, Places, face_shapes, usable
from vulcam.pipeline.rig.posture import NOSE_DROP
from vulcam.pipeline.rig.tilt import Ground, Tilt
from vulcam.pipeline.rig.visibility import TWINS, parts_of, segments_in_view

_SHOULDERS, _WRISTS = ([POINTS.index(f"{side}_{joint}") for side in SIDES] for joint in ("shoulder", "wrist"))
_ARMS = slice(0, 2), slice(2, 4)
_HANGING = unit(np.array([[0.2, -1, 0.3], [-0.2, -1, 0.3]]))  # upper arms, of someone who faces the camera
_NO_GUESS_ERRORS = np.array([0.7] * 4 + [0.5] * 6 + [0.2, 0.4, 0.4, 0.3, 0.3])
# Seconds over which each segment's slope is averaged while it rests. It is far noisier than the picture.
_STEADYING = np.array([0.1] * 8 + [0.2] * 7)
_MOVING = 0.5  # A change this great in a slope's sine is followed at once.
# A hand with this many pixels to the metre is averaged over this time, and a smaller one over a longer.
_CLEAR_HAND, _HAND_SECONDS = 400, 0.035
_MISFIT = 0.1  # A `world` whose segments point this far from the picture's, on average, is of another pose.
_IN_LINE = 0.45  # the sine up to which a trunk's lean from the legs is taken to be half error


class CameraView:
    """What is known of the camera. The room's origin is where it first saw someone."""

    def __init__(self, height: float, fov: float) -> None:
        self.scale, self.fov, self.tilt = height / HEIGHT, fov, Tilt()
        self.origin: Array | None = None


class _Figure(NamedTuple):
    """In the camera's axes."""

    directions: Array
    is_seen: Flags
    middles: Array
    ankles: Array


class PersonView:
    """One person, through that camera."""

    def __init__(self, camera: CameraView) -> None:
        self._camera, self._ground = camera, Ground()
        self._lengths = LENGTHS * camera.scale
        self._earlier: Array | None = None  # the directions in the frame before

    def observe(self, id: int, pose: Pose | None, result: Result, seconds: float) -> Observation:
        """Without a pose, only hands and a face are seen. `seconds` have passed since the last time."""
        *hands, face = parts_of(id, pose, result)
        lens = Lens(self._camera.fov, result.width, result.height)
        figure = None if pose is None else self._figure(pose, hands, lens, result.mirrored, seconds)
        directions, is_seen = (
            figure[:2] if figure else (np.zeros((len(LENGTHS), 3)), np.zeros(len(LENGTHS), bool))
        )
        self._earlier = directions if figure else None
        if (head := lens.head(face)) is not None:
            left, down, back = head
            directions[EARS], directions[FACE] = left, unit(NOSE_DROP * down - back)
            is_seen[EARS] = is_seen[FACE] = True
        places = self._places(figure, seconds) if figure else None

        turn = self._camera.tilt.to_room.T
        vectors, scales = lens.hands(hands)
        directions, vectors, has_hands = directions @ turn, vectors @ turn, scales > 0
        for side, arm in enumerate(_ARMS):
            if has_hands[side] and not is_seen[arm.stop - 1]:  # With no arm in view, it is held out in front.
                forearm = unit(unit(vectors[side, 0]) + (0, 0, 0.6))
                directions[arm], is_seen[arm] = (_HANGING[side], forearm), True
        blur = _HAND_SECONDS * (_CLEAR_HAND / np.maximum(scales, _CLEAR_HAND / 4)) ** 2
        shapes = face_shapes(face, mirrored=result.mirrored)
        return Observation(directions, is_seen, vectors, has_hands, shapes, places, hand_seconds=blur)

    def _places(self, figure: _Figure, seconds: float) -> Places:
        """The camera's tilt is learnt here too."""
        camera, (directions, is_seen, middles, ankles) = self._camera, figure
        camera.tilt.update(directions * self._lengths[:, None], ankles, is_seen, self._ground, seconds)
        if camera.origin is None:
            camera.origin = middles[SPINE if is_seen[SPINE] else SHOULDERS]
        turn, ground = camera.tilt.to_room.T, self._ground.middle
        place = -camera.origin @ turn
        level = None if ground is None else float(ground @ turn[:, 1] + place[1])
        return Places(middles @ turn + place, ankles @ turn + place, place, level)

    def _figure(
        self, pose: Pose, hands: Sequence[Pose | None], lens: Lens, mirrored: bool, seconds: float
    ) -> _Figure | None:
        """None if neither the trunk nor the head is seen."""
        rows = point_rows(pose.skeleton)
        if mirrored:  # The mirror image of a left arm is a right arm.
            rows = rows[TWINS]
        points = usable(pose.keypoints[rows]) * (rows >= 0)[:, None]
        for wrist, hand in zip(_WRISTS, hands, strict=True):
            if hand is not None and points[wrist, 2] < 2 * SURE_SCORE:
                points[wrist] = usable(hand.keypoints[0])
        has_point, is_sure, is_seen = segments_in_view(points, lens.size)
        if not (is_sure[SPINE] or is_sure[SHOULDERS] or is_sure[EARS]):
            return None

        rays, to_room = lens.rays(points), self._camera.tilt.to_room
        sight = unit(has_point @ rays)
        guesses, errors = self._guesses(
            None if pose.world is None else pose.world[rows], rays, sight, is_sure
        )
        directions, middles = lift(rays, is_sure, guesses, errors)
        middles *= self._camera.scale
        for side, (arm, wrist, hand) in enumerate(zip(_ARMS, _WRISTS, hands, strict=True)):
            has_wrist = has_point[wrist] or (hand is not None and points[wrist, 2] > 0)
            if has_wrist and is_seen[SHOULDERS] and not is_seen[arm].all():  # as is usual at a desk
                shoulder = rays[_SHOULDERS[side]] * math.hypot(*middles[SHOULDERS])
                directions[arm] = _arm(shoulder, _HANGING[side] @ to_room, rays[wrist], *self._lengths[arm])
                is_seen[arm] = True
        if self._earlier is not None:
            sights = unit(middles)
            changes = np.vecdot(self._earlier - directions, sights)
            kept = np.exp(-seconds / _STEADYING) * np.maximum(1 - np.abs(changes) / _MOVING, 0)
            directions = unit(directions + (kept * changes)[:, None] * sights)
        ankles = rays[ANKLES]
        distances = np.vecdot(
            middles[LEGS][1::2] + directions[LEGS][1::2] * (self._lengths[LEGS][1] / 2), ankles
        )
        return _Figure(directions, is_seen, middles, ankles * distances[:, None])

    def _guesses(self, world: Array | None, rays: Array, sight: Array, is_sure: Flags) -> tuple[Array, Array]:
        """Rough directions of the segments, and their errors. Those of `world` serve if it fits the picture."""
        gaps = VECTORS @ rays
        if world is not None:
            guesses = unit(VECTORS @ usable(world) @ turned_towards(sight))
            across = guesses - (guesses @ sight)[:, None] * sight
            misfits = np.sqrt(np.vecdot(across, across)) - np.vecdot(across, unit(gaps))
            if guesses[SHOULDERS].any() and misfits @ is_sure < _MISFIT * is_sure.sum():
                if is_sure[LEGS].all():  # A trunk that is nearly in line with the legs is mostly more so.
                    lean = float((guesses[SPINE] + unit(guesses[LEGS].sum(axis=0))) @ sight)
                    guesses[SPINE] -= lean / 2 * math.exp(-((lean / _IN_LINE) ** 4)) * sight
                return guesses, GUESS_ERRORS
        # Else the person is upright, holds their limbs as before, and faces the way that their nose points.
        guesses = np.zeros((len(LENGTHS), 3)) if self._earlier is None else 0.8 * self._earlier
        up = self._camera.tilt.to_room[1]
        spine = unit(gaps[SPINE]) if is_sure[SPINE] else up
        right = cross(sight, spine)
        left = unit(gaps[EARS] @ right / LENGTHS[EARS] * right + gaps[FACE] @ right / LENGTHS[FACE] * sight)
        guesses[SPINE], guesses[HIPS:FACE] = up if spine @ up > 0.7 else spine, left
        guesses[FACE] = guesses[FEET] = cross(left, spine)
        return guesses, _NO_GUESS_ERRORS


def _arm(shoulder: Array, hanging: Array, ray: Array, upper: float, lower: float) -> Array:
    """The directions of an arm with these lengths whose wrist lies on the ray, with its elbow kept low."""
    elbow = shoulder + upper * hanging
    for _ in range(4):
        nearest = elbow @ ray
        slack = lower**2 - (elbow @ elbow - nearest**2)
        wrist = ray * (nearest - math.sqrt(max(slack, 0) + (lower / 4) ** 2))  # Hands are held in front.
        elbow = shoulder + upper * unit(wrist - lower * unit(wrist - elbow) - shoulder)
        if slack > 0:
            break
    return unit(np.array([elbow - shoulder, wrist - elbow]))
