"""People who lie or hang. A pose model sees upright people best, so their crops are tried at other turns.

A *turn* is a number of clockwise quarter turns of a crop, from 0 to 3.
"""

from math import pi

import numpy as np
from numpy.typing import NDArray

from vulcam.models.coco import COCO
from vulcam.models.detections import Detections, Floats, boxes_of, points_of

# Rows of any skeleton that begins as COCO's does.
FACE = [COCO.index(name) for name in ("nose", "left_eye", "right_eye", "left_ear", "right_ear")]
SHOULDERS = [COCO.index(name) for name in ("left_shoulder", "right_shoulder")]
_TORSO = [*SHOULDERS, COCO.index("left_hip"), COCO.index("right_hip")]
# A crop is tried at other turns if the detector is fairly sure of its box, and either its best five keypoints
# are doubtful, or the box lies on its side and the pose is less than clear.
_TRUSTED_BOX, _DOUBTFUL, _CLEAR, _LYING = 0.3, 0.75, 0.8, 1.2
_STANDING = 1.5  # a box that is this much taller than wide is only tried upside down
_GAIN = 1.15  # by how much a turned crop must score higher, unless the pose itself points that way


def upright_turns(poses: Detections) -> NDArray[np.intp]:
    """The turn that shows each person upright, by the line from face to torso. 0 if there is none."""
    skeleton = poses.skeleton
    if poses.keypoints is None or skeleton is None or skeleton.names[: len(COCO)] != COCO.names:
        return np.zeros(len(poses), np.intp)
    points, weights = points_of(poses.keypoints), poses.keypoints[..., 2] + 1e-6
    face, torso = (
        np.vecdot(weights[:, rows], points[:, rows]) / weights[:, rows].sum(1) for rows in (FACE, _TORSO)
    )
    return np.asarray(np.rint(np.angle((torso - face) / 1j) / (pi / 2)).astype(np.intp) % 4)


def turns_to_try(poses: Detections) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """For each further crop: its pose's row, its turn from that pose's crop, and the `sureness` to beat."""
    assert poses.keypoints is not None
    best_five, scores = np.sort(poses.keypoints[..., 2], axis=1)[:, -5:].mean(axis=1), sureness(poses)
    cropped = np.rint(poses.extras["angle"] / (pi / 2)).astype(np.intp)
    widths, heights = np.diff(boxes_of(poses).reshape(-1, 2, 2), axis=1)[:, 0].T
    widths, heights = np.where(cropped % 2, [heights, widths], [widths, heights])  # as the crop shows them
    is_doubtful = (best_five < _DOUBTFUL) | ((widths > _LYING * heights) & (scores < _CLEAR))
    # Somebody who is being followed turns gradually, and their pose then says which way.
    is_doubtful &= poses.extras.get("previous", -1) < 0
    may_lie = is_doubtful & (heights < _STANDING * widths)
    is_indicated = ((upright_turns(poses) - cropped) % 4)[:, None] == (1, 2, 3)
    is_tried = np.array([may_lie, is_doubtful, may_lie]).T | is_indicated
    rows, columns = (is_tried & may_be_turned(poses)[:, None]).nonzero()
    return rows, columns + 1, scores[rows] * np.where(is_indicated[rows, columns], 1, np.float32(_GAIN))


def may_be_turned(boxes: Detections) -> NDArray[np.bool]:
    return np.asarray((boxes.extras["box_score"] > _TRUSTED_BOX) & boxes.extras.get("may_turn", True))


def sureness(poses: Detections) -> Floats:
    """The mean score of each pose's keypoints."""
    assert poses.keypoints is not None
    return np.asarray(poses.keypoints[..., 2].mean(axis=1))
