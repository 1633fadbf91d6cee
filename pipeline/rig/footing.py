"""`Footing`: where the hips are, with the feet on the floor, and held still while they are planted."""

import math
from dataclasses import dataclass

import numpy as np

from vulcam.models.lifting import CHAINS, FEET, HIPS, LEGS, MIDDLES, SPINE
from vulcam.pipeline.rig.humanoid import END_SITES, OFFSETS, ROWS
from vulcam.pipeline.rig.observation import Observation, Places
from vulcam.pipeline.rig.proportions import Proportions
from vulcam.pipeline.rig.vector import ZERO, Vector, rows_of

# How much each segment's place tells of the hips'. Arms and head count only if nothing else is seen.
_WEIGHTS = np.array([0] * 4 + [0.5, 0.25] * 2 + [0, 0, 2, 2, 1, 0, 0]) + 1e-6

# Lengths are in metres, for a typical adult.
_ANKLE = float(OFFSETS[[0, *(ROWS[f"left{bone}"] for bone in ("UpperLeg", "LowerLeg", "Foot"))], 1].sum())
_TOES, _HEEL = float(OFFSETS[ROWS["leftToes"], 2] + END_SITES["leftToes"][2]), 0.05  # from the ankle
_HEAD, _KNEE, _SEAT = 0.3, 0.05, 0.1  # how far the body reaches beyond shoulders, knees and hips
_STILL, _LOW = 0.35, 0.06  # A foot is planted when it moves less in a second, and is lower, than these.
_STEP, _MONOCULAR_STEP = 0.03, 0.05  # A foot is let go after moving this far, with several cameras or one.
_STRETCH = 0.2  # It is also let go when it is held this far from where its leg would put it.
# Time constants in seconds: of a foot's taking hold and letting go, and of the hips' return to their place.
_RELEASE, _SLIP_SECONDS = 0.08, 0.2
# Whoever walks in and sits down would stay far from the origin, at which a receiver's camera looks.
_HOMING_SECONDS = 3.0
_LONGEST_LEAP = 0.8  # seconds. Whoever stays above the floor for longer stands on something.
_DAMPING = 0.003  # square metres. It keeps a straight knee from snapping.
# Seconds over which one camera's distance is averaged, with legs in view and without.
_DEPTH_SECONDS, _SEATED_SECONDS = 0.12, 0.4
_SIZE_ERROR, _ANKLE_ERROR = 0.035, 0.02  # of the distance that a body's size gives; of an ankle's height
_OFF_THE_FLOOR = 0.15  # A foot whose two distances differ by this share stands on something else.


@dataclass(slots=True)
class _Foot:
    is_seen: bool = False
    drop: float = 0.0  # from the ankle down to the sole
    reach: Vector = ZERO  # from between the hips to the ankle
    ankle: Vector | None = None  # where that was last seen
    landing: Vector | None = None  # While it is planted: where the ankle was seen to land,
    held: Vector = ZERO  # and where the skeleton's own is kept.
    shift: Vector = ZERO  # by which it is moved from where its leg would put it
    flatness: float = 0.0  # from 0 to 1: how surely it is planted


