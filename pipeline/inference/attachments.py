"""Hands and faces beside a body model: seeking them where the bodies say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vulcam.models.detections import NOTHING, spreads
from vulcam.models.skeleton import SURE_SCORE
from vulcam.pipeline.inference.aligned import AlignedFinder
from vulcam.pipeline.inference.finder import FrameFinder
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scene import Scene
from vulcam.pipeline.inference.tasks import Steps, until
from vulcam.pipeline.regions.region import Region
from vulcam.pipeline.tracking.limbs import heights
from vulcam.pipeline.tracking.parts import at_joints, joints_of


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
        joints, (width, height) = joints_of(bodies, attachment), scene.picture.extent
        taken = {*at_joints(scene.found[finder.kind], joints, attachment).values()}
        assert bodies.keypoints is not None and bodies.skeleton is not None
        sizes = np.maximum(heights(bodies.keypoints, bodies.skeleton), spreads(bodies.keypoints))
        sides = (attachment.reach * sizes).tolist()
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
