"""The angle at a joint, between the two keypoints that its skeleton names for it, and the trunk's lean."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from vulcam.errors import UsageError
from vulcam.models.detections import Floats
from vulcam.models.skeleton import SURE_SCORE, Keypoint, Skeleton

ALL_ANGLES = "all"
TRUNK = "trunk"
_UP = (0.0, -1.0, 0.0)  # in a picture, and among world points


def angle_at(
    skeleton: Skeleton, joint: Keypoint, keypoints: Floats, world: Floats | None, up: Sequence[float] = _UP
) -> float | None:
    """Degrees at a joint of the skeleton, or the trunk's lean from `up`. The rest is as `angle_between`."""
    if not is_lean(skeleton, joint):
        return angle_between(keypoints, world, angle_rows(skeleton, joint))
    if (ends := trunk_ends(skeleton, keypoints, world)) is None:
        return None
    return _angle_of((ends[1] - ends[0]).tolist(), up[: ends.shape[1]])


def trunk_ends(skeleton: Skeleton, keypoints: Floats, world: Floats | None = None) -> Floats | None:
    """The middles of the hips and of the shoulders. Seen from the side, one hip and shoulder will do."""
    sure = [rows for rows in _trunk_rows(skeleton) if (keypoints[rows, 2] >= SURE_SCORE).all()]
    points = keypoints[:, :2] if world is None else world
    ends: Floats | None = points[sure].mean(axis=0) if sure else None
    return ends


def is_lean(skeleton: Skeleton, joint: Keypoint) -> bool:
    """Whether it means the trunk's lean. A skeleton may have a joint of that name instead."""
    return joint == TRUNK and bool(_trunk_rows(skeleton)) and TRUNK not in angle_names(skeleton)


@lru_cache(16)
def _trunk_rows(skeleton: Skeleton) -> list[list[int]]:
    """Each side's hip and shoulder."""
    sides = [(f"{side}_hip", f"{side}_shoulder") for side in ("left", "right")]
    return [[*skeleton.pair(names)] for names in sides if {*names} <= {*skeleton.names}]


def angle_between(keypoints: Floats, world: Floats | None, rows: tuple[int, int, int]) -> float | None:
    """Degrees at the first of three rows, from 0 (folded) to 180 (straight). In 3D if `world` is given.

    None if any of the three is unsure, or if either end lies on the joint.
    """
    three = keypoints.take(rows, 0).tolist()
    if not all(score >= SURE_SCORE for _, _, score in three):
        return None
    joint, *ends = [each[:2] for each in three] if world is None else world.take(rows, 0).tolist()
    return _angle_of(*([place - origin for place, origin in zip(end, joint, strict=True)] for end in ends))


def _angle_of(*directions: Sequence[float]) -> float | None:
    lengths = [math.hypot(*each) for each in directions]
    if not all(0 < length < math.inf for length in lengths):
        return None
    first, second = ([x / length for x in each] for each, length in zip(directions, lengths, strict=True))
    # Unlike the arc cosine, this stays exact near 0 and 180 degrees.
    apart, together = math.dist(first, second), math.dist(first, [-each for each in second])
    return math.degrees(2 * math.atan2(apart, together))


def angle_rows(skeleton: Skeleton, joint: Keypoint) -> tuple[int, int, int]:
    """The joint's row, and those of the keypoints on either side of it."""
    for rows in skeleton.angles:
        if joint in (rows[0], skeleton.names[rows[0]]):
            return rows
    raise _no_angle(joint, [skeleton])


def angle_names(skeleton: Skeleton) -> list[str]:
    """The joints that "all" stands for. The trunk is none of them."""
    return [skeleton.names[joint] for joint, _, _ in skeleton.angles]


def has_angle(skeleton: Skeleton, joint: str) -> bool:
    return joint in angle_names(skeleton) or is_lean(skeleton, joint)


def chosen_angles(joints: Iterable[str], skeletons: Iterable[Skeleton]) -> list[str]:
    """The joints, with "all" spelled out. Raises `UsageError` for one that none of the skeletons has."""
    skeletons = list(skeletons)
    every = [name for skeleton in skeletons for name in angle_names(skeleton)]
    chosen = [name for joint in joints for name in (every or [joint] if joint == ALL_ANGLES else [joint])]
    for joint in chosen:
        if not any(has_angle(skeleton, joint) for skeleton in skeletons):
            raise _no_angle(joint, skeletons)
    return list(dict.fromkeys(chosen))


def _no_angle(joint: object, skeletons: list[Skeleton]) -> UsageError:
    known = [name for each in skeletons for name in (*angle_names(each), *[TRUNK] * is_lean(each, TRUNK))]
    advice = f"Choose from {', '.join(dict.fromkeys(known))}"
    return UsageError(
        f"There is no angle at {joint!r}. {advice if known else 'Use a model whose skeleton has joints'}."
    )
