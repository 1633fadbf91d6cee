"""A One Euro filter (Casiez, Roussel and Vogel, 2012) for every keypoint.

Its cut-off rises with the square of the speed, which parts noise from slow motion better than the
paper's straight line, and a keypoint that lands far from its last place is believed at once. What counts
as fast or far grows with the keypoint's own roughness, since some are ten times as noisy as others.
"""

from typing import NamedTuple

import numpy as np

from vulcam.pipeline.frame import Floats
from vulcam.pipeline.poses.people import Points

_RESTING_HERTZ = 0.1
_VELOCITY_HERTZ = 0.5
_ROUGHNESS_HERTZ = 1.0
# In long sides of the frame: a network's noise follows the pixels of its input, not the size of the person.
_LEAST_ROUGHNESS, _MOST_ROUGHNESS = 0.0012, 0.015
_SPEED = 4.5  # roughnesses a second: this adds 1 Hz
_SURPRISE = 5.0  # roughnesses: a miss of this much adds 1 Hz, and one twice as far adds 16


class Motion(NamedTuple):
    """People x keypoints."""

    seen: Points
    smoothed: Points
    velocity: Points
    step: Points  # from the sighting before
    roughness: Points  # real: the usual change from one step to the next


def advance(motion: Motion, points: Points, seconds: Floats, long_side: int) -> Motion:
    """`seconds` is a column: the time since each person was last seen."""
    decay = seconds * (-2 * np.pi)  # a low-pass filter at f hertz keeps exp(f * decay) of its state
    step, miss = points - motion.seen, motion.smoothed - points
    velocity = _low_pass(motion.velocity, step / seconds, _VELOCITY_HERTZ * decay)
    change = np.minimum(np.abs(step - motion.step), _MOST_ROUGHNESS * long_side)
    roughness = _low_pass(motion.roughness, change, _ROUGHNESS_HERTZ * decay)
    unit = roughness.real + _LEAST_ROUGHNESS * long_side
    hertz = (np.abs(velocity) / (_SPEED * unit)) ** 2 + (np.abs(miss) / (_SURPRISE * unit)) ** 4
    smoothed = _low_pass(motion.smoothed, points, (hertz + _RESTING_HERTZ) * decay)
    return Motion(points, smoothed, velocity, step, roughness)


def _low_pass(state: Points, sample: Points | Floats, decay: Floats) -> Points:
    return np.asarray(sample + (state - sample) * np.exp(decay))
