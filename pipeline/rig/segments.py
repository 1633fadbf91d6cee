"""`Segments`: which way each part of a body points, whether it is seen or has come to rest out of view."""

import math

from vulcam.models.lifting import EARS, FACE, FEET, HIPS, LEGS, SHOULDERS, SPINE
from vulcam.pipeline.rig.easing import Easing
from vulcam.pipeline.rig.observation import Observation
from vulcam.pipeline.rig.posture import NOSE_DROP
from vulcam.pipeline.rig.vector import LEFT, UP, ZERO, Vector

_ELBOWS_OUT, _HANDS_FORWARDS = 0.15, 0.3  # of arms that hang
_MOST_LEAN = 0.25  # the sine of the trunk's angle, when the hips are out of view
_SEAT_SECONDS = 3.0  # the time constant with which unseen hips come under the shoulders


class Segments:
    """Arms come to hang, and legs to stand straight. `spine` is the length from hips to shoulders."""

    def __init__(self, spine: float) -> None:
        self._spine, self._easing = spine, Easing()
        self._directions: list[Vector] = []
        self._seat: Vector | None = None  # where the hips are taken to be while they are out of view
        self._sway = 0.0  # the sine of the trunk's lean from there, to the side

    def follow(self, seen: Observation, seconds: float) -> list[Vector]:
        """A unit vector for each segment of `models.lifting`."""
        if seen.is_seen[SPINE]:
            self._seat = None
        targets = seen.directions if all(seen.is_seen) else self._with_rest(seen, seconds)
        rates = self._easing.rates(seen.is_seen, seconds)
        self._directions = [
            target if rate == 1 else now.plus(rate + 1e-9, target - now).unit()
            for now, target, rate in zip(self._directions or targets, targets, rates, strict=True)
        ]
        return self._directions.copy()

    def _with_rest(self, seen: Observation, seconds: float) -> list[Vector]:
        """The directions that are seen, and for the others those that they take at rest."""
        directions, is_seen = seen.directions, seen.is_seen
        targets = directions.copy()
        now = self._directions or targets
        spine = targets[SPINE] = directions[SPINE] if is_seen[SPINE] else self._lean(seen, seconds)
        # Limbs that hang would go through the floor under someone who lies.
        up = UP if spine.y > 0.3 else spine
        if is_seen[SHOULDERS] or is_seen[HIPS]:
            left = directions[SHOULDERS if is_seen[SHOULDERS] else HIPS]
        else:
            left = self._directions[SHOULDERS].across(spine) if self._directions else LEFT
        level, down = left.across(up), up * -1
        forwards = level.cross(up)

        def rest(row: int, direction: Vector) -> None:
            if not is_seen[row]:
                targets[row] = direction.unit()

        rest(HIPS, level)
        rest(SHOULDERS, left)
        rest(EARS, left)
        rest(FACE, left.across(spine).cross(spine).plus(-NOSE_DROP, spine))
        for side, sign in enumerate((1, -1)):
            arm, leg = 2 * side, LEGS.start + 2 * side
            rest(arm, down.plus(sign * _ELBOWS_OUT, level))
            rest(arm + 1, now[arm].plus(_HANDS_FORWARDS, forwards))
            rest(leg, down)
            rest(leg + 1, down)
            # A foot stays level under a shin that is about upright, and else at right angles to it.
            shin = now[leg + 1]
            rest(FEET.start + side, shin.cross(now[HIPS]).plus(4 * min(shin.y, 0) ** 2 + 1e-6, forwards))
        return targets

    def _lean(self, seen: Observation, seconds: float) -> Vector:
        """The spine of someone whose hips are out of view. They stay put while the shoulders sway."""
        if seen.places is None or not seen.is_seen[SHOULDERS]:
            return UP
        x, _, z = seen.places.middles[SHOULDERS].tolist()
        shoulders = Vector(x, 0, z)
        lean = ZERO if self._seat is None else (shoulders - self._seat) * (1 / self._spine)
        lean *= math.exp(-seconds / _SEAT_SECONDS) * _MOST_LEAN / max(abs(lean), _MOST_LEAN)
        if self._seat is not None:  # The picture shows a sway to the side, so that is not eased.
            self._directions[SPINE] = self._directions[SPINE].plus(lean.x - self._sway, LEFT)
        self._seat, self._sway = shoulders.plus(-self._spine, lean), lean.x
        return Vector(lean.x, 1, lean.z / 2).unit()  # Half of what one camera shows of depth is error.
