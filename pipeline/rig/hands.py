"""The way that each hand points and the angles of its fingers, from MediaPipe's 21 points in 3D."""

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.humanoid import BONES, END_SITES, FINGERS, OFFSETS, ROWS, finger_bones
from vulcam.pipeline.rig.joints import AXES
from vulcam.pipeline.rig.rotations import frames_of

#: 2 x 15: each hand's finger bones, from the thumb's first to the little finger's last.
FINGER_ROWS = np.array(
    [[ROWS[bone] for each in FINGERS for bone in finger_bones(side, each)] for side in SIDES]
)
#: 15 x 3: the angles of a hand that hangs loosely.
RELAXED: Array = np.outer(np.radians([15, 10, 10, 10, 18, 8, 14, 22, 10, 18, 25, 12, 22, 28, 14]), [0, 1, 0])

HAND_POINTS = 21
_POINTS = np.eye(HAND_POINTS)
_STARTS = np.array([1 + 4 * finger + bone for finger in range(5) for bone in range(3)])
#: Times the points: from the wrist to the knuckles, across those to the thumb's side, and each finger bone.
HAND_VECTORS = np.vstack(
    [
        (_POINTS[5] + 2 * _POINTS[9] + _POINTS[13]) / 4 - _POINTS[0],
        _POINTS[5] - _POINTS[17],
        _POINTS[_STARTS + 1] - _POINTS[_STARTS],
    ]
)
# Each bone's length is the offset of the next, or else of its tip.
_BONE_ENDS = [END_SITES.get(BONES[row], OFFSETS[row + 1]) for row in FINGER_ROWS[0]]
_LENGTHS = np.linalg.norm([OFFSETS[FINGER_ROWS[0, 3]], OFFSETS[FINGER_ROWS[0, 3]], *_BONE_ENDS], axis=1)[
    :, None
]
# Times the vectors, over their lengths: how each differs from the one before it, which for a finger is the palm.
_CHANGES = np.eye(17)
_CHANGES[range(5, 17), [0 if row % 3 == 2 else row - 1 for row in range(5, 17)]] = -1
_SUMS = np.linalg.inv(_CHANGES)
_FINGER_MEANS = np.zeros((17, 17))
_FINGER_MEANS[5:, 5:] = np.kron(np.eye(4), np.ones((3, 3)) / 3)
_IS_FREE = np.arange(17) < 5  # the palm and the thumb
_UNSEEN_BEND, _SEEN_BEND = 0.15, 0.5  # such differences in the picture
# Into the axes of the left hand at rest. A right hand is mirrored, and so has the same angles.
_TO_LEFT_HAND = np.array([[[1.0, 0, 0], [0, 0, 1], [0, -sign, 0]] for sign in (1, -1)])
_FINGER_AXES = AXES[FINGER_ROWS[0]]
_FROM_JOINT_BEFORE = np.kron(np.eye(5), np.eye(3) - np.eye(3, k=1))
_IS_THUMB = np.arange(15) < 3


def straightened(vectors: Array) -> Array:
    """`HAND_VECTORS` in metres, with z as a guess at depth. A finger bends only as far as x and y show it to.

    A network's depths curl the fingers of a flat hand. Those of a curled one shorten or turn in the picture.
    """
    changes = _CHANGES @ (vectors / _LENGTHS)
    shown = np.hypot(changes[..., 0], changes[..., 1]) @ _FINGER_MEANS
    changes[..., 2] *= np.minimum(
        np.maximum((shown - _UNSEEN_BEND) / (_SEEN_BEND - _UNSEEN_BEND), _IS_FREE), 1
    )
    return _SUMS @ changes


def read_hands(vectors: Array) -> tuple[Array, Array]:
    """From both hands' `HAND_VECTORS`: each palm's frame (along it, then to the thumb), and 15 x 3 angles."""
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
