"""Hands and faces over time: whose each is, and which side a hand is.

Their detections get the extra `owner`, which is a pose's id or -1, and a hand's `rightness` becomes 0 or 1.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vulcam.models.cropping import Attachment
from vulcam.models.detections import NOTHING, Detections, Floats, boxes_of, greedy_pairs, points_of
from vulcam.pipeline.tracking.id_tracker import MEMORY_SECONDS
from vulcam.pipeline.tracking.lookahead import Aheads, Findings
from vulcam.pipeline.tracking.tracked import Tracked, TrackingRules

# In a hand's or a face's own size, which is its box's diagonal:
_FARTHEST = 0.8  # how far it may lie from its joint
_WRONG_SIDE = 0.3  # what a right hand's claim to a left wrist is worse by
_HYSTERESIS = 0.5  # what its claim to the joint that it has had is better by
_ROOM = 1.0  # how far the box by which it is tracked reaches from its joint
_SIDE_SECONDS = 0.5  # for how long the network must call a known hand by the other side before it changes

Joint = tuple[int, int]  # a body's id or row, and a position among the attachment's joints


class _Part(NamedTuple):
    clock: float  # when it was last seen
    rightness: float  # the network's votes, in seconds: above 0 for a right hand
    joint: Joint | None


class Owners(NamedTuple):
    """A `Filter`, which sees no frame ahead."""

    parts: Mapping[tuple[str, int], _Part] = {}  # by kind and id

    def after(
        self, frames: Sequence[Findings], aheads: Aheads, rules: TrackingRules
    ) -> tuple["Owners", list[Findings]]:
        parts, owned = {**self.parts}, [{**each} for each in frames]
        for things in owned:
            for kind, attachment in rules.attachments.items():
                own = things[kind]
                parts = {key: part for key, part in parts.items() if own.clock - part.clock < MEMORY_SECONDS}
                if own.ids:
                    known = [parts.get((kind, id)) for id in own.ids]
                    things[kind], now = _owned(
                        own, known, things["poses"] if rules.attaches else None, attachment
                    )
                    parts |= {(kind, id): part for id, part in zip(own.ids, now, strict=True)}
        return Owners(parts), [*owned]


def _owned(
    things: Tracked, known: list[_Part | None], bodies: Tracked | None, attachment: Attachment
) -> tuple[Tracked, list[_Part]]:
    """One frame's hands or faces with their extras, and what to remember of each."""
    found, sides = things.found, [*attachment.joints.values()]
    chances = found.extras["rightness"].tolist() if "rightness" in found.extras else [0.5] * len(found)
    votes = [_votes(*each, things.clock) for each in zip(known, chances, strict=True)]
    extras = {**found.extras}
    if "rightness" in extras:
        extras["rightness"] = np.greater_equal(votes, 0).astype(np.float32)
    joints: list[Joint | None] = [None] * len(found)
    is_kept = [True] * len(found)
    if bodies is not None:
        earlier = [part and part.joint for part in known]
        previous = {
            row: (bodies.ids.index(each[0]), each[1])
            for row, each in enumerate(earlier)
            if each and each[0] in bodies.ids
        }
        pairs = at_joints(
            found.changed(extras=extras), joints_of(bodies.found, attachment), attachment, previous
        )
        for row, (body, column) in pairs.items():
            joints[row] = bodies.ids[body], column
        for row, joint in enumerate(earlier):
            if joint and row not in pairs:
                is_kept[row] = not (things.bridged[row] and joint in joints)  # It would be one too many.
                joints[row] = joint if joint[0] not in bodies.ids and joint not in joints else None
        extras["owner"] = np.array([joint[0] if joint else -1 for joint in joints])
        for row, joint in enumerate(joints):
            if joint and sides[joint[1]]:
                extras["rightness"][row] = is_right = sides[joint[1]] == "right"
                votes[row] = _SIDE_SECONDS * (1 if is_right else -1)
    parts = [_Part(things.clock, *each) for each in zip(votes, joints, strict=True)]
    return things._replace(found=found.changed(extras=extras)).where(is_kept), parts


def _votes(before: _Part | None, chance: float, clock: float) -> float:
    """A first sighting counts for a moment, so that the next frames can overrule it."""
    if before is None:
        return (2 * chance - 1) * _SIDE_SECONDS / 10
    seconds = min(clock - before.clock, _SIDE_SECONDS / 2)
    return min(max(before.rightness + (2 * chance - 1) * seconds, -_SIDE_SECONDS), _SIDE_SECONDS)


def joints_of(bodies: Detections, attachment: Attachment) -> Floats:
    """Bodies x joints x (x, y, score). A joint that their skeleton lacks scores 0."""
    joints = np.zeros((len(bodies), len(attachment.joints), 3), np.float32)
    for column, name in enumerate(attachment.joints):
        if bodies.keypoints is not None and bodies.skeleton and name in bodies.skeleton.names:
            joints[:, column] = bodies.keypoints[:, bodies.skeleton.index(name)]
    return joints


def at_joints(
    things: Detections, joints: Floats, attachment: Attachment, previous: Mapping[int, Joint] = {}
) -> dict[int, Joint]:
    """By row, the joint that each thing is at, pairing the nearest first. `previous` are their last ones."""
    if things.keypoints is None or not things:
        return {}
    anchors, sizes = anchors_of(things, attachment)
    costs = np.abs(anchors[:, None, None] - points_of(joints)) / sizes[:, None, None]
    is_seen = np.repeat([joints[..., 2] > 0], len(things), axis=0)
    for row, joint in previous.items():
        costs[row, *joint] -= _HYSTERESIS
        is_seen[row, *joint] = True
    is_possible = (costs <= _FARTHEST) & is_seen
    if "rightness" in things.extras:
        is_right = np.array([side == "right" for side in attachment.joints.values()])
        costs += _WRONG_SIDE * np.abs(things.extras["rightness"][:, None, None] - is_right)
    likeness = np.where(is_possible, -costs, -np.inf).reshape(len(things), -1)
    return {row: divmod(column, joints.shape[1]) for row, column in greedy_pairs(likeness, -np.inf)}


def anchors_of(things: Detections, attachment: Attachment) -> tuple[np.ndarray, Floats]:
    """Each one's keypoint that lies at its joint, as x + iy, and its size."""
    assert things.keypoints is not None
    boxes = boxes_of(things)
    return points_of(things.keypoints)[:, attachment.keypoint], np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T) + 1


def around_wrists(hands: Detections, attachment: Attachment) -> Detections:
    """The boxes by which hands are tracked. Their own change shape and place as fast as fingers move."""
    if not hands:
        return NOTHING
    anchors, sizes = anchors_of(hands, attachment)
    corners = anchors[:, None] + sizes[:, None] * np.array([-1 - 1j, 1 + 1j]) * _ROOM
    return Detections(scores=hands.scores, boxes=corners.astype(np.complex64).view(np.float32))
