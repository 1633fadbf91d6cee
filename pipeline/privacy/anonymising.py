"""Finding the heads that `anonymise` covers. Every doubt is settled by covering more.

Its models run on every frame, no setting weakens them, and nothing here is smoothed: a box that is a frame
late uncovers a face.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vulcam.models.detections import Floats, boxes_of
from vulcam.models.detector import HEAD_LABELS
from vulcam.models.family import Outputs
from vulcam.pipeline.inference.finder import BatchFinder
from vulcam.pipeline.inference.full_pass import FullFramePass
from vulcam.pipeline.inference.network import Network
from vulcam.pipeline.inference.scene import FrameTiming, Scene
from vulcam.pipeline.inference.tasks import Steps, together
from vulcam.pipeline.privacy.covers import NO_TRACKS, on_boxes, on_people, with_lost
from vulcam.pipeline.privacy.search import DECODING, PeopleSearch, at_any_size, has_turned_people


class _Heads(NamedTuple):
    covers: Floats  # as a note for the next frame, in the form that `with_lost` gives
    has_turned: bool  # whether somebody lies or hangs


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
        """Keyframes are probed at every turn, and so are the frames after one that finds somebody turned."""
        found = yield from together([self._heads(scene, scene.timing.detects) for scene in scenes])
        for scene, heads in zip(scenes, found, strict=True):
            before = yield from scene.note_before(HeadFinder)
            keeps_probing = not scene.timing.detects and (not before or before.has_turned)
            if keeps_probing:
                heads = yield from self._heads(scene, probes_all=True)
            if heads is None:  # Nobody can tell where they are.
                scene.notes[HeadFinder] = before
                scene.covers = on_boxes(np.array([[0, 0, *scene.picture.extent]], np.float32))
            else:
                tracks = with_lost(heads.covers, before.covers if before else NO_TRACKS, scene.timing.seconds)
                scene.notes[HeadFinder] = _Heads(tracks, heads.has_turned or keeps_probing)
                scene.covers = tracks[:, :5]

    def _heads(self, scene: Scene, probes_all: bool) -> Steps[_Heads | None]:
        """Those in one frame, or None if a detector has failed on it."""
        for full_pass in self._full_passes:
            if _has_failed((yield from scene.outputs(full_pass))):
                return None
        source, own, added = scene.picture.extent, self.detector, self.added_detector
        search = PeopleSearch(scene.picture, own, self.pose_network)
        boxes = own.detections(source, (yield from scene.outputs(own)), DECODING, own.person_classes)
        poses = yield from search.everybody(boxes, probes_all=probes_all)
        covers = [on_people(poses)]
        if added:
            if labels := HEAD_LABELS.intersection(added.family.labels):
                decoding = DECODING._replace(min_score=added.family.min_score, favours_people=False)
                covers.append(on_boxes(boxes_of((yield from at_any_size(scene, added, decoding, labels)))))
            if added.person_classes or not labels:
                boxes = yield from at_any_size(scene, added, DECODING, added.person_classes)
                covers.append(on_people((yield from search.poses_in(boxes, poses))))
        return _Heads(np.concatenate(covers, dtype=np.float32), has_turned_people(poses))


def _has_failed(outputs: Sequence[Outputs]) -> bool:
    arrays = [values for each in outputs for values in each.values() if isinstance(values, np.ndarray)]
    return any(values.dtype.kind == "f" and np.isnan(values).any() for values in arrays)
