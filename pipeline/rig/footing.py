"""`Footing`: where the hips are, with the feet on the floor, and held still while they are planted."""

import math
from typing import NamedTuple

import numpy as np

from vulcam.models.lifting import CHAINS, FEET, HIPS, LEGS, MIDDLES, SPINE
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.humanoid import END_SITES, OFFSETS, ROWS
from vulcam.pipeline.rig.observation import Observation, Places

# How much each segment's place tells of the hips'. Arms and head count only if nothing else is seen.
_WEIGHTS = np.array([0] * 4 + [0.5, 0.25] * 2 + [0, 0, 2, 2, 1, 0, 0]) + 1e-6
_TO_MIDDLES = MIDDLES @ CHAINS
_SIDES = np.array([[0.5], [-0.5]])
_EYE, _LEVEL = np.eye(3), np.array([1.0, 0, 1])

# Lengths are in metres, for a typical adult.
_ANKLE = float(OFFSETS[[0, *(ROWS[f"left{bone}"] for bone in ("UpperLeg", "LowerLeg", "Foot"))], 1].sum())
_TOES, _HEEL = float(OFFSETS[ROWS["leftToes"], 2] + END_SITES["leftToes"][2]), 0.05  # from the ankle
_HEAD, _KNEE, _SEAT = 0.3, 0.05, 0.1  # how far the body reaches beyond shoulders, knees and hips
_STILL, _LOW = 0.35, 0.06  # A foot is planted when it is slower and lower than these.
_STEP, _ROUGH_STEP = 0.03, 0.05  # It is let go when it has moved this far, for several cameras and for one.
_STRETCH = 0.2  # by which a planted foot may be held from where its leg would put it
_RELEASE = 0.08  # seconds: the time constant with which a foot that is let go rejoins its leg
_SLIP_SECONDS = 0.2  # and that with which the body returns to where it is seen
_LONGEST_LEAP = 0.8  # seconds. Whoever stays above the floor for longer stands on something.
_DAMPING = 0.003  # square metres. It keeps a straight knee from snapping.
# Seconds over which one camera's distance is averaged, with feet in view and without.
_DEPTH_SECONDS, _SEATED_SECONDS = 0.12, 0.4
_SIZE_ERROR, _ANKLE_ERROR = 0.035, 0.02  # of the distance that a body's size gives; of an ankle's height
_OFF_THE_FLOOR = 0.15  # A foot whose two distances differ by this share stands on something else.


class _Plant(NamedTuple):
    seen: list[float]  # where the ankle was seen to land
    held: Array  # where the body's own is kept


