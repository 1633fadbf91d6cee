"""The angle at a joint, between the two keypoints that its skeleton names for it."""

import math
from collections.abc import Iterable

from vulcam.errors import UsageError
from vulcam.models.detections import Floats
from vulcam.models.skeleton import SURE_SCORE, Keypoint, Skeleton

ALL_ANGLES = "all"


def angle_between(keypoints: Floats, world: Floats | None, rows: tuple[int, int, int]) -> float | None:
    """Degrees at the first of three rows, from 0 (folded) to 180 (straight). In 3D if `world` is given.

    None if any of the three is unsure, or if either end lies on the joint.
    """
    three = keypoints.take(rows, 0).tolist()
    if not all(score >= SURE_SCORE for _, _, score in three):
        return None
    joint, *ends = [each[:2] for each in three] if world is None else world.take(rows, 0).tolist()
    lengths = [math.dist(end, joint) for end in ends]
    if not all(0 < length < math.inf for length in lengths):
        return None
    first, second = (
        [(place - origin) / length for place, origin in zip(end, joint, strict=True)]
        for end, length in zip(ends, lengths, strict=True)
    )
    # Unlike the arc cosine, this stays exact near 0 and 180 degrees.
    apart, together = math.dist(first, second), math.dist(first, [-each for each in second])
    return math.degrees(2 * math.atan2(apart, together))


def angle_rows(skeleton: Skeleton, joint: Keypoint) -> tuple[int, int, int]:
    """The joint's row, and those of the keypoints on either side of it."""
    for rows in skeleton.angles:
        if joint in (rows[0], skeleton.names[rows[0]]):
            return rows
    raise _no_angle(joint, angle_names(skeleton))


def angle_names(skeleton: Skeleton) -> list[str]:
    """The joints that have an angle."""
    return [skeleton.names[joint] for joint, _, _ in skeleton.angles]


def chosen_angles(joints: Iterable[str], skeletons: Iterable[Skeleton]) -> list[str]:
    """The joints, with "all" spelled out. One that has an angle in none of the skeletons is refused."""
    known = list(dict.fromkeys(name for skeleton in skeletons for name in angle_names(skeleton)))
    chosen = [name for joint in joints for name in (known or [joint] if joint == ALL_ANGLES else [joint])]
    for joint in chosen:
        if joint not in known:
            raise _no_angle(joint, known)
    return list(dict.fromkeys(chosen))


def _no_angle(joint: object, known: list[str]) -> UsageError:
    advice = f"Choose from {', '.join(known)}" if known else "Use a model whose skeleton has joints"
    return UsageError(f"There is no angle at {joint!r}. {advice}.")
