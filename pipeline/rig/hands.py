"""The way that each hand points and the angles of its fingers, from MediaPipe's 21 points in 3D."""

import math
from collections.abc import Sequence

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.vectors import Array, unit
from vulcam.pipeline.rig.humanoid import BONES, END_SITES, FINGERS, OFFSETS, ROWS, finger_bones
from vulcam.pipeline.rig.joints import AXES
from vulcam.pipeline.rig.posture import Palm
from vulcam.pipeline.rig.vector import Vector, rows_of, vectors_of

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
        (_POINTS[5] + 2 * _POINTS[9] + 2 * _POINTS[13]) / 5 - _POINTS[0],
        _POINTS[5] - _POINTS[17],
        _POINTS[_STARTS + 1] - _POINTS[_STARTS],
    ]
)
# A finger bone's length is the offset of the next, or else of its tip. The palm's is the middle finger's.
_ENDS = [OFFSETS[FINGER_ROWS[0, 6]]] * 2 + [
    END_SITES.get(BONES[row], OFFSETS[row + 1]) for row in FINGER_ROWS[0]
]
_PER_METRE = np.diag(1 / np.linalg.norm(_ENDS, axis=1))
# Times the vectors: how each finger bone differs from the one before it, or the palm, over their lengths.
_DIFFERENCES = np.eye(17)
_DIFFERENCES[range(5, 17), [0 if row % 3 == 2 else row - 1 for row in range(5, 17)]] = -1
_CHANGES, _SUMS = _DIFFERENCES @ _PER_METRE, np.linalg.inv(_DIFFERENCES @ _PER_METRE)
_UNSEEN_BEND, _SEEN_BEND = 0.15, 0.5  # a finger's mean of such differences, in the picture
_FINGER_MEANS = np.zeros((17, 17))
_FINGER_MEANS[5:, 5:] = np.kron(np.eye(4), np.ones((3, 3)) / 3)
_LEAST_KEPT = (np.arange(17) < 5) * 1.0  # The palm and the thumb keep their depths.
_TO_TIPS = np.array([1, 0, 0, 0, 0] + [0.25] * 12)  # Times the vectors: the wrist to the fingertips' middle.
_END_ON = 0.03  # metres. Where that is shorter in the picture, it hardly shows which way the hand lies.

# Times the flattened bones in a left hand's axes: each one's parts along its three `AXES`, part by part.
_TO_OWN_AXES = np.einsum("bij,bc->bijc", AXES[FINGER_ROWS[0]], np.eye(15)).reshape(45, 45)
_FROM_JOINT_BEFORE = np.kron(np.eye(5), np.eye(3) - np.eye(3, k=1))
_LEAST_SPREAD = (np.arange(15) < 3) * 1.0


def straightened(vectors: Array) -> Array:
    """Hands' `HAND_VECTORS` in metres, whose z is a guess. A finger bends only as far as x and y show it.

    A network's depths curl the fingers of a flat hand. Those of a curled one shorten or turn in the picture.
    That false curl tips the palm one way and the fingers the other, so the straightened hand does not take
    the palm's slope. It is sheared in depth until its fingertips are as far from the camera as they were.
    """
    changes = _CHANGES @ vectors
    shown = np.hypot(changes[..., 0], changes[..., 1]).dot(_FINGER_MEANS)
    changes[..., 2] *= np.minimum(
        np.maximum((shown - _UNSEEN_BEND) / (_SEEN_BEND - _UNSEEN_BEND), _LEAST_KEPT), 1.0
    )
    flat, tips = np.asarray(_SUMS @ changes), _TO_TIPS @ vectors
    missing, along = tips[:, 2:] - flat[..., 2].dot(_TO_TIPS)[:, None], tips[:, None, :2]
    flat[..., 2] += missing * np.vecdot(flat[..., :2], along) / (np.vecdot(along, along) + _END_ON**2)
    return flat


def read_hands(vectors: Array, has_hands: Sequence[bool]) -> tuple[list[Palm | None], Array]:
    """From both hands' `HAND_VECTORS`: their palms, and the 2 x 15 x 3 angles of their fingers."""
    palms: list[Palm | None] = []
    axes: list[Vector] = []
    for (along, across), sign, is_seen in zip(
        map(vectors_of, vectors[:, :2]), (1, -1), has_hands, strict=True
    ):
        along = along.unit()
        thumb = across.across(along)
        palms.append(Palm(along, thumb) if is_seen else None)
        # A right hand is mirrored, and so has a left's angles.
        axes += along, thumb.cross(along) * sign, thumb
    bones = (unit(vectors[:, 2:]) @ rows_of(axes).reshape(2, 3, 3).mT).reshape(2, 45).dot(_TO_OWN_AXES)
    ahead, aside, back = bones[:, :15], bones[:, 15:30], bones[:, 30:]
    angles = np.zeros((2, 15, 3))
    # A fingertip in a fist has turned more than half way round.
    angles[..., 1] = (2.0 - np.arctan2(back, ahead).dot(_FROM_JOINT_BEFORE)) % math.tau - 2.0
    # Fingers close up as they curl, and what is left of their spread is mostly noise.
    angles[..., 2] = aside.dot(_FROM_JOINT_BEFORE) * np.maximum(ahead, _LEAST_SPREAD)
    return palms, angles
