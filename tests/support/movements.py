"""Generated movements of one joint, and poses that show them."""

import numpy as np

from vulcam import Pose, Result
from vulcam.models.coco import COCO

LEG = [COCO.index(f"left_{name}") for name in ("hip", "knee", "ankle")]


def bent(degrees, turn=0.0, score=0.9, id=1):
    """A pose of which only the left leg is sure, with its knee at this angle."""
    keypoints = np.zeros((17, 3), np.float32)
    leg = 200 + 200j + np.exp(1j * turn) * np.array([90, 0, 60 * np.exp(1j * np.radians(degrees))])
    keypoints[LEG] = np.column_stack([leg.real, leg.imag, [0.9, 0.9, score]])
    return Pose(id, 0.75, keypoints)


def results_of(angles, rate=30):
    """NaN is a frame in which the knee is unsure."""
    poses = (bent(90, score=0) if np.isnan(each) else bent(each) for each in angles)
    return [Result(n, n / rate, 640, 480, [pose]) for n, pose in enumerate(poses)]


def movement(rest, far, count, *, rate=30, seconds=2.0, pause=0.0, hold=0.0, half=None):
    """The angles, and each repetition's start and end. `pause` is at rest, and `hold` at the far end.

    `half` adds the way back at the "start", or the way out at the "end".
    """
    out = (1 - np.cos(np.linspace(0, np.pi, round(seconds * rate / 2), endpoint=False))) / 2
    resting, held = np.zeros(round(pause * rate)), np.ones(round(hold * rate))
    shares, times = [*held, *1 - out] if half == "start" else [], []
    for _ in range(count):
        shares += [*resting]
        start = len(shares)
        shares += [*out, *held, *1 - out]
        times.append((start / rate, len(shares) / rate))
    shares += [*resting, *([*out, *held, 1] if half == "end" else [0])]
    return rest + (far - rest) * np.array(shares), times
