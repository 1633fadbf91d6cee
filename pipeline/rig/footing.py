"""`Footing`: where the hips are, with the feet on the floor, and held still while they are planted."""

import math

import numpy as np

from vulcam.models.lifting import CHAINS, FEET, HIPS, LEGS, MIDDLES, SPINE
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.humanoid import END_SITES, OFFSETS, ROWS
from vulcam.pipeline.rig.observation import Observation

# How much each segment's place tells of the hips'. The head counts only if nothing else is seen.
_WEIGHTS = np.array([1e-3] * 4 + [0.5, 0.25] * 2 + [0, 0, 2, 2, 1, 0, 0]) + 1e-6
_TO_MIDDLES = MIDDLES @ CHAINS
_SIDES = np.array([[0.5], [-0.5]])
_ANKLE = float(OFFSETS[[0, *(ROWS[f"left{bone}"] for bone in ("UpperLeg", "LowerLeg", "Foot"))], 1].sum())
_TOES, _HEEL = float(OFFSETS[ROWS["leftToes"], 2] + END_SITES["leftToes"][2]), 0.05  # from the ankle

_DEPTH_SECONDS = 0.3  # One camera's estimate of distance is averaged over about this time.
# A foot is planted when it is slower and lower than these, until it has left its place by the last.
_STILL, _LOW, _STEP = 0.35, 0.06, 0.05
_STRETCH = 0.2  # metres by which a planted foot may be held from where its leg would put it
_RELEASE = 0.08  # seconds: the time constant with which a foot that is let go rejoins its leg
_LONGEST_LEAP = 0.8  # seconds. Whoever stays above the floor for longer stands on something.
_DAMPING = 0.003  # square metres. It keeps a straight knee from snapping.
_EYE = np.eye(3)
ODO = [0.5]


