"""Mends the arms and legs of BlazePose's `world`, which disagree with its own keypoints in the picture."""

import numpy as np

from vulcam.models.detections import Floats
from vulcam.models.families.mediapipe.skeletons import BODY
from vulcam.models.lifting import (
    CHAINS,
    GUESS_ERRORS,
    LIMBS,
    POINTS,
    VECTORS,
    has_both_ends,
    lift,
    point_rows,
)
from vulcam.models.skeleton import SURE_SCORE
from vulcam.models.vectors import unit

_ROWS = point_rows(BODY.names)
_FOCAL = 1.6  # in the crop's sides: that of a camera about 3.5 m away
# The network leans arms and the trunk towards the camera, and shins away. This is added to each segment's z.
_LEAN = np.outer([0.08, 0.15] * 2 + [0, -0.08] * 2 + [0, 0, 0.08, 0, 0, 0, 0], [0, 0, 1])
_JOINTS = {"wrist": ("pinky", "index", "thumb"), "ankle": ("heel", "foot_index")}


def _carried() -> Floats:
    """33 x 8: the segments of limbs that lie between the trunk and each keypoint."""
    carried = np.zeros((len(BODY), LIMBS.stop), np.float32)
    for name, segments in zip(POINTS, CHAINS[:, LIMBS].round(), strict=True):
        side, _, joint = name.partition("_")
        if name in BODY.names:
            moved = [name, *(f"{side}_{end}" for end in _JOINTS.get(joint, ()))]
            carried[[*map(BODY.index, moved)]] = segments
    return carried


_CARRIED = _carried()


def mend_limbs(world: Floats, keypoints: Floats, side: int) -> None:
    """Turn one body's limbs, in place, to lie as its `keypoints` do in a crop with this side.

    Their lengths stay, and hands and feet move with them. A segment that is not seen keeps its direction.
    """
    points, vectors = keypoints[_ROWS].astype(np.float64), VECTORS @ world[_ROWS]
    is_sure = has_both_ends(points[:, 2] >= SURE_SCORE)
    if is_sure[LIMBS].any():
        rays = (points - side / 2) / (side * _FOCAL)
        rays[:, 2] = 1
        directions = lift(unit(rays), is_sure, unit(unit(vectors) + _LEAN), GUESS_ERRORS).directions
        changes = directions * np.linalg.norm(vectors, axis=1, keepdims=True) - vectors
        # The change grows with the scores of both ends, so that a joint does not jump as it comes into view.
        shares = np.clip(np.abs(VECTORS) @ np.minimum(points[:, 2] / SURE_SCORE - 1, 1).clip(0) - 1, 0, 1)
        world += _CARRIED @ (changes * shares[:, None])[LIMBS]
