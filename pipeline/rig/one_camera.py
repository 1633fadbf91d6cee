"""Observes people through one camera, whose tilt and whose distance from them are unknown.

The camera's axes here are x to the right, y up and z backwards, so a level camera's are the room's.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import SIDES
from vulcam.models.lifting import (
    EARS,
    FACE,
    FEET,
    GUESS_ERRORS,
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
from vulcam.models.vectors import Array, Flags, unit
from vulcam.pipeline.result import Pose, Result
from vulcam.pipeline.rig.face import shapes_of
from vulcam.pipeline.rig.humanoid import HEIGHT
from vulcam.pipeline.rig.lens import Lens, turned_towards
from vulcam.pipeline.rig.observation import ANKLES, Observation, Places, usable
from vulcam.pipeline.rig.posture import NOSE_DROP
from vulcam.pipeline.rig.tilt import Ground, Tilt
from vulcam.pipeline.rig.vector import FORWARDS, UP, ZERO, Vector, rows_of, vectors_of
from vulcam.pipeline.rig.visibility import OPPOSITES, parts_of, segments_in_view

_SHOULDERS, _WRISTS = ([POINTS.index(f"{side}_{joint}") for side in SIDES] for joint in ("shoulder", "wrist"))
_SHINS = LEGS.start + 1, LEGS.start + 3
_HANGING = [Vector(x, -1, 0.3).unit() for x in (0.2, -0.2)]  # the upper arms of someone who faces the camera
_NO_GUESS_ERRORS = np.array([0.7] * 4 + [0.5] * 6 + [0.2, 0.4, 0.4, 0.3, 0.3])
_MISFIT = 0.1  # A `world` whose segments point this far from the picture's, on average, is of another pose.
_IN_LINE = 0.45  # the sine up to which a trunk's lean from the legs is taken to be half error
# Seconds over which each segment's slope is averaged while it rests. It is far noisier than the picture.
_STEADYING = np.array([0.1] * 8 + [0.2] * 7)
_MOVING = 0.5  # A change this great in a slope's sine is followed at once.
# A hand with this many pixels to the metre is averaged over this time, and a smaller one over a longer.
_CLEAR_HAND, _HAND_SECONDS = 400, 0.035


class CameraView:
    """What is known of the camera. The room's origin is where it first saw someone."""

    def __init__(self, height: float, fov: float) -> None:
        self.scale, self._fov, self.tilt = height / HEIGHT, fov, Tilt()
        self.origin: Array | None = None
        self._lens = Lens(fov, 0, 0)

    def lens_for(self, result: Result) -> Lens:
        if self._lens.size != (result.width, result.height):
            self._lens = Lens(self._fov, result.width, result.height)
        return self._lens


