"""Which of a result's poses, hands and faces has the joint that is to be measured."""

from collections.abc import Mapping
from typing import Any

from vulcam.models.angles import chosen_angles, has_angle
from vulcam.pipeline.effect_table import JOINTED_KINDS
from vulcam.pipeline.result import Pose, Result, Things
from vulcam.pipeline.tracking.details import WITH_FEET


def jointed_things(result: object) -> dict[str, Things]:
    """Its poses, hands and faces by kind, with those that were found only to be measured."""
    return {kind: getattr(result, kind, []) for kind in JOINTED_KINDS} | {**getattr(result, "private", {})}


def with_joint(joint: str, things: Mapping[str, Things]) -> list[Any]:
    """The things of the first kind that has this joint. Each kind has ids of its own."""
    lists = (things.get(kind) for kind in (*JOINTED_KINDS, WITH_FEET))
    return next((each for each in lists if each and has_angle(each[0].skeleton, joint)), [])


def angles_at(joint: str, things: Mapping[str, Things]) -> dict[int, float]:
    """By id, where the joint is sure."""
    angles = ((thing.id, thing.angle(joint)) for thing in with_joint(joint, things))
    return {id: degrees for id, degrees in angles if degrees is not None}


def shows_joint(result: Result, joint: str) -> bool:
    """Whether one of its skeletons has the joint. Raises `UsageError` if it shows them all, and none has."""
    whole = result.with_private()
    skeletons = whole.skeletons
    if any(has_angle(skeleton, joint) for skeleton in skeletons.values()):
        return True
    # An empty list of private things does not tell their skeleton.
    if skeletons and skeletons.keys() >= {*whole.kinds} - {"objects"} and all(result.private.values()):
        chosen_angles([joint], skeletons.values())
    return False


def feet_by_id(result: Result) -> dict[int, Pose]:
    """The poses again, with the feet that were found only for an ankle's angle."""
    return {pose.id: pose for pose in result.private.get(WITH_FEET, ())}


def pose_with(joint: str, *things: object) -> Pose | None:
    """The first that has an angle at this joint."""
    return next((each for each in things if isinstance(each, Pose) and has_angle(each.skeleton, joint)), None)
