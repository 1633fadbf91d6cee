"""What is sent over OSC for each result. docs/outputs.md lists the addresses and their arguments."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from vulcam.models.coco import COCO
from vulcam.models.detections import Floats
from vulcam.models.families.mediapipe.fields import BLENDSHAPES
from vulcam.pipeline.result import DetectedObject, Pose, Result

logger = logging.getLogger(__name__)

# 1,472 bytes cross a network in one piece, and many receivers drop what arrives in several.
POSEOSC_PEOPLE = 5  # PoseOSC has everyone in one message
KEYPOINTS_A_MESSAGE = 90
_LONGEST_LABEL = 100  # characters
SIDE_NUMBERS = {"left": 0, "right": 1}
#: Someone who is missed for less than this has not left.
LEAVING_SECONDS = 0.5
# Nothing is put under /vulcam/pose/, which a receiver that routes by prefix would take for poses.
_PREFIXES = {
    "poses": "/vulcam",
    "hands": "/vulcam/hand",
    "faces": "/vulcam/face",
    "objects": "/vulcam/object",
}

Message = tuple[str, list[int | float | str]]


class VulcamMessages:
    """Vulcam's own format. It remembers who is in view, so it serves one source at a time."""

    def __init__(self, *, is_normalised: bool = False) -> None:
        self._is_normalised = is_normalised
        self._seen: dict[tuple[str, int], float] = {}  # when each kind and id was last in view
        self._source: str | None = None
        self._frame = 0

    def of(self, source: str, result: Result) -> Iterator[Message]:
        if source != self._source:
            yield from self.last()
        self._source, self._frame = source, result.index
        yield "/vulcam/frame", [result.index, result.width, result.height, len(result.poses)]
        # Every pose comes before anything else, so a receiver that knows only these can read them in a row.
        poses = [list(self._of_pose("poses", result, *pair)) for pair in enumerate(result.poses)]
        yield from (messages[0] for messages in poses)
        yield from (message for messages in poses for message in messages[1:])
        for kind in result.kinds:
            if kind != "poses":
                yield f"/vulcam/{kind}", [result.index, len(getattr(result, kind))]
                for place, thing in enumerate(getattr(result, kind)):
                    if isinstance(thing, Pose):
                        yield from self._of_pose(kind, result, place, thing)
                    else:
                        yield self._of_object(result, place, thing)
        yield from count_messages(result.index, result.counts)
        yield from self._comings_and_goings(result)

    def last(self) -> Iterator[Message]:
        """The source has ended, so everyone leaves."""
        gone, self._seen = self._seen, {}
        return iter([(f"{_PREFIXES[kind]}/leave", [self._frame, id]) for kind, id in gone])

    def _comings_and_goings(self, result: Result) -> list[Message]:
        now = {
            (kind, int(thing.id)): result.timestamp
            for kind in result.kinds
            for thing in getattr(result, kind)
        }
        seen = self._seen | now
        kept = {
            key: time
            for key, time in seen.items()
            if key in now or abs(result.timestamp - time) < LEAVING_SECONDS
        }
        events = [("leave", key) for key in seen if key not in kept]
        events += [("enter", key) for key in now if key not in self._seen]
        self._seen = kept
        return [(f"{_PREFIXES[kind]}/{event}", [result.index, id]) for event, (kind, id) in events]

    def _of_pose(self, kind: str, result: Result, place: int, pose: Pose) -> Iterator[Message]:
        prefix, keypoints = _PREFIXES[kind], pose.keypoints
        head: list[int] = [result.index, place, int(pose.id)]
        if self._is_normalised:  # Keypoints count from the first pixel's centre.
            shares = (keypoints + np.array([0.5, 0.5, 0])) / (result.width, result.height, 1)
            keypoints = shares.clip(0, 1).astype(np.float32)
        (_, first), *others = _pieces(keypoints)
        if kind == "poses":
            yield "/vulcam/pose", [*head, *_floats(pose.score), *first]
        else:
            side = SIDE_NUMBERS.get(pose.side or "", -1)
            yield (
                prefix,
                [*head, -1 if pose.owner is None else pose.owner, side, *_floats(pose.score), *first],
            )
        for start, values in others:
            yield f"{prefix}/more", [*head, start, *values]
        yield f"{prefix}/box", [*head, *self._box(result, pose)]
        for start, values in _pieces(pose.world) if pose.world is not None else ():
            yield f"{prefix}/world", [*head, start, *values]
        if pose.blendshapes:
            weights = [pose.blendshapes.get(name, 0) for name in BLENDSHAPES]
            yield f"{prefix}/blendshapes", [*head, *_floats(weights)]
        if pose.head is not None:
            yield f"{prefix}/head", [*head, *_floats(pose.head)]
        if pose.gesture or (
            kind == "hands" and "gesture" in result.value_shapes
        ):  # Its end must be told too.
            yield f"{prefix}/gesture", [*head, _text(pose.gesture or "none")]

    def _of_object(self, result: Result, place: int, thing: DetectedObject) -> Message:
        head = [result.index, place, int(thing.id), int(thing.class_id)]
        return "/vulcam/object", [*head, *_floats(thing.score), *self._box(result, thing), _text(thing.label)]

    def _box(self, result: Result, thing: Pose | DetectedObject) -> list[float]:
        sides = (result.width, result.height) * 2
        return _floats((thing.box / sides).clip(0, 1) if self._is_normalised else thing.box)


class PoseOscMessages:
    """PoseOSC's format. Its receivers know only COCO's keypoints: one that a pose lacks has a score of 0."""

    _has_warned = False

    def of(self, source: str, result: Result) -> Iterator[Message]:
        poses = result.poses[:POSEOSC_PEOPLE]
        if len(poses) < len(result.poses) and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "PoseOSC's format holds only %d people. --osc-format vulcam sends all.", len(poses)
            )
        values = [value for pose in poses for value in _floats(pose.score) + _floats(_coco_keypoints(pose))]
        yield "/poses/arr", [result.width, result.height, len(poses), *values]

    def last(self) -> Iterator[Message]:
        return iter(())


def count_messages(frame: int, counts: Mapping[str, Mapping[int, int]]) -> Iterator[Message]:
    for joint, by_id in counts.items():
        for id, count in by_id.items():
            yield "/vulcam/count", [frame, int(id), count, _text(joint)]


def _coco_keypoints(pose: Pose) -> ArrayLike:
    if pose.skeleton is COCO:
        return pose.keypoints
    return [pose[name] if name in pose.skeleton.names else np.zeros(3, np.float32) for name in COCO.names]


def _pieces(rows: Floats) -> list[tuple[int, list[float]]]:
    """As many rows at a time as fit a message, each time with the number of the first."""
    starts = range(0, len(rows), KEYPOINTS_A_MESSAGE)
    return [(start, _floats(rows[start : start + KEYPOINTS_A_MESSAGE])) for start in starts]


def _text(label: str) -> str:
    return label[:_LONGEST_LABEL].replace("\0", "").encode(errors="replace").decode()


def _floats(numbers: ArrayLike) -> list[float]:
    return list(np.nan_to_num(np.asarray(numbers, float), posinf=0, neginf=0).ravel().tolist())