class PersonView:
    """One person, through that camera."""

    def __init__(self, camera: CameraView) -> None:
        self._camera, self._ground = camera, Ground()
        self._lengths = (LENGTHS * camera.scale).tolist()
        self._earlier: Array | None = None  # the directions in the frame before

    def observe(self, id: int, pose: Pose | None, result: Result, seconds: float) -> Observation:
        """Without a pose, only hands and a face are seen. `seconds` have passed since the last time."""
        *hands, face = parts_of(id, pose, result)
        lens = self._camera.lens_for(result)
        figure = None if pose is None else self._figure(pose, hands, lens, result.mirrored, seconds)
        self._earlier = figure[0] if figure else None
        rows, is_seen, places = figure or (np.zeros((len(LENGTHS), 3)), [False] * len(LENGTHS), None)

        turn = self._camera.tilt.to_room
        directions = vectors_of(rows.dot(turn))
        if (head := lens.head(face)) is not None:
            left, down, back = vectors_of(head.dot(turn))
            directions[EARS], directions[FACE] = left, (down * NOSE_DROP - back).unit()
            is_seen[EARS] = is_seen[FACE] = abs(left) > 0.5
        vectors, scales = lens.hands(hands, turn)
        has_hands = [scale > 0 for scale in scales]
        for side, row in enumerate((0, 2)):
            if has_hands[side] and not is_seen[row + 1]:  # With no arm in view, it is held out in front.
                forearm = Vector(*vectors[side, 0].tolist()).unit().plus(0.6, FORWARDS).unit()
                directions[row : row + 2], is_seen[row : row + 2] = (_HANGING[side], forearm), (True, True)
        blur = [_HAND_SECONDS * (_CLEAR_HAND / max(scale, _CLEAR_HAND / 4)) ** 2 for scale in scales]
        shapes = shapes_of(face, mirrored=result.mirrored)
        return Observation(directions, is_seen, places, vectors, has_hands, blur, shapes)

    def _figure(
        self, pose: Pose, hands: Sequence[Pose | None], lens: Lens, mirrored: bool, seconds: float
    ) -> tuple[Array, list[bool], Places] | None:
        """The segments in the camera's axes, which are seen, and where. None without a trunk or a head."""
        rows = point_rows(pose.skeleton.names)
        if mirrored:  # The mirror image of a left arm is a right arm.
            rows = rows.take(OPPOSITES)
        points = usable(pose.keypoints.take(rows, 0))
        points[rows < 0] = 0.0
        for wrist, hand in zip(_WRISTS, hands, strict=True):
            if hand is not None and points.item(wrist, 2) < 2 * SURE_SCORE:
                points[wrist] = usable(hand.keypoints[:1])
        has_point, is_sure, is_seen = segments_in_view(points, lens.size)
        if not (is_sure[SPINE] or is_sure[SHOULDERS] or is_sure[EARS]):
            return None

        rays = lens.rays(points)
        sight, gaps = Vector(*has_point.dot(rays).tolist()).unit(), VECTORS.dot(rays)
        guesses = None if pose.world is None else _from_world(pose.world.take(rows, 0), gaps, sight, is_sure)
        if guesses is None:
            directions, middles = lift(rays, is_sure, self._guess(gaps, sight, is_sure), _NO_GUESS_ERRORS)
        else:
            directions, middles = lift(rays, is_sure, guesses, GUESS_ERRORS)
        middles *= self._camera.scale
        for side, (wrist, hand) in enumerate(zip(_WRISTS, hands, strict=True)):
            arm, has_wrist = slice(2 * side, 2 * side + 2), has_point[wrist] or (hand and points[wrist, 2])
            if not all(is_seen[arm]) and has_wrist and is_seen[SHOULDERS]:  # as is usual at a desk
                shoulder, ray = vectors_of(rays.take((_SHOULDERS[side], wrist), 0))
                shoulder *= math.hypot(*middles[SHOULDERS].tolist())
                hanging = _HANGING[side] + UP - self._camera.tilt.up
                directions[arm], is_seen[arm] = (
                    _arm(shoulder, hanging, ray, *self._lengths[arm]),
                    (True, True),
                )
        if self._earlier is not None:
            along = np.array((sight.x, sight.y, sight.z))
            changes = (self._earlier - directions).dot(along)
            kept = np.exp(-seconds / _STEADYING) * np.maximum(1.0 - np.abs(changes) / _MOVING, 0.0)
            directions = unit(directions + (kept * changes)[:, None] * along)
        return directions, is_seen, self._places(directions, is_seen, middles, rays, seconds)

    def _places(
        self, directions: Array, is_seen: list[bool], middles: Array, rays: Array, seconds: float
    ) -> Places:
        """In the room. The camera's tilt is learnt here too."""
        camera, ankles = self._camera, []
        for ankle, shin in zip(ANKLES, _SHINS, strict=True):
            ray, middle, direction = (
                Vector(*each.tolist()) for each in (rays[ankle], middles[shin], directions[shin])
            )
            ankles.append(ray * (middle.plus(self._lengths[shin] / 2, direction) @ ray))
        camera.tilt.update(directions, is_seen, ankles, self._ground, seconds)
        if camera.origin is None:
            camera.origin = middles[SPINE if is_seen[SPINE] else SHOULDERS]
        ground = self._ground.middle
        points = np.concatenate((middles, rows_of([*ankles, ZERO, ground or ZERO])))
        points = (points - camera.origin).dot(camera.tilt.to_room)
        *ankles, place, level = vectors_of(points[-4:])
        return Places(points[:-4], ankles, place, None if ground is None else level.y)

    def _guess(self, gaps: Array, sight: Vector, is_sure: Flags) -> Array:
        """Directions without `world`: upright, with limbs as before, and facing the way the nose points."""
        guesses = np.zeros((len(LENGTHS), 3)) if self._earlier is None else 0.8 * self._earlier
        up, (spine, ears, face) = self._camera.tilt.up, vectors_of(gaps.take((SPINE, EARS, FACE), 0))
        spine = spine.unit() if is_sure[SPINE] else up
        right = sight.cross(spine)
        left = (right * (ears @ right / LENGTHS[EARS])).plus(face @ right / LENGTHS[FACE], sight).unit()
        forwards = left.cross(spine)
        guesses[FEET.start :] = rows_of(
            [forwards] * 2 + [up if spine @ up > 0.7 else spine] + [left] * 3 + [forwards]
        )
        return guesses


def _from_world(world: NDArray[Any], gaps: Array, sight: Vector, is_sure: Flags) -> Array | None:
    """The directions of its segments, in the camera's axes. None if they do not fit the picture's `gaps`."""
    guesses, along = (
        unit(VECTORS.dot(usable(world)).dot(turned_towards(sight))),
        np.array((sight.x, sight.y, sight.z)),
    )
    depths = guesses.dot(along)
    misfits = np.sqrt(1.000001 - depths * depths) - np.vecdot(guesses, unit(gaps))
    if (misfits - _MISFIT).dot(is_sure) > 0:
        return None
    if all(is_sure[LEGS].tolist()):  # A trunk that is nearly in line with the legs is mostly more so.
        lean = depths.item(SPINE) + sum(depths[LEGS].tolist()) / 4
        guesses[SPINE] -= lean / 2 * math.exp(-((lean / _IN_LINE) ** 4)) * along
    return guesses


def _arm(shoulder: Vector, hanging: Vector, ray: Vector, upper: float, lower: float) -> Array:
    """The directions of an arm with these lengths whose wrist lies on the ray, with its elbow kept low."""
    elbow = shoulder.plus(upper, hanging.unit())
    for _ in range(4):
        nearest = elbow @ ray
        slack = lower**2 - (elbow @ elbow - nearest**2)
        wrist = ray * (nearest - math.sqrt(max(slack, 0) + (lower / 4) ** 2))  # Hands are held in front.
        elbow = shoulder.plus(upper, (wrist.plus(-lower, (wrist - elbow).unit()) - shoulder).unit())
        if slack > 0:
            break
    return rows_of([(elbow - shoulder).unit(), (wrist - elbow).unit()])
