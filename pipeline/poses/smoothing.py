"""A One Euro filter (Casiez, Roussel and Vogel, 2012) for every keypoint, in units of the person's size.

Two additions keep it from lagging: the filter rides along with the body's steady drift, and a
keypoint that lands far from where it was expected is believed at once.
"""

import numpy as np
from numpy.typing import NDArray

from vulcam.pipeline.body import KEYPOINT_COUNT
from vulcam.pipeline.frame import Floats
from vulcam.pipeline.poses.people import points_of

_RESTING_HERTZ = 0.15
_HERTZ_PER_SPEED = 8.0  # speed is in sizes a second
_VELOCITY_HERTZ = 1.0
_SURPRISE = 0.02  # in sizes: a miss of this much adds 1 Hz, and one twice as far adds 16
_LEAST_DRIFT = 0.04  # in sizes a second: slower drift is taken for noise

MOTION = np.dtype(
    [
        ("seen", np.complex64, KEYPOINT_COUNT),
        ("scores", np.float32, KEYPOINT_COUNT),
        ("smoothed", np.complex64, KEYPOINT_COUNT),
        ("velocity", np.complex64, KEYPOINT_COUNT),
        ("drift", np.complex64),  # the whole body's velocity
    ]
)


def at_rest(motion: NDArray[np.void], keypoints: Floats) -> None:
    """Fill zeroed `motion` for people seen for the first time."""
    motion["seen"] = motion["smoothed"] = points_of(keypoints)
    motion["scores"] = keypoints[..., 2]


def advance(motion: NDArray[np.void], keypoints: Floats, sizes: Floats, seconds: Floats) -> NDArray[np.void]:
    """Update `motion`, a row for each person, with where they are now, and return it."""
    points, scores = points_of(keypoints), keypoints[..., 2]
    elapsed, size = seconds[:, None], sizes[:, None]
    drift = motion["drift"][:, None]
    steady = np.abs(drift / (size * _LEAST_DRIFT)) ** 4
    expected = motion["smoothed"] + drift * (elapsed * steady / (steady + 1))
    miss = points - expected
    velocity = motion["velocity"]
    velocity += _share(_VELOCITY_HERTZ, elapsed) * ((points - motion["seen"]) / elapsed - velocity)
    hertz = (
        _RESTING_HERTZ + np.abs(velocity) * (_HERTZ_PER_SPEED / size) + np.abs(miss / (size * _SURPRISE)) ** 4
    )
    weights = (scores * motion["scores"]) ** 2 + 1e-12
    motion["smoothed"] = expected + _share(hertz, elapsed) * miss
    motion["drift"] = (velocity * weights).sum(axis=1) / weights.sum(axis=1)
    motion["seen"], motion["scores"] = points, scores
    return motion


def _share(hertz: Floats | float, seconds: Floats) -> Floats:
    """What a low-pass filter with this cut-off takes from a new sample."""
    return np.asarray(-np.expm1(-2 * np.pi * hertz * seconds))
