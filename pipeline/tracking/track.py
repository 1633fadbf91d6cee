"""`Track`: where one thing is and how it moves, by a Kalman filter of constant velocity.

Places are x + iy in pixels. Both axes share one covariance, so plain Python does it faster than NumPy would.
"""

from typing import NamedTuple

# Standard deviations, in the thing's own size: the square root of its box's area.
PLACE_NOISE = 0.07
_FIRST_SPEED, _SPEED_DRIFT = 1.5, 0.7  # a second; and the change in that over one second
# And in long sides of the frame, since a hand is small but moves as fast as its body.
_FIRST_FRAME_SPEED, _FRAME_SPEED_DRIFT = 0.1, 0.03
_RESIZING_SECONDS = 0.15


class Track(NamedTuple):
    id: int
    class_id: int
    centre: complex
    sides: complex  # width + i height
    velocity: complex  # pixels a second
    place_variance: float
    covariance: float
    speed_variance: float
    unseen: float = 0.0  # seconds since it was last detected
    sightings: int = 1
    was_clear: bool = False  # of all others, when it was last detected

    @classmethod
    def started(cls, id: int, class_id: int, centre: complex, sides: complex, long_side: int) -> "Track":
        area = sides.real * sides.imag
        speed_variance = _FIRST_SPEED**2 * area + (_FIRST_FRAME_SPEED * long_side) ** 2
        return cls(id, class_id, centre, sides, 0j, PLACE_NOISE**2 * area, 0, speed_variance)

    def predicted(self, seconds: float, shift: complex, long_side: int) -> "Track":
        """This much later, when the camera has moved the whole picture by `shift`."""
        id, class_id, centre, sides, velocity, place, both, speed, unseen, sightings, was_clear = self
        drift = (_SPEED_DRIFT**2 * sides.real * sides.imag + (_FRAME_SPEED_DRIFT * long_side) ** 2) * seconds
        place += (2 * both + (speed + drift / 3) * seconds) * seconds
        both += (speed + drift / 2) * seconds
        centre += velocity * seconds + shift
        speed, unseen = speed + drift, unseen + seconds
        return Track(id, class_id, centre, sides, velocity, place, both, speed, unseen, sightings, was_clear)

    def corrected(
        self, miss: complex, centre: complex, sides: complex, class_id: int, is_clear: bool
    ) -> "Track":
        """After a detection that has this box, and whose body lies `miss` from where it was expected.

        For a pose that is not the way to the box's centre, which also moves when a limb comes into view.
        """
        id, _, _, old_sides, velocity, place, both, speed, unseen, sightings, _ = self
        total = place + PLACE_NOISE**2 * old_sides.real * old_sides.imag
        kept = 1 - place / total
        return Track(
            id,
            class_id,
            centre - kept * miss,
            old_sides + (sides - old_sides) * unseen / (unseen + _RESIZING_SECONDS),
            velocity + both / total * miss,
            place * kept,
            both * kept,
            speed - both * both / total,
            0.0,
            sightings + 1,
            is_clear,
        )
