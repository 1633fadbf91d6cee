"""Hands and faces beside a body model: seeking them where the bodies say, and naming their owners."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vulcam.models.crop_model import attachment_of
from vulcam.models.cropping import Attachment
from vulcam.models.detections import NOTHING, Detections, Floats, boxes_of, greedy_pairs, points_of
from vulcam.models.family import Family
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.inference.aligned import AlignedFinder
from vulcam.pipeline.inference.finder import FrameFinder
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.suppression import spreads
from vulcam.pipeline.inference.tasks import Steps, until
from vulcam.pipeline.regions.region import Region
from vulcam.pipeline.tracking.tracked import Tracked

# Lengths in a grown person, roughly, as shares of their height.
_LENGTHS = {
    ("left_shoulder", "right_shoulder"): 0.22,
    **{
        (f"{side}_{start}", f"{side}_{end}"): share
        for side in ("left", "right")
        for start, end, share in (
            ("shoulder", "hip", 0.29),
            ("shoulder", "elbow", 0.19),
            ("elbow", "wrist", 0.15),
        )
    },
}
_FARTHEST = 0.8  # in its own sizes: how far a hand or a face may lie from its joint
_WRONG_SIDE = 0.3  # in the same unit: what a right hand's claim to a left wrist is worse by


@dataclass
class AttachmentFinder(FrameFinder):
    """Shows the detector a close-up of each wrist, or nose, at which `finder` has found nothing."""

    finder: AlignedFinder

    @property
    def networks(self) -> Sequence[Network]:
        return self.finder.networks

    def find(self, scene: Scene) -> Steps[None]:
        yield from until(lambda: scene.has_batch_findings)
        finder, bodies = self.finder, scene.found.get("poses", NOTHING)
        attachment = finder.family.attachment
        is_due = scene.timing.detects or finder.kind in scene.lost
        if not (is_due and bodies and attachment and finder.detector and finder.has_room(scene)):
            return
        joints, (width, height) = _joints(bodies, attachment), scene.picture.extent
        taken = {*_matches(scene.found[finder.kind], joints, attachment).values()}
        sides = (attachment.reach * _heights(bodies)).tolist()
        regions = [
            Region(x, y, sides[body], sides[body])
            for body, own in enumerate(joints.tolist())
            for joint, (x, y, score) in enumerate(own)
            if score >= SURE_SCORE and (body, joint) not in taken and 0 <= x < width and 0 <= y < height
        ]
        if regions:
            decoding = finder.detecting._replace(max_count=2)  # Two hands may be at one wrist.
            yield from finder.add(
                scene, (yield from finder.detector.close_ups(scene.picture, regions, decoding))
            )


def with_owners(tracked: Mapping[str, Tracked], providers: Mapping[str, Family]) -> dict[str, Tracked]:
    """Give each hand and face `extras["owner"]`: a pose's id, or -1. A hand takes its wrist's side."""
    if len(tracked) < 2 or "poses" not in tracked:
        return dict(tracked)
    ids, bodies, owned = tracked["poses"].ids, tracked["poses"].found, dict(tracked)
    for kind, each in tracked.items():
        if bodies and (things := each.found) and (attachment := attachment_of(providers[kind])):
            extras = {**things.extras, "owner": np.full(len(things), -1)}
            sides = [*attachment.joints.values()]
            if "rightness" in extras:
                extras["rightness"] = extras["rightness"].copy()
            for row, (body, joint) in _matches(things, _joints(bodies, attachment), attachment).items():
                extras["owner"][row] = ids[body]
                if "rightness" in extras:
                    extras["rightness"][row] = sides[joint] == "right"
            owned[kind] = each._replace(found=things.changed(extras=extras))
    return owned


def _joints(bodies: Detections, attachment: Attachment) -> Floats:
    """Bodies x joints x (x, y, score). A joint that their skeleton lacks scores 0."""
    joints = np.zeros((len(bodies), len(attachment.joints), 3), np.float32)
    for column, name in enumerate(attachment.joints):
        if bodies.keypoints is not None and bodies.skeleton and name in bodies.skeleton.names:
            joints[:, column] = bodies.keypoints[:, bodies.skeleton.index(name)]
    return joints


def _matches(things: Detections, joints: Floats, attachment: Attachment) -> dict[int, tuple[int, int]]:
    """For the things that are at a joint: its body and its column, pairing the nearest first."""
    if things.keypoints is None or not things:
        return {}
    boxes = boxes_of(things)
    sizes = np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)[:, None, None] + 1
    costs = (
        np.abs(points_of(things.keypoints)[:, attachment.keypoint, None, None] - points_of(joints)) / sizes
    )
    is_possible = (costs <= _FARTHEST) & (joints[..., 2] > 0)
    if "rightness" in things.extras:
        is_right = np.array([side == "right" for side in attachment.joints.values()])
        costs += _WRONG_SIDE * np.abs(things.extras["rightness"][:, None, None] - is_right)
    likeness = np.where(is_possible, -costs, -np.inf).reshape(len(things), -1)
    return {row: divmod(column, joints.shape[1]) for row, column in greedy_pairs(likeness, -np.inf)}


def _heights(bodies: Detections) -> Floats:
    """How tall each person would stand, in pixels. A limb can only look shorter, so the longest tells."""
    keypoints, skeleton = bodies.keypoints, bodies.skeleton
    assert keypoints is not None and skeleton is not None
    heights, points = spreads(keypoints), points_of(keypoints)
    for names, share in _LENGTHS.items():
        if {*names} <= {*skeleton.names}:
            start, end = map(skeleton.index, names)
            is_sure = (keypoints[:, [start, end], 2] >= SURE_SCORE).all(axis=1)
            heights = np.maximum(heights, is_sure * np.abs(points[:, start] - points[:, end]) / share)
    return heights