class Footing:
    """`lengths` are those of the person's segments, and `scale` is their height over the typical one."""

    def __init__(self, lengths: Array, scale: float) -> None:
        self._lengths, self._scale = lengths[:, None], scale
        self._place: Array | None = None  # where the point between the hips was last seen
        self._speed = 0.0  # away from the camera
        self._by_floor = 0.0  # the share that the floor adds to the distance
        self._ankles: list[list[float]] | None = None  # as they were last seen
        self._floor: float | None = None  # the height at which this person's soles are seen when they stand
        self._aloft = self._lift = 0.0  # for how many seconds, and by how many metres
        self._plants: list[_Plant | None] = [None, None]
        self._slip, self._shifts = (
            np.zeros(3),
            np.zeros((2, 3)),
        )  # by which hips and feet were moved for those
        #: For each foot, from 0 to 1: how surely it is planted.
        self.flatness = np.zeros(2)

    def place(self, seen: Observation, directions: Array, left: Array, seconds: float) -> Array:
        """The point between the hips. The `directions` of legs and feet are changed to suit it.

        `left` is the pelvis's axis.
        """
        easing = 1.0 if self._place is None else -math.expm1(-seconds / _RELEASE)
        drops = self._flatten(directions[FEET])
        hips = _SIDES * self._lengths[HIPS] * left
        legs, lengths = directions[LEGS].reshape(2, 2, 3), self._lengths[LEGS].reshape(2, 2, 1)
        reaches = hips + np.vecdot(legs, lengths, axis=1)
        has_feet = seen.is_seen[LEGS][1::2].tolist()
        if seen.places is None:
            place, self._plants, self._lift = (
                np.zeros(3) if self._place is None else self._place,
                [None, None],
                0,
            )
        else:
            place, ankles = self._measure(seen, seen.places, directions, drops, seconds)
            own = place + self._slip + reaches
            self._find_contacts(ankles, has_feet, drops, own, seen.places.camera, seconds)
        planted = [foot for foot, plant in enumerate(self._plants) if plant]
        self.flatness += ([plant is not None for plant in self._plants] - self.flatness) * easing

        # The body gives way to its planted feet, and the legs make up what is left.
        is_rough = seen.lengths is None
        self._slip *= math.exp(-seconds / _SLIP_SECONDS)
        shifts = self._shifts * (1 - easing)
        for foot, plant in enumerate(self._plants):
            if plant:
                shifts[foot] = plant.held - place - self._slip - reaches[foot]
        if planted:
            step = (shifts[planted[0]] + shifts[planted[-1]]) * (_LEVEL * (easing if is_rough else 1) / 2)
            self._slip += step
            shifts[planted] -= step
        soles = reaches[:, 1] - drops
        shifts[:, 1] = (min(soles) - soles) * self.flatness if is_rough else 0
        self._shifts = shifts
        if any(has_feet) or planted:
            _reach(legs, lengths, reaches - hips + shifts)
            soles = (hips + np.vecdot(legs, lengths, axis=1))[:, 1] - drops
        x, _, z = (place + self._slip).tolist()
        return np.array([x, self._lift + self._depth_below(soles, directions), z])

    def _flatten(self, feet: Array) -> Array:
        """Lay planted feet flat, unless they are clearly on their toes. Returns each ankle's height over its sole."""
        drops = []
        for foot, ((x, y, z), flatness) in enumerate(zip(feet.tolist(), self.flatness.tolist(), strict=True)):
            y *= 1 - flatness * min(max(3 - 5 * abs(y), 0), 1)
            size = math.hypot(x, y, z) + 1e-12
            feet[foot] = x / size, y / size, z / size
            drops.append((_ANKLE * math.hypot(x, z) + max(_HEEL * y, -_TOES * y)) / size)
        return self._scale * np.array(drops)

    def _measure(
        self, seen: Observation, places: Places, directions: Array, drops: Array, seconds: float
    ) -> tuple[Array, Array]:
        """Where the point between the hips is, and the ankles. One camera's distance is mended here."""
        weights, camera, ankles = _WEIGHTS * seen.is_seen, places.camera, places.ankles
        place = weights @ (places.middles - _TO_MIDDLES @ (directions * self._lengths)) / weights.sum()
        if camera is not None and self._place is not None:
            gain = -math.expm1(-seconds / (_DEPTH_SECONDS if seen.is_seen[LEGS].all() else _SEATED_SECONDS))
            heights = [ankles[foot, 1] - drops[foot] for foot, plant in enumerate(self._plants) if plant]
            if heights and places.ankle_level is not None:
                # The line of sight to a planted foot meets the floor. The steeper it is, the more that tells.
                below = camera[1] - places.ankle_level + _ANKLE * self._scale
                share = below / max(camera[1] - min(heights), 1e-3) - 1
                weight = below**2 / (below**2 + (_ANKLE_ERROR / _SIZE_ERROR) ** 2)
                self._by_floor = share * weight / (1 + (share / _OFF_THE_FLOOR) ** 6)
            else:
                self._by_floor *= 1 - gain / 4
            # An alpha-beta filter, along the line of sight alone.
            distance = math.dist(place, camera)
            expected = math.dist(self._place, camera) + self._speed * seconds
            surprise = distance * (1 + self._by_floor) - expected
            self._speed += gain * gain / (2 - gain) * surprise / seconds
            ratio = (expected + gain * surprise) / distance
            place, ankles = camera + (place - camera) * ratio, camera + (ankles - camera) * ratio
        self._place = place
        return place, ankles

    def _find_contacts(
        self,
        ankles: Array,
        has_feet: list[bool],
        drops: Array,
        own: Array,
        camera: Array | None,
        seconds: float,
    ) -> None:
        """Plant and release the feet. `ankles` are where they are seen, and `own` where the legs put them."""
        points, soles = ankles.tolist(), (ankles[:, 1] - drops).tolist()
        before, self._ankles = self._ankles or points, points
        if not any(has_feet):
            self._plants, self._floor, self._lift = (
                [None, None],
                None,
                self._lift * math.exp(-seconds / _RELEASE),
            )
            return
        lowest = min(sole for sole, is_seen in zip(soles, has_feet, strict=True) if is_seen)
        floor = 0.0 if camera is None else lowest if self._floor is None else self._floor
        sights = [[0.0] * 3] * 2 if camera is None else unit(ankles - camera).tolist()

        def moved(foot: int, start: list[float]) -> float:
            """How far, leaving out the part along one camera's line of sight."""
            (x, y, z), (u, v, w) = (a - b for a, b in zip(points[foot], start, strict=True)), sights[foot]
            return (
                math.hypot(y * w - z * v, z * u - x * w, x * v - y * u)
                if camera is not None
                else math.hypot(x, y, z)
            )

        low, step = _LOW * self._scale, _STEP if camera is None else _ROUGH_STEP
        for foot, plant in enumerate(self._plants):
            if not has_feet[foot]:
                self._plants[foot] = None
            elif plant:
                stretch = math.dist(plant.held[::2], own[foot, ::2])
                if max(moved(foot, plant.seen) / step, stretch / _STRETCH) > self._scale:
                    self._plants[foot] = None
            elif soles[foot] < min(lowest + low, floor + 2 * low) and (
                moved(foot, before[foot]) < _STILL * self._scale * seconds
            ):
                self._plants[foot] = _Plant(points[foot], own[foot] + self._shifts[foot])

        stands = any(self._plants)
        self._aloft = 0 if stands or lowest < floor + low else self._aloft + seconds
        if camera is not None and not 0 < self._aloft < _LONGEST_LEAP:
            floor += (lowest - floor) * -math.expm1(-seconds / (0.1 if stands or lowest < floor else 0.4))
        height = 0 if stands else max(lowest - floor, 0)
        self._floor = floor
        # A small height is taken for an error.
        self._lift = min(max(2 * height - low, 0), height) or self._lift * math.exp(-3 * seconds / _RELEASE)

    def _depth_below(self, soles: Array, directions: Array) -> float:
        """How far the body reaches below the hips, whether it stands, kneels, sits or is upside down."""
        ups, lengths = directions[:, 1].tolist(), self._lengths[:, 0].tolist()
        head = ups[SPINE] * (lengths[SPINE] + _HEAD * self._scale)
        knee = min(ups[LEGS][::2]) * lengths[LEGS.start] - _KNEE * self._scale
        return -float(min(*soles, head, knee, -_SEAT * self._scale))


def _reach(legs: Array, lengths: Array, targets: Array) -> None:
    """Turn 2 x 2 segments as little as brings each leg's end to its target: damped least squares."""
    stiffness = (float(lengths[0, 0, 0] ** 2 + lengths[0, 1, 0] ** 2) + _DAMPING) * _EYE
    for _ in range(2):
        vectors = legs * lengths
        misses = targets - vectors[:, 0] - vectors[:, 1]
        pulls = np.linalg.solve(stiffness - vectors.mT @ vectors, misses[:, :, None])
        legs[:] = unit(legs + lengths * (pulls.mT - (legs @ pulls) * legs))
