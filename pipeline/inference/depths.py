"""BlazePose's points in 3D for another model's poses. The rig takes them as a hint of depth."""

from dataclasses import dataclass

import numpy as np

from vulcam.models.coco import COCO, SIDES
from vulcam.models.cropping import UP, CropRule
from vulcam.models.detections import (
    NOTHING,
    Detections,
    boxes_of,
    greedy_pairs,
    grown,
    joined,
    points_of,
    spreads,
)
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.inference.aligned import AlignedFinder, turned_crops
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.tasks import Steps, until
from vulcam.pipeline.tracking.details import COCO_IN_BODY, POSE_ROW
from vulcam.pipeline.tracking.limbs import heights

_FARTHEST = 0.15  # the mean distance of one person's keypoints in the two models, in that person's spreads
# In a person's heights: from the hips to the shoulders, and to the edge of a circle around the body.
_TRUNK, _REACH = 0.29, 0.55
_SHOULDERS, _HIPS = ([COCO.index(f"{side}_{joint}") for side in SIDES] for joint in ("shoulder", "hip"))


@dataclass
class DepthFinder(AlignedFinder):
    """It follows bodies in their own crops, and has the poses in place of a detector."""

    def find(self, scene: Scene) -> Steps[None]:
        yield from self.follow(scene)
        yield from until(lambda: scene.has_batch_findings)
        poses, count = scene.found.get("poses", NOTHING), len(scene.found[self.kind])
        rows = self._keep_paired(scene, poses)
        is_due = scene.timing.detects or self.kind in scene.lost or len(rows) < count
        if is_due and len(rows) < len(poses):
            crops = _crops_around(poses.where(~np.isin(np.arange(len(poses)), rows)), self.family.crop)
            yield from self.add_crops(scene, crops, is_aligned=False)
            rows = self._keep_paired(scene, poses)
        scene.found[self.kind] = scene.found[self.kind].changed(extras={POSE_ROW: np.array(rows, np.intp)})

    def _keep_paired(self, scene: Scene, poses: Detections) -> list[int]:
        """Drop the bodies that lie on no pose. Returns the row of the pose of each that is left."""
        bodies, pairs = scene.found[self.kind], []
        if bodies and poses:
            assert bodies.keypoints is not None and poses.keypoints is not None
            own, others = (
                points_of(bodies.keypoints).take(COCO_IN_BODY, 1)[:, None],
                points_of(poses.keypoints),
            )
            # The two models may disagree about left and right.
            gaps = np.minimum(np.abs(own - others), np.abs(own.take(COCO.opposites, 2) - others))
            weights = poses.keypoints[..., 2] ** 2 + 1e-9
            distances = np.vecdot(gaps, weights) / (weights.sum(axis=1) * spreads(poses.keypoints))
            pairs = sorted(greedy_pairs(-distances, -_FARTHEST))
        if len(pairs) < len(bodies):
            self._note(scene, bodies.take([body for body, _ in pairs]))
        return [pose for _, pose in pairs]


def _crops_around(poses: Detections, rule: CropRule) -> Detections:
    """Two for each pose. BlazePose wants the hips in the middle and room for the whole body, even where only
    a head shows. In a group that takes in the neighbours, and the pose's own box does better.
    """
    assert poses.keypoints is not None
    points, is_sure = points_of(poses.keypoints), poses.keypoints[..., 2] >= SURE_SCORE
    sizes = np.maximum(heights(poses.keypoints, COCO), spreads(poses.keypoints))
    neck, hips = points[:, _SHOULDERS].mean(axis=1), points[:, _HIPS].mean(axis=1)
    hips = np.where(is_sure[:, _HIPS].all(axis=1), hips, neck - UP * _TRUNK * sizes)
    axis = np.zeros((len(poses), 2, 3), np.float32)
    points_of(axis)[:] = np.stack([hips, hips + np.exp(1j * np.angle(neck - hips)) * _REACH * sizes], axis=1)
    usual = turned_crops(*rule.squares(Detections(scores=poses.scores, keypoints=axis)))
    return joined([usual, turned_crops(grown(boxes_of(poses), (rule.margin - 1) / 2), np.zeros(len(poses)))])
