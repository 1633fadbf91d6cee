"""More of each pose than results list: its feet for an ankle's angle, and BlazePose's depth for the rig.

Each is a private kind of thing, which has the poses' ids and passes the filters by itself. So asking for
one changes nothing in the poses.
"""

import re

import numpy as np

from vulcam.models.coco import COCO
from vulcam.models.detections import NOTHING, Detections, points_of
from vulcam.models.families.mediapipe.skeletons import BODY
from vulcam.models.skeleton import SURE_SCORE, Skeleton
from vulcam.pipeline.tracking.tracked import Tracked

WITH_FEET, WITH_DEPTH = DETAILS = "poses_with_feet", "poses_with_depth"
#: Extras. A pose's keypoints before they were cut down to COCO's, and a detail's row among the poses.
ALL_KEYPOINTS, POSE_ROW = "all_keypoints", "pose_row"
_CLEARLY_NEARER = 0.5  # From the side, either choice of left and right fits about as well.


def _anchor(name: str) -> str:
    """The keypoint of COCO's with which one of BlazePose's moves."""
    if name in COCO.names:
        return name
    side = name.partition("_")[0]
    if re.search("heel|foot", name):
        return f"{side}_ankle"
    return f"{side}_wrist" if re.search("pinky|index|thumb", name) else "nose"


def _anchored_at(words: str) -> np.ndarray:
    return np.array([bool(re.search(words, _anchor(name))) for name in BODY.names])


#: BlazePose's row of each of COCO's keypoints, and COCO's row of the anchor of each of BlazePose's.
COCO_IN_BODY = np.array([BODY.index(name) for name in COCO.names])
_ANCHORS = np.array([COCO.index(_anchor(name)) for name in BODY.names])
_TRUNK, _LIMBS = _anchored_at("shoulder|hip"), [_anchored_at("elbow|wrist"), _anchored_at("knee|ankle")]


def with_feet(poses: Detections, skeleton: Skeleton) -> Detections:
    """The poses with their `ALL_KEYPOINTS`, which this skeleton names."""
    if not poses:
        return NOTHING
    keypoints = poses.extras[ALL_KEYPOINTS].copy()
    keypoints[:, [*map(skeleton.index, COCO.names)]] = poses.keypoints  # `best` has averaged these.
    return poses.changed(keypoints=keypoints, skeleton=skeleton, extras={})


def fitted_to(poses: Tracked, bodies: Tracked) -> Tracked:
    """BlazePose's `bodies` with the sides and the sure keypoints of the `poses`, which are more exact."""
    if not (bodies := bodies.where([id in poses.ids for id in bodies.ids])).ids:
        return bodies
    found = bodies.found
    assert poses.found.keypoints is not None and found.keypoints is not None and found.world is not None
    wanted = poses.found.keypoints.take([*map(poses.ids.index, bodies.ids)], 0).take(_ANCHORS, 1)
    is_sure, anchors = wanted[..., 2] >= SURE_SCORE, found.keypoints.take(COCO_IN_BODY[_ANCHORS], 1)
    moves = points_of(wanted) - points_of(anchors)
    other_moves = points_of(wanted) - points_of(anchors).take(BODY.opposites, 1)
    own, other = np.abs(moves) * is_sure, np.abs(other_moves) * is_sure
    # A back that is taken for a front has the other sides, and its depth reversed.
    is_turned = other @ _TRUNK < _CLEARLY_NEARER * (own @ _TRUNK)
    is_exchanged = np.repeat(is_turned[:, None], len(BODY), axis=1)
    for limb in _LIMBS:
        kept, changed = np.where(is_turned, [other @ limb, own @ limb], [own @ limb, other @ limb])
        is_exchanged[:, limb] ^= (changed < _CLEARLY_NEARER * kept)[:, None]
    rows = np.arange(len(found))[:, None], np.where(is_exchanged, BODY.opposites, np.arange(len(BODY)))
    keypoints, world = found.keypoints[rows], found.world[rows]
    world[is_turned, :, 2] *= -1
    points_of(keypoints)[:] += np.where(is_exchanged, other_moves, moves) * is_sure
    scores = wanted[:, COCO_IN_BODY, 2]
    keypoints[:, COCO_IN_BODY, 2] = np.where(scores >= SURE_SCORE, scores, keypoints[:, COCO_IN_BODY, 2])
    return bodies._replace(found=found.changed(keypoints=keypoints, world=world))