class Footing:
    """`lengths` are those of the person's segments, and `scale` is their height over the typical one."""

    def __init__(self, lengths: Array, scale: float) -> None:
        self._lengths, self._scale = lengths[:, None], scale
        self._place: Array | None = None  # of the point between the hips, before the floor is considered
        self._speed = 0.0  # away from the camera
        self._ankles = np.zeros((2, 3))  # as they were last seen
        self._floor: float | None = None
        self._aloft = self._lift = 0.0  # for how many seconds, and by how many metres
        #: For each planted foot, where it was seen to land, and where the body's own foot is held.
        self._plants: list[tuple[Array, Array] | None] = [None, None]
        self._shifts = np.zeros((2, 3))  # by which the feet were moved
        #: For each foot, from 0 to 1: how surely it is planted.
        self.flatness = np.zeros(2)

    def place(self, seen: Observation, directions: Array, left: Array, seconds: float) -> Array:
        """The point between the hips. The `directions` of legs and feet are changed to suit it.

        `left` is the pelvis's axis.
        """
        is_first = self._place is None
        place, ankles = self._measure(seen, directions, seconds)
        feet = directions[FEET]
        # A planted foot lies flat, unless it is clearly on its toes.
        feet[:, 1] *= 1 - self.flatness * np.minimum(np.maximum(3 - 5 * np.abs(feet[:, 1]), 0), 1)
        feet[:] = unit(feet)
        drops = self._scale * np.array(
            [_ANKLE * math.sqrt(max(1 - y * y, 0)) + max(_HEEL * y, -_TOES * y) for y in feet[:, 1].tolist()]
        )
        hips = _SIDES * self._lengths[HIPS] * left
        legs, lengths = directions[LEGS].reshape(2, 2, 3), self._lengths[LEGS].reshape(2, 2, 1)
        reaches = hips + (legs * lengths).sum(axis=1)
        is_planted = self._contacts(seen, ankles, drops, place + reaches, seconds, is_first)
        self.flatness += (is_planted - self.flatness) * (1 if is_first else -math.expm1(-seconds / _RELEASE))

        shifts = self._shifts * math.exp(-seconds / _RELEASE)
        for foot, plant in enumerate(self._plants):
            if plant is not None:
                shifts[foot] = plant[1] - place - reaches[foot]
        if seen.camera is not None and is_planted.any():
            # The legs tell how far the body has moved over a planted foot, which one camera hardly sees.
            away = unit((place - seen.camera) * (1, 0, 1))
            step = ODO[0] * (shifts[is_planted] @ away).mean() * away
            place += step
            shifts[is_planted] -= step
        soles = reaches[:, 1] - drops
        shifts[:, 1] = (soles.min() - soles) * self.flatness
        self._place, self._shifts = place, shifts
        if shifts.any():
            _reach(legs, lengths, reaches - hips + shifts)
            soles = (hips + (legs * lengths).sum(axis=1))[:, 1] - drops
        return np.array([place[0], self._lift + self._lowest(soles, directions), place[2]])

    def _measure(self, seen: Observation, directions: Array, seconds: float) -> tuple[Array, Array]:
        """Where the point between the hips is seen to be, and the ankles."""
        weights, vectors = _WEIGHTS * seen.is_seen, directions * self._lengths
        place = weights @ (seen.middles - _TO_MIDDLES @ vectors) / weights.sum()
        ankles = (seen.middles + seen.directions * self._lengths / 2)[LEGS][1::2]
        if seen.camera is None or self._place is None:
            return place, ankles
        # An alpha-beta filter, along the line of sight alone.
        distance = math.dist(place, seen.camera)
        expected = math.dist(self._place, seen.camera) + self._speed * seconds
        gain = -math.expm1(-seconds / _DEPTH_SECONDS)
        self._speed += gain * gain / (2 - gain) * (distance - expected) / seconds
        ratio = (expected + gain * (distance - expected)) / distance
        return seen.camera + (place - seen.camera) * ratio, seen.camera + (ankles - seen.camera) * ratio

    def _contacts(
        self, seen: Observation, ankles: Array, drops: Array, own: Array, seconds: float, is_first: bool
    ) -> np.ndarray:
        """Which feet are planted. `ankles` are where they are seen, and `own` where the legs would put them."""
        has_foot = seen.is_seen[LEGS][1::2].tolist()
        soles = (ankles[:, 1] - drops).tolist()
        lowest = min((sole for sole, is_seen in zip(soles, has_foot, strict=True) if is_seen), default=None)
        if seen.camera is None:
            self._floor = 0.0
        elif lowest is None or self._floor is None:
            self._floor = lowest
        sights = np.zeros((2, 3)) if seen.camera is None else unit(ankles - seen.camera)

        def moved(foot: int, start: Array) -> float:
            """Metres, leaving out those along one camera's line of sight."""
            step = ankles[foot] - start
            return math.sqrt(max(step @ step - (step @ sights[foot]) ** 2, 0)) / self._scale

        low = _LOW * self._scale
        for foot, plant in enumerate(self._plants):
            if lowest is None or self._floor is None or not has_foot[foot]:
                self._plants[foot] = None
            elif plant is not None:
                if moved(foot, plant[0]) > _STEP or math.dist(plant[1][::2], own[foot, ::2]) > _STRETCH:
                    self._plants[foot] = None
            elif soles[foot] < min(lowest + low, self._floor + 2 * low) and (
                is_first or moved(foot, self._ankles[foot]) < _STILL * seconds
            ):
                self._plants[foot] = ankles[foot], own[foot] + self._shifts[foot]
        self._ankles = ankles
        is_planted = np.array([plant is not None for plant in self._plants])

        lift = 0.0
        if lowest is not None and self._floor is not None:
            self._aloft = 0 if is_planted.any() or lowest < self._floor + low else self._aloft + seconds
            if seen.camera is not None and not 0 < self._aloft < _LONGEST_LEAP:
                is_sure = is_planted.any() or lowest < self._floor
                self._floor += (lowest - self._floor) * -math.expm1(-seconds / (0.1 if is_sure else 0.4))
            height = lowest - self._floor
            lift = 0 if is_planted.any() else min(max(2 * height - low, 0), max(height, 0))
        self._lift = lift if lift else self._lift * math.exp(-seconds / 0.03)
        return is_planted

    def _lowest(self, soles: Array, directions: Array) -> float:
        """How far the body reaches below the hips. For someone who is upside down that is to the head."""
        head = float(directions[SPINE, 1] * (self._lengths[SPINE, 0] + 0.3 * self._scale))
        knees = (directions[LEGS] * self._lengths[LEGS])[::2, 1].min() - 0.05 * self._scale
        return -min(float(soles.min()), head, float(knees), -0.1 * self._scale)


def _reach(legs: Array, lengths: Array, targets: Array) -> None:
    """Turn 2 x 2 segments as little as brings each leg's end to its target: damped least squares."""
    for _ in range(2):
        vectors = legs * lengths
        freedom = (np.vecdot(lengths[0, :, 0], lengths[0, :, 0]) + _DAMPING) * _EYE - vectors.mT @ vectors
        pulls = np.linalg.solve(freedom, (targets - vectors.sum(axis=1))[:, :, None])
        legs[:] = unit(legs + lengths * (pulls.mT - (legs @ pulls) * legs))
