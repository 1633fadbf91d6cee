"""Finding the heads that `anonymise` covers. Every doubt is settled by covering more.

Its models run on every frame, no setting weakens them, and nothing here is smoothed: a box that is a frame
late uncovers a face.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vulcam.models.detections import Floats, boxes_of
from vulcam.models.family import Outputs
from vulcam.pipeline.inference.finder import BatchFinder
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.inference.tasks import Steps, together
from vulcam.pipeline.privacy.covers import NO_TRACKS, on_boxes, on_people, with_lost
from vulcam.pipeline.privacy.search import DECODING, PeopleSearch, tagged

_HEAD_LABELS = {"face", "head"}


@dataclass
class HeadFinder(BatchFinder):
    pose_network: Network
    detector: FullFramePass
    #: The user's own. What it finds is covered as well.
    added_detector: FullFramePass | None = None

    @property
    def networks(self) -> Sequence[Network]:
        return [self.pose_network, *(full_pass.network for full_pass in self._full_passes)]

    @property
    def _full_passes(self) -> list[FullFramePass]:
        return [full_pass for full_pass in (self.detector, self.added_detector) if full_pass]

    def opening(self, timing: FrameTiming) -> Sequence[FullFramePass]:
        return self._full_passes

    def find_all(self, scenes: Sequence[Scene]) -> Steps[None]:
        found = yield from together([*map(self._covers, scenes)])
        for scene, covers in zip(scenes, found, strict=True):
            before = yield from scene.note_before(HeadFinder)
            before = NO_TRACKS if before is None else before
            if covers is None:  # Nobody can tell where the heads are.
                scene.notes[HeadFinder] = before
                scene.covers = on_boxes(np.array([[0, 0, *scene.picture.extent]], np.float32))
            else:
                tracks = scene.notes[HeadFinder] = with_lost(covers, before, scene.timing.seconds)
                scene.covers = tracks[:, :5]

    def _covers(self, scene: Scene) -> Steps[Floats | None]:
        """Those of the heads in one frame, or None if a detector has failed on it."""
        for full_pass in self._full_passes:
            if _has_failed((yield from scene.outputs(full_pass))):
                return None
        source, own, added = scene.picture.extent, self.detector, self.added_detector
        search = PeopleSearch(scene.picture, own, self.pose_network)
        boxes = own.detections(source, (yield from scene.outputs(own)), DECODING, own.person_classes)
        poses = yield from search.everybody(boxes)
        covers = [on_people(poses)]
        if added:
            outputs = yield from scene.outputs(added)
            if heads := _HEAD_LABELS.intersection(added.family.labels):
                decoding = DECODING._replace(min_score=added.family.min_score, favours_people=False)
                covers.append(on_boxes(boxes_of(added.detections(source, outputs, decoding, heads))))
            if added.person_classes or not heads:
                boxes = added.detections(source, outputs, DECODING, added.person_classes)
                covers.append(on_people((yield from search.poses_in(tagged(boxes), poses))))
        return np.concatenate(covers, dtype=np.float32)


def _has_failed(outputs: Sequence[Outputs]) -> bool:
    arrays = [values for each in outputs for values in each.values() if isinstance(values, np.ndarray)]
    return any(values.dtype.kind == "f" and np.isnan(values).any() for values in arrays)
