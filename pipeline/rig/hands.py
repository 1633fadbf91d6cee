"""The way that each hand points and the angles of its fingers, from MediaPipe's 21 points in 3D."""

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.humanoid import FINGERS, ROWS, finger_bones
from vulcam.pipeline.rig.joints import AXES
from vulcam.pipeline.rig.rotations import frames_of

#: 2 x 15: each hand's finger bones, from the thumb's first to the little finger's last.
FINGER_ROWS = np.array(
    [[ROWS[bone] for each in FINGERS for bone in finger_bones(side, each)] for side in SIDES]
)
#: 15 x 3: the angles of a hand that hangs loosely.
RELAXED: Array = np.outer(np.radians([15, 10, 10, 10, 18, 8, 14, 22, 10, 18, 25, 12, 22, 28, 14]), [0, 1, 0])

_POINTS = np.eye(21)
_STARTS = np.array([1 + 4 * finger + bone for finger in range(5) for bone in range(3)])
# Times the points: from the wrist to the knuckles, across those to the thumb's side, and each finger bone.
_VECTORS = np.vstack(
    [
        (_POINTS[5] + 2 * _POINTS[9] + _POINTS[13]) / 4 - _POINTS[0],
        _POINTS[5] - _POINTS[17],
        _POINTS[_STARTS + 1] - _POINTS[_STARTS],
    ]
)
# Into the axes of the left hand at rest. A right hand is mirrored, and so has the same angles.
_TO_LEFT_HAND = np.array([[[1.0, 0, 0], [0, 0, 1], [0, -sign, 0]] for sign in (1, -1)])
_FINGER_AXES = AXES[FINGER_ROWS[0]]
_FROM_JOINT_BEFORE = np.kron(np.eye(5), np.eye(3) - np.eye(3, k=1))
_IS_THUMB = np.arange(15) < 3


def read_hands(points: Array) -> tuple[Array, Array]:
    """From 2 x 21 x 3 points: each palm's frame (to the knuckles, then to the thumb), and 2 x 15 x 3 angles."""
    vectors = _VECTORS @ points
    palms = frames_of(vectors[:, 0], vectors[:, 1])
    bones = unit(vectors[:, 2:]) @ (palms @ _TO_LEFT_HAND)
    along, aside, back = (bones[:, :, None] @ _FINGER_AXES)[:, :, 0].transpose(2, 0, 1)
    angles = np.zeros((2, 15, 3))
    bends = np.arctan2(-back, along) @ _FROM_JOINT_BEFORE
    angles[..., 1] = (bends + 2) % (
        2 * np.pi
    ) - 2  # A fingertip in a fist has turned more than half way round.
    # Fingers that curl close up, and what is left of their spread is mostly noise.
    angles[..., 2] = (aside @ _FROM_JOINT_BEFORE) * np.where(_IS_THUMB, 1, np.maximum(along, 0))
    return palms, angles
