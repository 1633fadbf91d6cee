"""BlazePose's points in 3D for another model's poses. The rig takes them as a hint of depth."""

from dataclasses import dataclass

import numpy as np

from vulcam.models.coco import COCO
from vulcam.models.detections import NOTHING, Detections, boxes_of, greedy_pairs, grown, points_of, spreads
from vulcam.pipeline.inference.aligned import AlignedFinder
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.tasks import Steps, until
from vulcam.pipeline.tracking.details import COCO_IN_BODY, POSE_ROW

_FARTHEST = 0.15  # the mean distance of one person's keypoints in the two models, in that person's spreads


@dataclass
class DepthFinder(AlignedFinder):
    """It follows bodies in their own crops, and has the poses' boxes in place of a detector."""

    def find(self, scene: Scene) -> Steps[None]:
        yield from self.follow(scene)
        yield from until(lambda: scene.has_batch_findings)
        poses, count = scene.found.get("poses", NOTHING), len(scene.found[self.kind])
        rows = self._keep_paired(scene, poses)
        is_due = scene.timing.detects or self.kind in scene.lost or len(rows) < count
        if is_due and len(rows) < len(poses):
            missed = poses.where(~np.isin(np.arange(len(poses)), rows))
            boxes = grown(boxes_of(missed), (self.family.crop.margin - 1) / 2)
            yield from self.add(scene, Detections(scores=missed.scores, boxes=boxes))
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
