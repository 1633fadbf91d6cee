"""Which of a person's keypoints, hands and face one picture really shows."""

import math
from collections.abc import Sequence

import numpy as np

from vulcam.models.coco import SIDES
from vulcam.models.lifting import EARS, FEET, LEGS, LENGTHS, POINTS, SHOULDERS, SPINE, VECTORS, has_both_ends
from vulcam.models.skeleton import SURE_SCORE, Skeleton
from vulcam.models.vectors import Array, Flags
from vulcam.pipeline.result import Pose, Result

#: For each of `POINTS`, the one on the other side.
OPPOSITES = np.array(Skeleton(POINTS).opposites)
# A model puts joints that are out of the picture just inside its edge, and guesses those behind a desk. So
# a joint needs this score, and this many metres from the edge, unless the next one along its limb has them.
_NEEDS = {
    "elbow": (SURE_SCORE, 0.06, "wrist"),
    "wrist": (SURE_SCORE, 0.05, "wrist"),
    "hip": (0.5, 0.1, "knee"),
    "knee": (0.5, 0.12, "ankle"),
    "ankle": (0.5, 0.02, "ankle"),
}
_JOINTS = [name.partition("_")[2] for name in POINTS]
_SCORES, _MARGINS = (
    np.array([_NEEDS.get(joint, (SURE_SCORE, 0))[column] for joint in _JOINTS], float) for column in (0, 1)
)
_NEXT = np.array(
    [
        POINTS.index(name.replace(joint, _NEEDS[joint][2]) if joint in _NEEDS else name)
        for name, joint in zip(POINTS, _JOINTS, strict=True)
    ]
)
_IS_ON_HEAD = np.isin(_JOINTS, ("ear", ""))
_HANGS_FROM = [SPINE] * 4 + [LEGS.start + 1, LEGS.start + 3]


def segments_in_view(points: Array, size: tuple[int, int]) -> tuple[Flags, Flags, list[bool]]:
    """The points that are sure, the segments that are, and the segments whose direction is known.

    `points` are the x, y and score of `POINTS` in a picture of this size.
    """
    x, y, scores = points.T
    margins = np.minimum(np.minimum(x, size[0] - x), np.minimum(y, size[1] - y))
    spans = np.hypot(VECTORS.dot(x), VECTORS.dot(y))
    scores = scores * (margins > 0.0)
    is_likely, has_length = scores >= SURE_SCORE, spans > 1e-3
    rulers = (spans * has_both_ends(is_likely) / LENGTHS).tolist()
    needed = _MARGINS * max(rulers[SPINE], rulers[SHOULDERS], rulers[EARS])
    margins *= scores >= _SCORES
    is_sure = is_likely & (np.maximum(margins, margins.take(_NEXT)) > needed)
    sure_segments = has_both_ends(is_sure) & has_length
    # A model places a joint well enough that is hidden only by the rest of the body.
    may_be_hidden = _IS_ON_HEAD | is_sure.take(OPPOSITES) if sure_segments[SPINE] else _IS_ON_HEAD
    is_known = (has_both_ends(is_sure | may_be_hidden & (scores > 0.0)) & has_length).tolist()
    # A leg without its hip, or a foot without its shin, is a false one.
    for row in range(LEGS.start, FEET.stop):
        is_known[row] &= is_known[_HANGS_FROM[row - LEGS.start]]
    return is_sure, sure_segments, is_known


def parts_of(id: int, pose: Pose | None, result: Result) -> list[Pose | None]:
    """The person's left hand, right hand and face, as the picture shows them: a mirror swaps the hands."""
    hands = [_part(result.hands, side, id, pose, result) for side in SIDES[:: -1 if result.mirrored else 1]]
    return [*hands, _part(result.faces, None, id, pose, result)]


def _part(parts: Sequence[Pose], side: str | None, id: int, pose: Pose | None, result: Result) -> Pose | None:
    """One without an owner is theirs if they are alone, unless their wrist or nose is seen elsewhere."""
    spare = None
    for part in reversed(parts):  # The best comes first.
        if part.side == side and part.owner == id:
            return part
        if part.side == side and part.owner is None:
            spare = part
    name = f"{side}_wrist" if side else "nose"
    if spare is None or len(result.poses) > 1:
        return None
    if pose is None or name not in pose.skeleton.names:
        return spare
    (x, y, score), (x0, y0, x1, y1) = pose[name].tolist(), spare.box.tolist()
    is_near = math.hypot(x - (x0 + x1) / 2, y - (y0 + y1) / 2) < 1.5 * max(x1 - x0, y1 - y0)
    return spare if is_near or score < SURE_SCORE else None