class Footing:
    """Places one person's hips in each frame. It tracks foot contacts, and keeps planted feet still."""

    def __init__(self, proportions: Proportions) -> None:
        self._lengths, self._scale = proportions.lengths.tolist(), proportions.scale
        self._to_middles = MIDDLES @ CHAINS * proportions.lengths
        self._feet = _Foot(), _Foot()
        self._place: Vector | None = None  # where the point between the hips was last seen
        self._slip = ZERO  # by which it is moved for the planted feet
        self._home = ZERO  # what is taken off it to bring someone at a desk to the origin
        self._speed = 0.0  # away from the camera
        self._by_floor = 0.0  # the share that the floor adds to the distance
        self._floor: float | None = None  # the height at which this person's soles are seen when they stand
        self._aloft = self._lift = 0.0  # for how many seconds, and by how many metres

    @property
    def flatness(self) -> list[float]:
        """For each foot, from 0 to 1: how surely its sole lies on the floor."""
        return [foot.flatness for foot in self._feet]

    def place(self, seen: Observation, directions: list[Vector], left: Vector, seconds: float) -> Vector:
        """The point between the hips. The `directions` of legs and feet are changed to suit it.

        `left` is the pelvis's axis.
        """
        easing = 1.0 if self._place is None else -math.expm1(-seconds / _RELEASE)
        thigh, shin = self._lengths[LEGS][:2]
        hips = [left * (sign * self._lengths[HIPS]) for sign in (0.5, -0.5)]
        rows = LEGS.start, LEGS.start + 2
        for side, (foot, row) in enumerate(zip(self._feet, rows, strict=True)):
            foot.is_seen = seen.is_seen[row + 1] and seen.places is not None
            foot.reach = hips[side].plus(thigh, directions[row]).plus(shin, directions[row + 1])
            directions[FEET.start + side] = self._flattened(foot, directions[FEET.start + side])
        ankles = [] if seen.places is None else self._measure(seen, seen.places, directions, seconds)
        place = (self._place or ZERO).plus(math.exp(-seconds / _SLIP_SECONDS), self._slip)
        lowest, soles = min(foot.reach.y - foot.drop for foot in self._feet), []
        overhang = max(lowest - self._lowest_part(directions), 0)
        self._find_contacts(ankles, place, seen.places and seen.places.camera, overhang, seconds)

        # The body gives way to its planted feet, and the legs make up what is left.
        if planted := [foot.held - foot.reach for foot in self._feet if foot.landing]:
            place = place.plus(easing if seen.is_monocular else 1, (planted[0] + planted[-1]) * 0.5 - place)
        self._slip = place - (self._place or ZERO)
        for foot, hip, row in zip(self._feet, hips, rows, strict=True):
            foot.flatness += (bool(foot.landing) - foot.flatness) * easing
            shift = foot.held - place - foot.reach if foot.landing else foot.shift * (1 - easing)
            # One camera's errors of depth would leave one of two planted feet in the air.
            sink = (lowest - foot.reach.y + foot.drop) * foot.flatness * seen.is_monocular
            foot.shift = Vector(shift.x, sink, shift.z)
            leg = _reaching(directions[row] * thigh, directions[row + 1] * shin, foot.shift)
            directions[row : row + 2] = leg
            soles.append(hip.y + thigh * leg[0].y + shin * leg[1].y - foot.drop)
        if seen.is_monocular and not seen.is_seen[SPINE]:
            self._home = self._home.plus(-math.expm1(-seconds / _HOMING_SECONDS), place - self._home)
        place -= self._home
        return Vector(place.x, self._lift - min(*soles, self._lowest_part(directions)), place.z)

    def _lowest_part(self, directions: list[Vector]) -> float:
        """Its height over the hips. Whoever kneels, sits or is upside down rests on it, not on their feet."""
        head = directions[SPINE].y * (self._lengths[SPINE] + _HEAD * self._scale)
        knee = self._lengths[LEGS.start] * min(thigh.y for thigh in directions[LEGS][::2])
        return float(min(head, knee - _KNEE * self._scale, -_SEAT * self._scale))

    def _flattened(self, foot: _Foot, direction: Vector) -> Vector:
        """A planted foot lies flat, unless it is clearly on its toes. This sets its `drop`."""
        kept = 1 - foot.flatness * min(max(3 - 5 * abs(direction.y), 0), 1)
        flat = Vector(direction.x, direction.y * kept, direction.z).unit()
        foot.drop = self._scale * (_ANKLE * math.hypot(flat.x, flat.z) + max(_HEEL * flat.y, -_TOES * flat.y))
        return flat

    def _measure(
        self, seen: Observation, places: Places, directions: list[Vector], seconds: float
    ) -> list[Vector]:
        """Find the point between the hips, and return the ankles. One camera's distance is mended here."""
        weights, camera, ankles = _WEIGHTS * seen.is_seen, places.camera, places.ankles
        total = weights.dot(places.middles - self._to_middles.dot(rows_of(directions)))
        before, self._place = self._place, Vector(*total.tolist()) * (1 / sum(weights.tolist()))
        if camera is None or before is None:
            return ankles
        gain = -math.expm1(-seconds / (_DEPTH_SECONDS if all(seen.is_seen[LEGS]) else _SEATED_SECONDS))
        soles = [ankle.y - foot.drop for ankle, foot in zip(ankles, self._feet, strict=True) if foot.landing]
        if soles and places.ankle_level is not None:
            # The line of sight to a planted foot meets the floor. The steeper it is, the more that tells.
            below = camera.y - places.ankle_level + _ANKLE * self._scale
            share = below / max(camera.y - min(soles), 1e-3) - 1
            weight = below**2 / (below**2 + (_ANKLE_ERROR / _SIZE_ERROR) ** 2)
            self._by_floor = share * weight / (1 + (share / _OFF_THE_FLOOR) ** 6)
        else:
            self._by_floor *= 1 - gain / 4
        # An alpha-beta filter, along the line of sight alone.
        sight, expected = self._place - camera, abs(before - camera) + self._speed * seconds
        innovation = abs(sight) * (1 + self._by_floor) - expected
        self._speed += gain * gain / (2 - gain) * innovation / seconds
        ratio = (expected + gain * innovation) / (abs(sight) + 1e-9)
        self._place = camera.plus(ratio, sight)
        return [camera.plus(ratio, ankle - camera) for ankle in ankles]

    def _find_contacts(
        self, ankles: list[Vector], place: Vector, camera: Vector | None, overhang: float, seconds: float
    ) -> None:
        """Plant and release the feet, and find how far the body is above the floor.

        `overhang` is how far another part reaches below the lower sole.
        """
        soles = [ankle.y - foot.drop for ankle, foot in zip(ankles, self._feet, strict=False) if foot.is_seen]
        lowest, low = min(soles, default=0.0), _LOW * self._scale
        floor = 0.0 if camera is None else lowest if self._floor is None else self._floor
        for side, foot in enumerate(self._feet):
            if not foot.is_seen:
                foot.ankle = foot.landing = None
                continue
            ankle, own = ankles[side], place + foot.reach
            step = ankle - (foot.landing or foot.ankle or ankle)
            # One camera hardly sees a step along its line of sight.
            moved = abs(step if camera is None else step.cross((ankle - camera).unit())) / self._scale
            if foot.landing:
                stretch = math.hypot(foot.held.x - own.x, foot.held.z - own.z) / self._scale
                if moved > (_STEP if camera is None else _MONOCULAR_STEP) or stretch > _STRETCH:
                    foot.landing = None
            elif moved < _STILL * seconds and ankle.y - foot.drop < min(lowest + low, floor + 2 * low):
                foot.landing, foot.held = ankle, own + foot.shift
            foot.ankle = ankle

        stands = not soles or any(foot.landing for foot in self._feet)
        self._aloft = 0 if stands or lowest < floor + low else self._aloft + seconds
        if camera is not None and not 0 < self._aloft < _LONGEST_LEAP:
            floor += (lowest - floor) * -math.expm1(-seconds / (0.1 if stands or lowest < floor else 0.4))
        self._floor, height = floor if soles else None, 0 if stands else max(lowest - overhang - floor, 0)
        # A small height is taken for an error.
        self._lift = min(max(2 * height - low, 0), height) or self._lift * math.exp(-3 * seconds / _RELEASE)


def _reaching(thigh: Vector, shin: Vector, shift: Vector) -> list[Vector]:
    """The directions of a leg that is turned as little as shifts its ankle: damped least squares."""
    target, first, second = thigh + shin + shift, thigh @ thigh, shin @ shin
    for _ in range(2):
        if abs(shift) < 5e-4:
            break
        # Woodbury's identity leaves two equations, for the parts of the pull along the two bones.
        shared, along_thigh, along_shin = thigh @ shin, thigh @ shift, shin @ shift
        determinant = (first + _DAMPING) * (second + _DAMPING) - shared * shared
        on_thigh = ((first + _DAMPING) * along_thigh + shared * along_shin) / determinant
        on_shin = ((second + _DAMPING) * along_shin + shared * along_thigh) / determinant
        pull = shift.plus(on_thigh, thigh).plus(on_shin, shin) * (1 / (first + second + _DAMPING))
        thigh = (thigh * (1 - on_thigh)).plus(first, pull).unit() * math.sqrt(first)
        shin = (shin * (1 - on_shin)).plus(second, pull).unit() * math.sqrt(second)
        shift = target - thigh - shin
    return [thigh.unit(), shin.unit()]
